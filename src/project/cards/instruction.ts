import { isAbsolute, join, resolve } from "node:path";
import { AgentServeError, choiceHint } from "../../base/errors.ts";
import { countLines } from "../../base/text.ts";
import { fieldOf } from "../files/fields.ts";
import { isUrl, TRUST_HINT } from "../files/files.ts";
import { type Position, reportThrown } from "../files/problem.ts";
import { isCallerName } from "./caller-values.ts";
import type { Instruction, InstructionPart } from "./card.ts";
import type { TypedInput } from "./draft.ts";
import { type CardContext, isUntrusted, localFolder, startsOf } from "./draft.ts";
import {
  nearPlaceholders,
  PLACEHOLDERS,
  type Placeholder,
  type Token,
  tokenize,
  WITHOUT_VALUE,
} from "./placeholders.ts";

const BUILT_IN = `You are a helpful agent.

{{serverInstructions}}
{{agentSkills}}
{{file_silent:AGENTS.md}}
{{env}}

Today is {{currentDate}}.`;

const INCLUDES = ["file", "file_silent", "url"];
const OUR_PLACEHOLDER = /\{\{(currentDate|serverInstructions|agentSkills|(file|file_silent|resource):[^{}\n]+)\}\}/;
/** The placeholders that say nothing of this machine or of the caller. */
const TELLING_NOTHING = [
  ..."currentDate serverInstructions agentSkills {context} agents agentName agentType".split(" "),
  ...["clientDisplay", "model_specific", ...WITHOUT_VALUE],
];
const MOST_INCLUDES = 100;
const MOST_UNTRUSTED_PLACEHOLDERS = 1000;

/** The card's instruction, from its body or its field, with all filled in that is known at load. */
export async function instructionOf(
  field: string | undefined,
  input: TypedInput,
  context: CardContext,
): Promise<Instruction> {
  const { report, settings } = context;
  const { body: written = "", bodyLine = 1 } = input;
  const body = written.trim().replace(/^---SYSTEM[ \t]*(\n\s*|$)/, "");
  const lineAt = (offset: number): number =>
    bodyLine + countLines(written.slice(0, written.trimEnd().length - body.length + offset));
  if (field && body) {
    report.error(["instruction"], "invalid_field", 'The card has both "instruction" and a body.', "Keep one of them.");
  }
  if (input.foreign && body) {
    const ours = OUR_PLACEHOLDER.exec(body);
    const message = `${ours?.[0]} stays as written, as this file is read as ${input.foreign.product}'s.`;
    if (ours) report.warn(lineAt(ours.index), "ignored_field", message, 'Add "type: agent" to make it a card of ours.');
    return [body];
  }
  const turn = /^---(USER|ASSISTANT|RESOURCE)[ \t]*$/m.exec(body);
  if (turn) {
    const hint = 'Move the turns to a file, and name it in "messages".';
    report.error(lineAt(turn.index), "invalid_template", `A card's body cannot hold a ---${turn[1]} turn.`, hint);
  }
  const template = field ?? body;
  const placeOf = (offset: number): Position => (field ? ["instruction"] : lineAt(offset));
  for (const { offset, written, hint } of nearPlaceholders(template, fieldOf(input.data, "tool_input_schema"))) {
    report.warn(placeOf(offset), "unknown_placeholder", `${written} stays as written.`, hint);
  }
  if (template) return render(template, placeOf, input, context);
  if (input.type !== "agent") return [];
  // The card did not ask for what it may be refused of this.
  const asked = isUntrusted(context)
    ? { notices: [] }
    : { folder: settings.workspace, settings: { ...settings, repository: undefined } };
  return render(BUILT_IN, () => [], input, { ...context, ...asked });
}

async function render(
  template: string,
  placeOf: (offset: number) => Position,
  input: TypedInput,
  context: CardContext,
): Promise<Instruction> {
  const parts: InstructionPart[] = [];
  const add = (part: InstructionPart | InstructionPart[]): void => {
    const last = parts.at(-1);
    if (Array.isArray(part)) part.forEach(add);
    else if (typeof part === "string" && typeof last === "string") parts[parts.length - 1] = last + part;
    else if (part) parts.push(part);
  };
  let includes = 0;
  let placeholders = 0;
  const tokensOf = (text: string): Token[] => {
    const tokens = tokenize(text);
    if (isUntrusted(context)) placeholders += tokens.filter((token) => typeof token !== "string").length;
    if (placeholders <= MOST_UNTRUSTED_PLACEHOLDERS) return tokens;
    const reason = `A repository's card can have up to ${MOST_UNTRUSTED_PLACEHOLDERS} placeholders.`;
    throw new AgentServeError("limit_reached", reason, { hint: TRUST_HINT });
  };
  for (const token of tokensOf(template)) {
    if (typeof token === "string") {
      add(token);
      continue;
    }
    let place: Position | undefined;
    // Finding the line means counting from the top, so it is done for a fault only.
    const at = (): Position => {
      place ??= placeOf(token.offset);
      return place;
    };
    if (token.name === "url" && token.argument && isUntrusted(context)) {
      context.notices.push({ code: "untrusted", item: token.written });
    } else if (!token.argument || !INCLUDES.includes(token.name)) {
      add(fill(token, at, input, context));
    } else if (++includes > MOST_INCLUDES) {
      context.report.error(at(), "limit_reached", `The instruction has more than ${MOST_INCLUDES} includes.`);
      break;
    } else {
      const text = await include(token.name, token.argument.trim(), at, context);
      for (const inner of tokensOf(text)) add(typeof inner === "string" ? inner : fill(inner, at, input, context));
    }
  }
  return parts;
}

function fill(
  { name, argument, written }: Placeholder,
  at: () => Position,
  input: TypedInput,
  context: CardContext,
): InstructionPart | InstructionPart[] {
  const { report } = context;
  if (isUntrusted(context) && !TELLING_NOTHING.includes(name)) {
    const isOurs = PLACEHOLDERS.has(name) || name === "resource" || name.startsWith("caller.");
    if (isOurs) context.notices.push({ code: "untrusted", item: written });
    return isOurs ? "" : written;
  }
  if (WITHOUT_VALUE.includes(name)) {
    context.notices.push({ code: "ignored_field", item: written });
    return "";
  }
  if (isCallerName(name)) return { slot: "caller", name };
  if (argument === undefined) return PLACEHOLDERS.get(name)?.(context, input) ?? written;
  if (name !== "resource") return written;
  const [, server = "", uri] = /^([^:]+):(.+)$/.exec(argument.trim()) ?? [];
  const servers = input.serverNames ?? [];
  if (uri && servers.includes(server)) return { slot: "resource", server, uri };
  const hint = servers.length > 0 ? choiceHint(server, servers) : 'List the server under "servers".';
  if (uri) report.error(at(), "unknown_server", `${written} names a server that this card does not use.`, hint);
  else report.error(at(), "invalid_template", `${written} is incomplete.`, "Write {{resource:<server>:<uri>}}.");
  return "";
}

async function include(kind: string, target: string, at: () => Position, context: CardContext): Promise<string> {
  const { settings, files, report } = context;
  const subject = `{{${kind}:${target}}}`;
  const refuse = (code: string, fault: string, hint: string): string => {
    if (kind !== "file_silent") report.error(at(), code, `${subject} ${fault}.`, hint);
    return "";
  };
  let source: string | undefined = target;
  if (kind === "url") {
    if (!isUrl(target))
      return refuse("invalid_template", "names no URL", "It must start with https://, http:// or hf://.");
  } else {
    const folder = context.folder ?? localFolder(context, at());
    if (!folder) return "";
    if (isAbsolute(target))
      return refuse("invalid_template", "has an absolute path", "Make it relative to the workspace or the card.");
    const places = [...startsOf(context), folder].map((start) => resolve(start, target));
    // A pack of cards that is made to be a home names its own files through the home's usual name.
    const inHome = /^\.(?:fast-agent|agent-serve)\/(.+)/.exec(target)?.[1];
    source = [...places, ...(inHome ? [join(folder, "..", inHome)] : [])].find((place) => files.isFile(place));
    if (!source) return refuse("missing_file", "names no file", `Looked for ${[...new Set(places)].join(" and ")}.`);
  }
  try {
    return await files.text(source, settings.cardLimit);
  } catch (thrown) {
    reportThrown(report, at(), "unreadable", thrown, subject);
    return "";
  }
}
