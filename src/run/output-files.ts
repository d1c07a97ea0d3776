import { posix } from "node:path";
import { unescape as unescaped } from "node:querystring";
import { extension, lookup } from "mime-types";
import { head, someOf } from "../base/text.ts";
import { type Block, textBlocks } from "../messages/messages.ts";
import { isOutput, OUTPUTS } from "../tools/files/folders.ts";
import type { Draft } from "./draft.ts";
import type { FileInfo, RunResult } from "./record.ts";

/** `blob` is base64. */
type Body = { readonly text: string } | { readonly blob: string };

export type OutputFile = Pick<FileInfo, "name" | "mimeType" | "size"> & Body;

export interface Outputs {
  readonly files: readonly OutputFile[];
  /** The names of tools' files that are past the limit. */
  readonly dropped: readonly string[];
}

/** Of tools' results. What an agent writes has the limits of scratch. */
const MOST_HANDED = { files: 100, mebibytes: 32 };
/** At three bytes each, these fit a file system's 255. */
const LONGEST_NAME = 80;
const TEXTUAL = /^text\/|[/+](json|xml|yaml|toml|sql|x-sh|x-tex|rtf)$/;
const MEDIA_TYPE = /^[\w.+-]{1,100}\/[\w.+-]{1,100}/;
const FILE_URI = /^agent-serve:\/\/runs\/(\w+)\/files\/(.+)$/;

/** What the run wrote under `/outputs/`, and what its tools gave that the answer does not hold already. */
export function outputsOf({ scratch, handed }: Draft, answer: readonly Block[]): Outputs {
  const files: OutputFile[] = [];
  const dropped: string[] = [];
  const freeName = namer();
  for (const [path, { text }] of scratch.edits) {
    if (text === null || !isOutput(path)) continue;
    const name = freeName(path.slice(OUTPUTS.length + 1));
    const type = lookup(posix.extname(name)) || "";
    files.push({ name, mimeType: TEXTUAL.test(type) ? type : "text/plain", size: Buffer.byteLength(text), text });
  }

  const seen = new Set(answer.map((block) => binaryIn(block)?.blob));
  const room = { files: MOST_HANDED.files, bytes: MOST_HANDED.mebibytes * 2 ** 20 };
  for (const { tool, content } of handed.values()) {
    for (const { blob, uri = "", mimeType: claimed } of content.flatMap((block) => binaryIn(block) ?? [])) {
      if (seen.has(blob)) continue;
      seen.add(blob);
      const given = nameIn(uri);
      const mimeType =
        MEDIA_TYPE.exec(claimed ?? "")?.[0].toLowerCase() ??
        (lookup(posix.extname(given)) || "application/octet-stream");
      const name = freeName(posix.extname(given) ? given : `${given || tool}.${extension(mimeType) || "bin"}`);
      const size = Buffer.byteLength(blob, "base64");
      if (room.files === 0 || size > room.bytes) dropped.push(name);
      else {
        Object.assign(room, { files: room.files - 1, bytes: room.bytes - size });
        files.push({ name, mimeType, size, blob });
      }
    }
  }
  return { files, dropped };
}

/** The result with a link to each file, or the file itself. `paths` are those of copies, in the same order. */
export function withFiles(
  result: RunResult,
  { files, dropped }: Outputs,
  run: { id: string; embeds: boolean | undefined; paths: readonly (string | undefined)[] | undefined },
): RunResult {
  const content = [...result.content];
  const infos = files.map((file, at): FileInfo => {
    const { name, mimeType, size, ...body } = file;
    const uri = `agent-serve://runs/${run.id}/files/${encodeURIComponent(name)}`;
    if (run.embeds) content.push({ type: "resource", resource: { uri, mimeType, ...body } });
    else content.push({ type: "resource_link", uri, name, mimeType, size });
    return { name, mimeType, size, uri, path: run.paths?.[at] };
  });
  if (dropped.length > 0) {
    const limit = `${MOST_HANDED.files} files and ${MOST_HANDED.mebibytes} MiB`;
    content.push(...textBlocks(`[Left out, as a run returns at most ${limit} from tools: ${someOf(dropped, 5)}]`));
  }
  return { ...result, content, ...(infos.length > 0 && { files: infos }) };
}

export function embeddedFile({ files, content }: RunResult, name: string): OutputFile | undefined {
  const info = files?.find((file) => file.name === name);
  const block = content.find((block) => block.type === "resource" && block.resource.uri === info?.uri);
  return info && block?.type === "resource" ? { ...block.resource, ...info } : undefined;
}

/** The run and the file that a link names. */
export function fileAt(uri: string): { id: string; name: string } | undefined {
  const [, id, name] = FILE_URI.exec(uri) ?? [];
  return id && name ? { id, name: unescaped(name) } : undefined;
}

export function bytesOf(file: Body): Buffer {
  return "text" in file ? Buffer.from(file.text) : Buffer.from(file.blob, "base64");
}

function binaryIn(block: Block): { blob: string; uri?: string; mimeType?: string | undefined } | undefined {
  if (block.type === "image" || block.type === "audio") return { blob: block.data, mimeType: block.mimeType };
  return block.type === "resource" && "blob" in block.resource ? block.resource : undefined;
}

function nameIn(uri: string): string {
  const path = uri.startsWith("data:") ? "" : uri.replace(/[?#].*/s, "").replace(/^[\w+.-]+:/, "");
  return posix.basename(unescaped(path).replaceAll("\\", "/")).replace(/^\.+$/, "");
}

/** Gives names that a URL and a folder can hold, and that differ also where letter case does not count. */
function namer(): (wanted: string) => string {
  const taken = new Set<string>();
  const shortened = (part: string): string => {
    const ending = head(posix.extname(part), 16);
    const fits = Buffer.byteLength(part) <= 3 * LONGEST_NAME;
    return fits ? part : head(part, LONGEST_NAME - ending.length) + ending;
  };
  return (wanted) => {
    const first = wanted
      .replace(/[\p{Cc}\p{Cs}\p{Bidi_Control}]/gu, "_")
      .split("/")
      .map(shortened)
      .join("/");
    const ending = posix.extname(first);
    let name = first;
    for (let count = 2; taken.has(name.toLowerCase()); count++) {
      name = `${first.slice(0, first.length - ending.length)}-${count}${ending}`;
    }
    taken.add(name.toLowerCase());
    return name;
  };
}
