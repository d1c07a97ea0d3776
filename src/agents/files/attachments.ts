import { basename } from "node:path";
import { unescape as percentDecoded } from "node:querystring";
import { fileURLToPath } from "node:url";
import { within } from "../../base/abort.ts";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { clip } from "../../base/text.ts";
import { unreadable } from "../../documents/document.ts";
import type { DocumentReader } from "../../documents/document-reader.ts";
import { fileBlock, type GivenFile, MOST_FILE_MEBIBYTES, mediaTypeOf } from "../../documents/file-blocks.ts";
import { DOCX, PDF } from "../../documents/media-type.ts";
import type { Block } from "../../messages/messages.ts";
import type { AgentCard } from "../../project/cards/card.ts";
import type { Project } from "../../project/project.ts";
import { boundaryOf } from "../../tools/files/boundary.ts";
import { explained, readBytes } from "../../tools/files/disk.ts";
import type { ToolContext } from "../../tools/tool.ts";
import { requireWorkspace } from "../../tools/workspace.ts";

const MOST_FILES = 20;
const MOST_TOTAL_MEBIBYTES = 32;
const DOWNLOAD_SECONDS = 60;
const LONGEST_NAME = 200;

/** A workspace path, a `file:`, `data:` or `https:` URI, or the file itself. */
export type Attachment = string | GivenFile;

/** Who is attaching, and what they can reach. */
export interface Sender extends Pick<ToolContext, "signal" | "host" | "clientWorkspace"> {
  /** The operator, or a program that the operator started, as opposed to a caller of a hosted server. */
  readonly isLocal: boolean;
  readonly project: Project;
  readonly reader: DocumentReader;
}

/**
 * A message's content as a model can take it: with the files among it read, and the attachments after it. Rejects with
 * `invalid_input`, naming the file.
 */
export async function withAttachments(
  card: AgentCard,
  content: readonly Block[],
  attachments: readonly Attachment[],
  sender: Sender,
): Promise<Block[]> {
  const items = [
    ...content.map((block, at) => ({ block, file: attachmentIn(block, at, card) })),
    ...attachments.map((file) => ({ block: undefined, file })),
  ];
  if (items.filter(({ file }) => file !== undefined).length > MOST_FILES) {
    throw unreadable(`A call can have up to ${MOST_FILES} attachments.`);
  }
  const blocks: Block[] = [];
  let count = 0;
  let total = 0;
  for (const { block, file } of items) {
    if (file === undefined) {
      if (block) blocks.push(block);
      continue;
    }
    count++;
    const given = typeof file === "string" ? await load(file, `attachment ${count}`, card, sender) : file;
    const name = clip(given.name, LONGEST_NAME).replace(/\p{Cc}/gu, " ");
    const shown = await fileBlock({ ...given, name }, sender.reader, sender.signal);
    total += Math.max(given.bytes.length, shown.type === "text" ? shown.text.length : 0);
    if (total > MOST_TOTAL_MEBIBYTES * 2 ** 20) {
      throw unreadable(`The attachments are over the limit of ${MOST_TOTAL_MEBIBYTES} MiB for one call.`);
    }
    const label = `[Attachment: ${name}]`;
    if (shown.type === "text") blocks.push({ type: "text", text: `${label}\n${shown.text}` });
    else if (shown.type !== "resource_link") blocks.push({ type: "text", text: label }, { ...shown, attachment: name });
  }
  return blocks;
}

/**
 * The file in a block that A2A or ACP brought. PDF and Word files are always read. Other media, and links to any of
 * them, count as attachments only for a card that takes attachments. A remote agent gets all as it came.
 */
function attachmentIn(block: Block, at: number, card: AgentCard): Attachment | undefined {
  if (block.type === "text" || card.type === "a2a") return undefined;
  if (block.type === "resource_link") {
    const { uri, name, mimeType } = block;
    const isMedia = [name, uri].some((each) => mediaTypeOf({ name: each, mimeType, bytes: new Uint8Array() }));
    return card.attachments && isMedia ? uri : undefined;
  }
  if (block.type !== "resource") {
    const file = { name: `${block.type} ${at + 1}`, mimeType: block.mimeType };
    return card.attachments ? { ...file, bytes: Buffer.from(block.data, "base64") } : undefined;
  }
  const { resource } = block;
  if (!("blob" in resource)) return undefined;
  const name = percentDecoded(basename(resource.uri.replace(/^attachment:/, "")));
  const file = { name, mimeType: resource.mimeType, bytes: Buffer.from(resource.blob, "base64") };
  return card.attachments || [PDF, DOCX].includes(mediaTypeOf(file) ?? "") ? file : undefined;
}

async function load(written: string, place: string, card: AgentCard, sender: Sender): Promise<GivenFile> {
  const address = written.trim();
  // One letter is a Windows drive.
  const scheme = /^(data|file)(?=:)|^[a-z][a-z\d+.-]{1,30}(?=:\/\/)/i.exec(address)?.[0].toLowerCase();
  if (scheme === "data") return fromDataUri(address, place);
  if (scheme === "https") return download(address, sender);
  if (address === "" || (scheme !== undefined && scheme !== "file")) {
    const what = scheme ? `${scheme}: URLs cannot be attached.` : "It is empty.";
    throw unreadable(`${what} Give a workspace path, or a file:, data: or https: URI.`, place);
  }
  if (!sender.isLocal && !(card.type === "agent" && card.filesystem === "workspace")) {
    throw new AgentServeError("invalid_input", `${card.name} takes no files of the server's workspace.`, {
      place,
      hint: 'Send the file as a data: URI. Paths need "filesystem: workspace" on the card.',
    });
  }
  try {
    const path = scheme ? fileURLToPath(address) : address;
    const boundary = await boundaryOf(requireWorkspace(sender, sender.project), sender.project);
    const shown = clip(path, LONGEST_NAME);
    const bytes = await explained(shown, async () => readBytes(await boundary.locate(path, "read"), shown));
    return { name: scheme ? basename(path) : path, bytes };
  } catch (error) {
    throw unreadable(messageOf(error), place);
  }
}

/** `data:[type][;name=…][;base64],…` */
export function fromDataUri(uri: string, place: string): GivenFile {
  const comma = uri.slice(0, 1000).indexOf(",");
  if (comma < 0) throw unreadable("A data: URI looks like data:application/pdf;base64,JVBERi0…", place);
  const [mimeType, ...parameters] = uri.slice("data:".length, comma).split(";");
  const named = parameters.map((parameter) => /^\s*(?:file)?name="?([^"]+)/i.exec(parameter)?.[1]).find(Boolean);
  const name = named ? percentDecoded(named) : place;
  const payload = percentDecoded(uri.slice(comma + 1));
  const isBase64 = parameters.some((parameter) => parameter.trim().toLowerCase() === "base64");
  return { name, mimeType, bytes: isBase64 ? fromBase64(payload, name) : Buffer.from(payload) };
}

/** Node skips what is not base64, and would make a file of any text. */
export function fromBase64(text: string, place: string): Buffer {
  if (/[^\w+/=\s-]|=[^=\s]/.test(text)) throw unreadable("This is not base64.", place);
  return Buffer.from(text, "base64");
}

async function download(url: string, { project, signal }: Sender): Promise<GivenFile> {
  const parsed = URL.parse(url);
  // The query of a signed link is a secret.
  const place = clip(parsed ? parsed.origin + parsed.pathname : url, LONGEST_NAME);
  if (!project.config.web.isAllowed) {
    const hint = "Send the file as a data: URI, or start the server with --allow-web.";
    throw new AgentServeError("invalid_input", "URLs are not fetched.", { place, hint });
  }
  const { fetchPublic } = await import("../../net/fetch-public.ts");
  const mostBytes = MOST_FILE_MEBIBYTES * 2 ** 20;
  const fetched = await within(DOWNLOAD_SECONDS * 1000, signal, (signal) =>
    fetchPublic(url, project, { signal, mostBytes }),
  ).catch((error: unknown) => {
    signal.throwIfAborted();
    throw unreadable(messageOf(error), place);
  });
  if (fetched.status >= 300) throw unreadable(`The server answered with status ${fetched.status}.`, place);
  return { name: place, bytes: fetched.bytes, mimeType: fetched.mimeType };
}
