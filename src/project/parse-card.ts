import { dirname } from "node:path";
import type { JsonObject } from "../base/json.ts";
import { buildCard } from "./cards/build-card.ts";
import { type AgentCard, membersOf } from "./cards/card.ts";
import { isToolName, stemOf, toToolName } from "./cards/card-name.ts";
import type { CardContext, CardDraft, CardInput } from "./cards/draft.ts";
import type { Settings } from "./config/settings.ts";
import { expandVariables } from "./config/variables.ts";
import { isForeign, mayBeForeign } from "./dialects/dialect.ts";
import { asText, fieldOf, itemsOf } from "./files/fields.ts";
import { isUrl } from "./files/files.ts";
import { noProblems, type Report, reportThrown, reportTo } from "./files/problem.ts";
import type { YamlDocument } from "./files/yaml-document.ts";

const MEMBER_FIELDS = ["agents", "sequence", "fan_out", "fan_in", "generator", "evaluator", "worker"];

/** Makes a card of its fields, which may be in another product's dialect. */
export async function parseCard(input: CardInput, settings: Settings): Promise<CardDraft> {
  const { document, source, isCardTool = false } = input;
  const problems = noProblems();
  const file = source ?? input.bodyFile ?? `agent "${asText(input.data.name ?? "agent")}"`;
  const report = reportTo(problems, (path) => ({ file, line: document?.lineOf(path) }));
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

  const foreign = source !== undefined && isForeign(source, input.data, settings.files);
  const expands = document && folder && !foreign;
  let data = expands ? (expandVariables(input.data, settings.env, report) as JsonObject) : input.data;
  const stem = source ? stemOf(source) : "agent";
  const typed = fieldOf(data, "name");
  const writtenName =
    typeof typed === "string" ? typed.trim() : typed === undefined ? stem : (document?.written(["name"]) ?? stem);
  const name = nameOf(writtenName, stem, foreign, report);

  let card: AgentCard | undefined;
  try {
    if (foreign || (source && mayBeForeign(data))) {
      const { fromForeign, softenModel } = await import("./dialects/from-foreign.ts");
      data = foreign ? fromForeign(data, name, context) : softenModel(data, context);
    }
    card = await buildCard({ ...input, data, name, isForeign: foreign }, context);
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
    optionalMembers: foreign ? members : [],
    serverNames: itemsOf(fieldOf(data, "servers")),
    nameLine: document?.lineOf(["name"]),
    memberLines: members.length > 0 ? memberLines(data, document) : new Map(),
    notices: context.notices,
  };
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
