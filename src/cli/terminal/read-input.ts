import { isUtf8 } from "node:buffer";
import { existsSync } from "node:fs";
import { basename, parse, resolve } from "node:path";
import { text as readAll, buffer as readBytesOf } from "node:stream/consumers";
import { messageOf } from "../../base/errors.ts";
import { isJsonObject } from "../../base/json.ts";
import type { Attachment } from "../../documents/document.ts";
import { sniffedType } from "../../documents/media-type.ts";
import type { RunRequest } from "../../harness/harness.ts";
import { textBlocks } from "../../messages/messages.ts";
import type { Project } from "../../project/project.ts";
import { usageError } from "../flag-values.ts";

/** Gives nothing when there is nothing to send and a person to chat with. */
export async function readInput(
  words: readonly string[],
  json: string | undefined,
  attached: readonly Attachment[],
): Promise<Pick<RunRequest, "input" | "attachments"> | undefined> {
  if (json !== undefined) {
    if (words.length > 0) throw usageError("--input", "It cannot be used with a message.");
    return {
      input: { arguments: parseArguments(json === "-" ? await readAll(process.stdin) : json) },
      attachments: attached,
    };
  }
  const isSilent = words.length === 0 && process.stdin.isTTY;
  if (isSilent && attached.length === 0) return undefined;
  const piped = !isSilent && (words.length === 0 || words.at(-1) === "-");
  const typed = (piped ? words.slice(0, -1) : words).join(" ");
  const bytes = piped ? await readBytesOf(process.stdin) : Buffer.alloc(0);
  const isFile = sniffedType(bytes) !== undefined || bytes.includes(0) || !isUtf8(bytes);
  const message = piped && !isFile ? `${typed}\n\n${new TextDecoder().decode(bytes)}`.trim() : typed;
  const attachments = isFile ? [...attached, { name: "stdin", bytes }] : attached;
  if (message.trim()) return { input: { content: textBlocks(message) }, attachments };
  if (attachments.length > 0) return { input: { content: [] }, attachments };
  throw usageError(undefined, "There is no message.", "Give one, or --input, or pipe it in.");
}

/**
 * A file as the shell names it, which may be outside the workspace but not private. What is no such file is left to the
 * harness, as a URI or a workspace path.
 */
export async function readAttachment(given: string, cwd: string, project: Project): Promise<Attachment> {
  const path = resolve(cwd, given);
  if (!existsSync(path)) return given;
  const { boundaryOf } = await import("../../tools/files/boundary.ts");
  const { explained, readBytes } = await import("../../tools/files/disk.ts");
  try {
    const boundary = await boundaryOf(parse(path).root, project);
    const bytes = await explained(given, async () => readBytes(await boundary.locate(path, "read"), given));
    return { name: basename(path), bytes };
  } catch (error) {
    throw usageError("--attach", messageOf(error));
  }
}

function parseArguments(json: string): Record<string, unknown> {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch (error) {
    throw usageError("--input", `This is not JSON: ${messageOf(error)}.`);
  }
  if (!isJsonObject(value)) throw usageError("--input", "It must be a JSON object.");
  return value;
}
