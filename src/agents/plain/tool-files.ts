import { type Block, type Message, textBlocks } from "../../messages/messages.ts";
import type { TurnContext } from "./turn.ts";

/** Built-in tools and skills only show the model what is the operator's, or what it has looked up. */
const GIVING_SOURCE = /^(function|http|agent|upstream:.*)$/;
const MEDIUM = /^(image|audio|video)\/|^application\/pdf/i;

/**
 * Notes the binary results of one round of tools for the caller, as the card's hooks left them. Gives the messages as
 * the model is to see them: a large file that no model takes is only named.
 */
export function handOverFiles(results: readonly Message[], key: string, turn: TurnContext): Message[] {
  const { card, call, toolset } = turn;
  return results.map((message, index) => {
    if (message.role !== "tool" || message.isError || !card.returnsToolFiles) return message;
    const content = message.content.filter((block) => ["image", "audio"].includes(block.type) || blobOf(block));
    const tool = toolset.byName.get(message.name) ?? toolset.byOtherName.get(message.name);
    if (content.length === 0 || !tool || !GIVING_SOURCE.test(tool.source)) return message;
    call.run.draft.hand(`${call.stepId}.${key}-${index}`, { tool: tool.name, content });
    const shown = (block: Block): Block[] => {
      const file = blobOf(block);
      if (!file) return [block];
      const isShown =
        MEDIUM.test(file.mimeType ?? "") || file.blob.length <= call.roster.project.config.limits.toolResultChars;
      const size = Buffer.byteLength(file.blob, "base64");
      const note = `[The file ${file.uri.slice(0, 200)} (${size} bytes) goes to the caller with your answer.]`;
      return [...(isShown ? [block] : []), ...textBlocks(note)];
    };
    return { ...message, content: message.content.flatMap(shown) };
  });
}

function blobOf(block: Block): { uri: string; mimeType?: string; blob: string } | undefined {
  return block.type === "resource" && "blob" in block.resource ? block.resource : undefined;
}
