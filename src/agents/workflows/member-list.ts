import { clip } from "../../base/text.ts";
import type { Instruction, PlannerCard, RouterCard } from "../../project/cards/card.ts";
import type { Call } from "../agent.ts";
import { renderInstruction } from "../instruction.ts";

const TOOL_DESCRIPTION_CHARS = 200;

/** The card's instruction, or else the built-in one. The roster is supplied even if it has no place for it. */
export async function systemWithRoster(card: RouterCard | PlannerCard, builtIn: string, call: Call): Promise<string> {
  const own: Instruction = card.instruction.length > 0 ? card.instruction : [builtIn];
  const hasPlace = own.some((part) => typeof part !== "string" && part.slot === "roster");
  const instruction: Instruction = hasPlace ? own : [...own, "\n\nThe agents to choose from:\n", { slot: "roster" }];
  const members = await Promise.all(card.agents.map((name) => describeMember(name, call)));
  const list = `[\n${members.join(",\n")}\n]`;
  return renderInstruction(instruction, ({ slot }) => (slot === "roster" ? list : undefined), call.run.identity);
}

async function describeMember(name: string, { roster, run, signal }: Call): Promise<string> {
  const card = roster.card(name);
  const description =
    card.description ?? ("instruction" in card ? await renderInstruction(card.instruction, () => undefined) : "");
  // A member whose upstream is down must not stop the others being chosen. If it is chosen, its call says why.
  const offered = await roster
    .agent(card)
    .then((agent) =>
      agent.tools?.({ ...run.identity, signal, instance: run.keeper.instance, caller: run.request?.caller }),
    )
    .catch(() => undefined);
  signal.throwIfAborted();
  const tools = offered?.map((tool) => [tool.name, clip(tool.description, TOOL_DESCRIPTION_CHARS)]) ?? [];
  return JSON.stringify({ name, description, ...(tools.length > 0 && { tools: Object.fromEntries(tools) }) });
}
