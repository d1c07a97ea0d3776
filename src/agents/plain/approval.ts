import { digest } from "../../base/digest.ts";
import { stringifyExact } from "../../base/exact-json.ts";
import { visibleText } from "../../base/text.ts";
import { exactArguments } from "../../messages/call-arguments.ts";
import type { ToolCall } from "../../messages/messages.ts";
import type { PlainCard } from "../../project/cards/card.ts";
import { workspaceOf } from "../../tools/workspace.ts";
import type { Call } from "../agent.ts";
import { AGENT_SOURCE, LOOP_SOURCE, type OfferedTool } from "./offered-tool.ts";

interface Asking {
  readonly card: PlainCard;
  readonly call: Call;
  /** The card's `approve` covers the tool. */
  readonly isGuarded: boolean;
}

/** Asks the person, if the card or the caller wants that for this call. */
export async function isApproved(
  tool: Pick<OfferedTool, "name" | "source" | "target">,
  request: ToolCall,
  id: string,
  turn: Asking,
): Promise<boolean> {
  const { run, agent, signal, approvers } = turn.call;
  const { name, source } = tool;
  const { isGuarded } = turn;
  const acts = source !== LOOP_SOURCE && source !== AGENT_SOURCE && name !== "write_todos";
  // A question that was put stands, also if the card has since stopped asking it.
  if (!isGuarded && !(run.started.approveAll && acts) && !run.wasAsked(id)) return true;
  const message = visibleText(`Allow ${agent} to call ${name} with ${stringifyExact(exactArguments(request))}?`);
  const question = { id, agent, kind: "approval", message, tool: name, source, arguments: request.arguments } as const;
  const target = tool.target ?? reachOf(turn);
  const manner = isGuarded ? approvers && { approvers } : ({ routine: true } as const);
  return (await run.ask({ ...question, ...manner }, signal, target)).action === "accept";
}

/** A hash of what the card's built-in tools can reach. */
function reachOf({ card, call: { run, roster } }: Asking): string {
  const { filesystem, cwd, builtinTools } = card;
  if (filesystem === "scratch" && !builtinTools.includes("execute")) return digest([filesystem]);
  const workspace = workspaceOf({ host: run.request?.host, ...run.started }, roster.project);
  return digest([filesystem, workspace, cwd, roster.project.sandbox]);
}
