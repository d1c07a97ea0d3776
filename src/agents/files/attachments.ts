import { basename } from "node:path";
import { unescape as percentDecoded } from "node:querystring";
import { fileURLToPath } from "node:url";
import { within } from "../../base/abort.ts";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { clip } from "../../base/text.ts";
import { fromDataUri } from "../../documents/data-uri.ts";
import { type Attachment, attachmentLabel, type GivenFile, unreadable } from "../../documents/document.ts";
import { fileBlock, MOST_FILE_MEBIBYTES, mediaTypeOf } from "../../documents/file-blocks.ts";
import { DOCX, PDF } from "../../documents/media-type.ts";
import { type Block, isBlock, type Message, textBlocks, type UserMessage } from "../../messages/messages.ts";
import type { AgentCard } from "../../project/cards/card.ts";
import type { Project } from "../../project/project.ts";
import type { RunRequest } from "../../run/request.ts";
import { boundaryOf } from "../../tools/files/boundary.ts";
import { explained, readBytes } from "../../tools/files/disk.ts";
import { requireWorkspace } from "../../tools/workspace.ts";
import type { Roster } from "../agent.ts";
import { argumentsAsText } from "../agent-input.ts";
import { takeMediaFields } from "./media-fields.ts";

const MOST_FILES = 20;
const MOST_TOTAL_MEBIBYTES = 32;
const DOWNLOAD_SECONDS = 60;
const LONGEST_NAME = 200;

/** A call that may bring files. Its arguments have been checked. */
interface Delivery extends Pick<RunRequest, "input" | "attachments" | "isLocal" | "host" | "clientWorkspace"> {
  readonly signal: AbortSignal;
  /** The conversation of an agent that calls another. It can pass on its own attachments by their names. */
  readonly held?: readonly Message[];
}

/**
 * The user message as a model can take it: with the files in it read, and the attachments after it. Rejects with
 * `invalid_input`, naming the file.
 */
export async function messageWithFiles(card: AgentCard, delivery: Delivery, roster: Roster): Promise<UserMessage> {
  const items = itemsOf(card, delivery);
  if (items.filter((item) => !isBlock(item)).length > MOST_FILES) {
    throw unreadable(`A call can have up to ${MOST_FILES} attachments.`);
  }
  const content: Block[] = [];
  let count = 0;
  let total = 0;
  for (const item of items) {
    const ready = isBlock(item) ? [item] : typeof item === "string" && heldAs(item, delivery.held);
    if (ready) {
      content.push(...ready);
      continue;
    }
    count++;
    const given =
      typeof item === "string"
        ? await load(item, `attachment ${count}`, card, delivery, roster.project)
        : (item as GivenFile);
    const name = clip(given.name, LONGEST_NAME).replace(/\p{Cc}/gu, " ");
    const shown = await fileBlock({ ...given, name }, await roster.reader(), delivery.signal);
    total += Math.max(given.bytes.length, shown.type === "text" ? shown.text.length : 0);
    if (total > MOST_TOTAL_MEBIBYTES * 2 ** 20) {
      throw unreadable(`The attachments are over the limit of ${MOST_TOTAL_MEBIBYTES} MiB for one call.`);
    }
    const text = attachmentLabel(name);
    if (shown.type === "text") content.push({ type: "text", text: `${text}\n${shown.text}` });
    else if (shown.type !== "resource_link") content.push({ type: "text", text }, { ...shown, attachment: name });
  }
  return { role: "user", content };
}

/** The parts of the message in order: blocks that stay as they are, and files to read. */
function itemsOf(card: AgentCard, { input, attachments = [], isLocal }: Delivery): (Block | Attachment)[] {
  const isArgument = "arguments" in input && (card.attachments || !card.inputSchema);
  const named = isArgument && Array.isArray(input.arguments.attachments) ? input.arguments.attachments : [];
  const isRefused =
    card.type === "app"
      ? attachments.length > 0
      : !card.attachments && (named.length > 0 || (attachments.length > 0 && !isLocal));
  if (isRefused) {
    const hint = card.type === "app" ? undefined : 'Its card needs "attachments: true".';
    throw new AgentServeError("invalid_input", `${card.name} takes no attachments.`, { hint });
  }
  if ("content" in input) {
    return [...input.content.map((block, at) => attachmentIn(block, at, card) ?? block), ...attachments];
  }
  const { args, files } = takeMediaFields(card, input.arguments);
  return [...textBlocks(argumentsAsText(card, args)), ...files, ...named, ...attachments];
}

/** The blocks of the latest attachment of this name. */
function heldAs(name: string, held: readonly Message[] = []): Block[] | undefined {
  const label = attachmentLabel(name);
  const blocks = held.flatMap(({ role, content }) => (role === "user" ? content : []));
  const at = blocks.findLastIndex(
    (block) => block.type === "text" && (block.text === label || block.text.startsWith(`${label}\n`)),
  );
  return at < 0 ? undefined : blocks.slice(at, "attachment" in Object(blocks[at + 1]) ? at + 2 : at + 1);
}

/**
 * The file in a block that A2A or ACP brought. PDF and Word files are always read. Other media, and links to any of
 * them, count as attachments only for a card that takes attachments. A remote agent gets all as it came.
 */
function attachmentIn(block: Block, at: number, card: AgentCard): Attachment | undefined {
  if (block.type === "text" || card.type === "a2a" || card.type === "app") return undefined;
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

async function load(
  written: string,
  place: string,
  card: AgentCard,
  delivery: Delivery,
  project: Project,
): Promise<GivenFile> {
  const address = written.trim();
  // One letter is a Windows drive.
  const scheme = /^(data|file)(?=:)|^[a-z][a-z\d+.-]{1,30}(?=:\/\/)/i.exec(address)?.[0].toLowerCase();
  if (scheme === "data") return fromDataUri(address, place);
  if (scheme === "https") return download(address, project, delivery.signal);
  if (address === "" || (scheme !== undefined && scheme !== "file")) {
    const what = scheme ? `${scheme}: URLs cannot be attached.` : "It is empty.";
    throw unreadable(`${what} Give a workspace path, or a file:, data: or https: URI.`, place);
  }
  if (!delivery.isLocal && !(card.type === "agent" && card.filesystem === "workspace")) {
    throw new AgentServeError("invalid_input", `${card.name} takes no files of the server's workspace.`, {
      place,
      hint: 'Send the file as a data: URI. Paths need "filesystem: workspace" on the card.',
    });
  }
  try {
    const path = scheme ? fileURLToPath(address) : address;
    const boundary = await boundaryOf(requireWorkspace({ host: undefined, ...delivery }, project), project);
    const shown = clip(path, LONGEST_NAME);
    const bytes = await explained(shown, async () => readBytes(await boundary.locate(path, "read"), shown));
    return { name: scheme ? basename(path) : path, bytes };
  } catch (error) {
    throw unreadable(messageOf(error), place);
  }
}

async function download(url: string, project: Project, signal: AbortSignal): Promise<GivenFile> {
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
