import { dirname, extname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import * as z from "zod";
import { AgentServeError } from "../../base/errors.ts";
import { type Block, type Message, textBlocks } from "../../messages/messages.ts";
import { decodeText, resolvePath } from "../files/files.ts";
import { reportThrown } from "../files/problem.ts";
import { type CardContext, localFolder } from "./draft.ts";

const media = { data: z.string(), mimeType: z.string() };
const resource = { uri: z.string(), mimeType: z.string().optional() };

const block = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string() }),
  z.object({ type: z.literal("image"), ...media }),
  z.object({ type: z.literal("audio"), ...media }),
  z.object({ type: z.literal("resource_link"), ...resource, name: z.string() }),
  z.object({
    type: z.literal("resource"),
    resource: z.union([z.object({ ...resource, text: z.string() }), z.object({ ...resource, blob: z.string() })]),
  }),
]);

const content = z.preprocess(
  (value) => (typeof value === "string" ? textBlocks(value) : [value ?? []].flat()),
  z.array(block),
);
const toolCall = z.object({
  params: z.object({ name: z.string(), arguments: z.record(z.string(), z.unknown()).nullish() }),
});

const seedFile = z.object({
  messages: z.array(
    z.object({
      role: z.enum(["user", "assistant"]),
      content,
      is_template: z.boolean().nullish(),
      tool_calls: z.record(z.string(), toolCall).nullish(),
      tool_results: z.record(z.string(), z.object({ content, isError: z.boolean().nullish() })).nullish(),
    }),
  ),
});

const BINARY_TYPES: Readonly<Record<string, string>> = {
  ".png": "image/png",
  ".jpg": "image/jpeg",
  ".jpeg": "image/jpeg",
  ".gif": "image/gif",
  ".webp": "image/webp",
  ".pdf": "application/pdf",
};

/** The turns that every conversation starts with. A card that keeps no history gets only those marked as templates. */
export async function readSeedMessages(
  paths: readonly string[],
  useHistory: boolean,
  context: CardContext,
): Promise<Message[]> {
  const { files, settings, report } = context;
  const folder = localFolder(context, ["messages"]);
  if (!folder) return [];
  const lists: Message[][] = [];
  for (const [at, written] of paths.entries()) {
    try {
      const path = resolvePath(folder, written);
      const text = await files.text(path, settings.cardLimit);
      const isJson = /\.json$/i.test(path);
      const messages = isJson ? fromJson(text, useHistory) : useHistory ? fromText(text, dirname(path), context) : [];
      if (messages.length === 0 && !useHistory) {
        const hint = 'Set "use_history: true", or mark its messages "is_template" in a JSON file.';
        report.warn(["messages", at], "ignored_field", `${written} is not sent, as the card keeps no history.`, hint);
      }
      lists.push(messages);
    } catch (thrown) {
      reportThrown(report, ["messages", at], "invalid_messages", thrown, written);
    }
  }
  return lists.flat();
}

function fromText(text: string, folder: string, context: CardContext): Message[] {
  const [start = "", ...rest] = text.split(/^[ \t]*---(USER|ASSISTANT|RESOURCE)[ \t]*$/m);
  const blocksOf = (words: string): Block[] => (words.trim() ? textBlocks(words.trim()) : []);
  const messages: { role: "user" | "assistant"; content: Block[] }[] = [{ role: "user", content: blocksOf(start) }];
  for (let at = 0; at < rest.length; at += 2) {
    const [marker, words = ""] = rest.slice(at, at + 2);
    if (marker === "RESOURCE") {
      const [name = "", ...after] = words.trim().split("\n");
      messages.at(-1)?.content.push(attachment(resolve(folder, name.trim()), context), ...blocksOf(after.join("\n")));
    } else {
      messages.push({ role: marker === "USER" ? "user" : "assistant", content: blocksOf(words) });
    }
  }
  return messages.filter((message) => message.content.length > 0);
}

function attachment(path: string, { files, settings }: CardContext): Block {
  if (!files.isFile(path)) throw new AgentServeError("invalid_input", `There is no file ${path} to attach.`);
  const bytes = files.bytes(path, { bytes: settings.config.limits.requestBytes, setting: "limits.request_bytes" });
  const mimeType = BINARY_TYPES[extname(path).toLowerCase()];
  const uri = pathToFileURL(path).href;
  if (!mimeType) return { type: "resource", resource: { uri, mimeType: "text/plain", text: decodeText(bytes) } };
  const data = bytes.toString("base64");
  return mimeType.startsWith("image/")
    ? { type: "image", data, mimeType }
    : { type: "resource", resource: { uri, mimeType, blob: data } };
}

function fromJson(text: string, useHistory: boolean): Message[] {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (cause) {
    throw new AgentServeError("invalid_input", `It is not valid JSON (${String(cause)}).`, { cause });
  }
  const { data, error } = seedFile.safeParse(json);
  if (!data) {
    const hint = 'Write {"messages": [{"role": "user", "content": {"type": "text", "text": "..."}}]}.';
    throw new AgentServeError("invalid_input", `"${error.issues[0]?.path.join(".")}" is not valid.`, { hint });
  }
  const unanswered = new Map<string, string>();
  const refuseUnpaired = (id: string): never => {
    throw new AgentServeError("invalid_input", `The tool call "${id}" and its result do not follow each other.`);
  };
  const messages = data.messages.flatMap(({ role, content, is_template, tool_calls, tool_results }): Message[] => {
    if (!useHistory && !is_template) return [];
    const results = Object.entries(tool_results ?? {}).map(([callId, result]): Message => {
      const name = unanswered.get(callId) ?? refuseUnpaired(callId);
      unanswered.delete(callId);
      return { role: "tool", callId, name, content: result.content, isError: result.isError ?? false };
    });
    for (const id of unanswered.keys()) refuseUnpaired(id);
    const toolCalls = Object.entries(tool_calls ?? {}).map(([id, { params }]) => ({
      id,
      name: params.name,
      arguments: params.arguments ?? {},
    }));
    for (const { id, name } of toolCalls) unanswered.set(id, name);
    if (toolCalls.length > 0) return [...results, { role: "assistant", content, toolCalls }];
    return content.length > 0 ? [...results, { role, content }] : results;
  });
  for (const id of unanswered.keys()) refuseUnpaired(id);
  return messages;
}
