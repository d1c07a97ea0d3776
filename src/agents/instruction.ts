import { callerText, type KnownCaller } from "../project/cards/caller-values.ts";
import type { Instruction, InstructionPart } from "../project/cards/card.ts";

type Slot = Exclude<InstructionPart, string>;

/** Fills the slots that change from call to call. What fills a slot is never read as a template. */
export async function renderInstruction(
  instruction: Instruction,
  fill: (slot: Slot) => string | undefined | Promise<string>,
  caller?: KnownCaller,
): Promise<string> {
  let text = "";
  for (const part of instruction) {
    if (typeof part === "string") text += part;
    else if (part.slot === "currentDate") text += today();
    else if (part.slot === "caller") text += caller ? callerText(part.name, caller) : "the caller";
    else text += (await fill(part)) ?? (part.slot === "workspaceRoot" ? part.ours : "");
  }
  return text;
}

/** The instruction with its slots as a card writes them. */
export function instructionSource(instruction: Instruction): string {
  const source = (part: InstructionPart): string => {
    if (typeof part === "string") return part;
    if (part.slot === "workspaceRoot") return part.ours;
    if (part.slot === "caller") return `{{${part.name}}}`;
    return `{{${part.slot === "resource" ? `resource:${part.server}:${part.uri}` : part.slot}}}`;
  };
  return instruction.map(source).join("");
}

const MONTHS = "January February March April May June July August September October November December".split(" ");

// Intl would cost tens of milliseconds, and megabytes, on the way to the first answer.
function today(): string {
  const now = new Date();
  return `${String(now.getDate()).padStart(2, "0")} ${MONTHS[now.getMonth()]} ${now.getFullYear()}`;
}
