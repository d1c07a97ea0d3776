import { dirname } from "node:path";
import type { JsonObject } from "../base/json.ts";
import { buildCard } from "./cards/build-card.ts";
import { type AgentCard, membersOf } from "./cards/card.ts";
import { isToolName, stemOf, toToolName } from "./cards/card-name.ts";
import { CARD_FIELDS } from "./cards/card-schema.ts";
import { type CardContext, type CardDraft, type CardInput, isUntrusted, type NamedInput } from "./cards/draft.ts";
import type { Settings } from "./config/settings.ts";
import { expandVariables } from "./config/variables.ts";
import { CLAUDE_CODE, dialectOf, mayBeClaudes, RESTRICTING_FIELDS } from "./dialects/dialect.ts";
import { asText, fieldOf, isNear, itemsOf } from "./files/fields.ts";
import { isUrl, TRUST_HINT } from "./files/files.ts";
import { noProblems, type Report, reportThrown, reportTo } from "./files/problem.ts";
import { fold, type YamlDocument } from "./files/yaml-document.ts";

const MEMBER_FIELDS = ["agents", "sequence", "fan_out", "fan_in", "generator", "evaluator", "worker"];

/** Makes a card of its fields, which may be in another product's dialect. */
export async function parseCard(input: CardInput, settings: Settings): Promise<CardDraft> {
  const { document, source, isCardTool = false } = input;
  const problems = noProblems();
  const file = source ?? input.bodyFile ?? `agent "${asText(input.data.name ?? "agent")}"`;
  const plain = reportTo(problems, (path) => ({ file, line: document?.lineOf(path) }));
  const report = isUntrusted({ settings }) ? withTrustHints(plain) : plain;
  const origin = source ?? input.bodyFile;
  const folder = origin ? (isUrl(origin) ? undefined : dirname(origin)) : settings.workspace;
  const context: CardContext = {
    settings,
    files: settings.files,
    report,
    written: document?.written,
    notices: [],
    source,
    folder,
  };

  const isUnsure = !!source && mayBeClaudes(input.data);
  const found = source ? dialectOf(source, input.data, settings.files) : undefined;
  const dialect = found ?? (isUnsure && input.isAmongClaudes ? CLAUDE_CODE : undefined);
  const foreign = dialect !== undefined;
  const expands = document && folder && !foreign;
  const data = expands ? (expandVariables(input.data, settings.env, report) as JsonObject) : input.data;
  const stem = source ? stemOf(source) : "agent";
  const typed = fieldOf(data, "name");
  const writtenName =
    typeof typed === "string" ? typed.trim() : typed === undefined ? stem : (document?.written(["name"]) ?? stem);
  const name = nameOf(writtenName, stem, foreign, report);

  let card: AgentCard | undefined;
  try {
    if (isUntrusted(context)) (await import("./repositories/untrusted.ts")).requireFewValues(data);
    let named: NamedInput = { ...input, data, name };
    if (dialect) named = await (await import("./dialects/from-foreign.ts")).fromForeign(named, dialect, context);
    else if (isUnsure)
      named = { ...named, data: (await import("./dialects/foreign-model.ts")).softenModel(data, context) };
    else if (isRestricted(data)) named = (await import("./dialects/from-foreign.ts")).withRestrictions(named, context);
    reportMisspeltRestrictions(named.data, report);
    card = await (isUntrusted(context) ? buildUntrusted : buildCard)(named, context);
  } catch (thrown) {
    reportThrown(report, [], "invalid_card", thrown);
  }
  const members = card ? membersOf(card) : [];

  return {
    ...problems,
    source,
    name,
    aliases: [writtenName, stem],
    card: problems.errors.length > 0 ? undefined : card && isCardTool ? { ...card, toolOnly: true } : card,
    isCardTool,
    mayBeClaudes: isUnsure && !foreign,
    optionalMembers: foreign ? members : [],
    serverNames: isUntrusted(context) ? [] : itemsOf(fieldOf(data, "servers")),
    nameLine: document?.lineOf(["name"]),
    memberLines: members.length > 0 ? memberLines(data, document) : new Map(),
    notices: context.notices,
  };
}

/** To a card that is not trusted, no variable is set and no other file exists, so the usual advice would not help. */
function withTrustHints(report: Report): Report {
  const hinting =
    (say: Report["error"]): Report["error"] =>
    (at, code, message, hint) => {
      const isHidden = ["unset_variable", "missing_file", "unknown_server"].includes(code);
      say(at, code, message, isHidden ? `The card sees only its own repository. ${TRUST_HINT}` : hint);
    };
  return { error: hinting(report.error), warn: hinting(report.warn) };
}

async function buildUntrusted(input: NamedInput, context: CardContext): Promise<AgentCard | undefined> {
  const { allowedFields, heldToDefaults } = await import("./repositories/untrusted.ts");
  const data = allowedFields(input.data, context);
  const card = data && (await buildCard({ ...input, data }, context));
  return card && heldToDefaults(card, context);
}

function isRestricted(data: JsonObject): boolean {
  const isAgent = /^(agent|smart)$/i.test(asText(fieldOf(data, "type") ?? "agent"));
  return isAgent && [...RESTRICTING_FIELDS, "hooks"].some((field) => fieldOf(data, field) !== undefined);
}

/** By now, those that are spelt right have been taken out of an agent's fields. */
function reportMisspeltRestrictions(data: JsonObject, report: Report): void {
  for (const key of Object.keys(data).filter((one) => !CARD_FIELDS.includes(one) && data[one] !== null)) {
    const meant = RESTRICTING_FIELDS.find((field) => isNear(key, field));
    if (!meant) continue;
    const hint =
      fold(key) === fold(meant) ? "Put it on the agent that it should restrict." : `Did you mean "${meant}"?`;
    report.error([key], "unknown_field", `"${key}" cannot be applied.`, hint);
  }
}

function nameOf(written: string, stem: string, foreign: boolean, report: Report): string {
  const name = foreign ? written : written.replaceAll(" ", "_");
  if (isToolName(name)) return name;
  const instead = toToolName(stem === "agent" && written ? written : stem);
  if (!foreign && written) {
    const message = `"${written.slice(0, 100)}" is no valid tool name, so the agent is called "${instead}".`;
    report.warn(["name"], "invalid_name", message, 'A name has up to 64 letters, digits, "_" and "-".');
  }
  return instead;
}

function memberLines(data: JsonObject, document: YamlDocument | undefined): Map<string, number | undefined> {
  const linesOf = (field: string): [string, number | undefined][] =>
    itemsOf(fieldOf(data, field)).map((member, at) => [member, document?.lineOf([field, at])]);
  return new Map(MEMBER_FIELDS.flatMap(linesOf));
}
