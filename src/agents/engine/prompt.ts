import type { ContentBlock } from "@agentclientprotocol/sdk";
import type { Message } from "../../messages/messages.ts";
import type { ModelRequest } from "../../models/model.ts";
import { type Accepts, isMedia, type Part, partsOf, requireSeen } from "../../models/parts.ts";

interface Manner {
  /** Unset if the engine has it already. */
  readonly instruction: string | undefined;
  readonly takesImages: boolean;
}

/** The protocol takes only what the user says, so all that the engine has not seen of the conversation is quoted. */
export function promptOf(unseen: readonly Message[], request: ModelRequest, manner: Manner): ContentBlock[] {
  const accepts: Accepts = (mimeType) => manner.takesImages && /^image\/(png|jpeg|gif|webp)$/.test(mimeType);
  requireSeen(unseen, accepts);
  const start = unseen.findLastIndex(({ role }) => role !== "user") + 1;
  const earlier = unseen.slice(0, start).flatMap((message) => quoted(message, accepts));
  const asked = unseen.slice(start).flatMap(({ content }) => partsOf(content, accepts));
  const parts: Part[] = [
    ...(manner.instruction ? [`<instructions>\n${manner.instruction}\n</instructions>`] : []),
    ...(earlier.length > 0 ? ["<conversation_so_far>", ...earlier, "</conversation_so_far>"] : []),
    // An engine takes a text that starts with a slash for one of its commands, such as /logout.
    ...(asked.some((part) => !isMedia(part) && /^\s*[/$!]/.test(part)) ? ["The user writes:"] : []),
    ...(asked.length > 0 ? asked : ["Go on from there, and give your answer."]),
  ];
  if (request.toolChoice) parts.push("Call one of the card's tools before you answer.");
  if (request.outputSchema)
    parts.push(`Answer with nothing but JSON that fits this schema:\n${JSON.stringify(request.outputSchema)}`);

  const blocks: ContentBlock[] = [];
  for (const part of parts) {
    const last = blocks.at(-1);
    if (isMedia(part)) blocks.push({ type: "image", ...part });
    else if (last?.type === "text") last.text += `\n\n${part}`;
    else blocks.push({ type: "text", text: part });
  }
  return blocks;
}

function quoted(message: Message, accepts: Accepts): Part[] {
  const tag = message.role === "tool" ? `tool_${message.isError ? "error" : "result"}` : message.role;
  const calls = message.role === "assistant" ? (message.toolCalls ?? []) : [];
  return [
    message.role === "tool" ? `<${tag} name=${JSON.stringify(message.name)}>` : `<${tag}>`,
    ...partsOf(message.content, accepts),
    ...calls.map((call) => `[Called ${call.name} with ${JSON.stringify(call.arguments)}]`),
    `</${tag}>`,
  ];
}
