import type { ToolCallUpdate } from "@agentclientprotocol/sdk/unstable";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { clip, visibleText } from "../../base/text.ts";
import { textBlocks } from "../../messages/messages.ts";
import { endRun } from "../../run/budget.ts";
import type { StepOutput } from "../../run/record.ts";
import { step } from "../../run/step.ts";
import type { Call } from "../agent.ts";
import { ENGINE_SOURCE } from "../plain/offered-tool.ts";
import { LENT_SERVER } from "./lent-tools.ts";

const MOST_ACTIONS = 2000;
const TITLE_CHARS = 200;

/** One use of a tool of the engine's own, as it has told of it so far. */
export interface Action {
  told: ToolCallUpdate;
  /** Resolves once its step has begun and is safe in the record, or with nothing if a budget bars it. */
  begun?: Promise<string | undefined>;
  end?(output: StepOutput): void;
}

/** Shows what an engine does by itself as steps. */
export class Actions {
  readonly #all = new Map<string, Action>();
  readonly #steps: Promise<unknown>[] = [];

  /** Adds what the engine now says to what it said before. */
  note(update: ToolCallUpdate, { run }: Call): Action {
    const action = this.#all.get(update.toolCallId) ?? { told: update };
    const said = Object.entries(update).filter(([, value]) => value !== undefined && value !== null);
    action.told = { ...action.told, ...Object.fromEntries(said) };
    if (this.#all.size < MOST_ACTIONS) this.#all.set(update.toolCallId, action);
    else endRun(run, `The engine made more than ${MOST_ACTIONS} tool calls in one turn.`, "budget.tool_calls");
    return action;
  }

  /** Follows the action's status. `call` is at the model step in which it happens. */
  show(action: Action, call: Call): void {
    const { status, rawInput } = action.told;
    // An engine that streams a call tells of it before it has the arguments.
    const isUnwritten = status === "pending" && isJsonObject(rawInput) && Object.keys(rawInput).length === 0;
    if (!isUnwritten) void this.begin(action, call);
    if (status !== "completed" && status !== "failed") return;
    const text = clip(outputOf(action.told), call.roster.project.config.limits.toolResultChars);
    action.end?.({ content: textBlocks(text), ...(status === "failed" && { isError: true }) });
  }

  /** Gives the id of its step. */
  begin(action: Action, call: Call): Promise<string | undefined> {
    action.begun ??= new Promise((begun) => {
      const { kind, title } = action.told;
      const id = `${call.stepId}.e${this.#steps.length}`;
      const ended = new Promise<StepOutput>((end) => Object.assign(action, { end }));
      // The title is the model's text, which a step's name must not be.
      const plan = { id, kind: "tool", name: kind ?? "other", source: ENGINE_SOURCE } as const;
      const work = (): Promise<StepOutput> => {
        if (title) call.run.emit({ type: "progress", stepId: id, message: visibleText(clip(title, TITLE_CHARS)) });
        begun(id);
        return ended;
      };
      const input = { arguments: argumentsOf(action.told) };
      this.#steps.push(step(call, { ...plan, input }, work).catch(() => begun(undefined)));
    });
    return action.begun;
  }

  async close(): Promise<void> {
    const content = textBlocks("The engine did not say how this ended.");
    for (const { end } of this.#all.values()) end?.({ content, isError: true });
    await Promise.all(this.#steps);
  }
}

export function argumentsOf({ title, rawInput, locations }: ToolCallUpdate): JsonObject {
  const paths = locations?.map(({ path }) => path) ?? [];
  return { ...(title && { title }), ...(paths.length > 0 && { paths }), ...(isJsonObject(rawInput) && rawInput) };
}

/** Whether it is a call of a lent tool, which is judged and recorded when it reaches us. Engines name it in their own ways. */
export function isLent(
  { toolCallId, kind, name, title, rawInput, locations, _meta }: ToolCallUpdate,
  tools: readonly { name: string }[],
): boolean {
  const { server, tool, command } = Object(rawInput);
  // Codex calls it a command.
  if (kind === "execute")
    return (
      server === LENT_SERVER &&
      typeof tool === "string" &&
      command === undefined &&
      Object(_meta).is_mcp_tool_call === true
    );
  if ((kind ?? "other") !== "other" || locations?.length) return false;
  // Gemini CLI names the server only there.
  if (toolCallId.startsWith(`mcp_${LENT_SERVER}_`)) return true;
  const label = name ?? title ?? "";
  return tools.some(({ name }) => label === name || (label.includes(LENT_SERVER) && label.includes(name)));
}

function outputOf({ content, rawOutput }: ToolCallUpdate): string {
  const texts = (content ?? []).flatMap((part) => {
    if (part.type === "diff") return `Changed ${part.path}.`;
    return part.type === "content" && part.content.type === "text" ? part.content.text : [];
  });
  if (texts.length > 0 || rawOutput === undefined) return texts.join("\n");
  return typeof rawOutput === "string" ? rawOutput : JSON.stringify(rawOutput);
}
