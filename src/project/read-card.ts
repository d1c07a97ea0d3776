import type { CardFile } from "./card-files.ts";
import { stemOf, toToolName } from "./cards/card-name.ts";
import type { CardDraft } from "./cards/draft.ts";
import { type FrontMatter, splitFrontMatter } from "./cards/front-matter.ts";
import type { Settings } from "./config/settings.ts";
import { isForeignFile } from "./dialects/dialect.ts";
import { parseLooseYaml } from "./dialects/loose-yaml.ts";
import { isUrl } from "./files/files.ts";
import type { Problem } from "./files/problem.ts";
import { noProblems, reportThrown, reportTo } from "./files/problem.ts";
import type { YamlFault } from "./files/yaml-document.ts";
import { parseCard } from "./parse-card.ts";

/** Reads one file. A file in a folder that is no card gives a warning in place of a draft. */
export async function readCard(
  { source, isNamed, isCardTool }: CardFile,
  settings: Settings,
): Promise<CardDraft | Problem> {
  const problems = noProblems();
  const report = reportTo(problems, () => ({ file: source, line: 1 }));
  let text = "";
  const broken = (): CardDraft => ({
    ...problems,
    source,
    // The name that it would have had, so that the cards which refer to it are not blamed too.
    name: /^name: *["']?([\w-]+)["']? *$/m.exec(text)?.[1] ?? toToolName(stemOf(source)),
    aliases: [stemOf(source)],
    isCardTool,
    optionalMembers: [],
    serverNames: [],
    memberLines: new Map(),
    notices: [],
  });
  const noCard = (message: string, hint: string): CardDraft | Problem => {
    if (!isNamed) return { file: source, line: 1, code: "not_a_card", message: `${message} It is skipped.`, hint };
    report.error(1, "not_a_card", message, hint);
    return broken();
  };

  if (/[/\\]skill\.md$/i.test(source))
    return noCard("This is a skill, not a card.", 'Name its parent folder in "skills".');
  try {
    text = await settings.files.text(source, settings.cardLimit);
  } catch (thrown) {
    reportThrown(report, [], "unreadable", thrown);
    return broken();
  }
  const parts = split(text, source);
  if (!parts) return noCard("This file has no front matter.", 'A card starts with a "---" line.');
  const document =
    "yaml" in parts ? parseLooseYaml(parts.yaml, parts.yamlLine, settings.config.limits.cardDepth) : parts;
  if ("message" in document) report.error(document.line, document.code, document.message, document.hint);
  if ("message" in document || "message" in parts) return broken();
  return parseCard(
    { data: document.data, document, source, body: parts.body, bodyLine: parts.bodyLine, isCardTool },
    settings,
  );
}

function split(text: string, source: string): FrontMatter | YamlFault | undefined {
  const path = isUrl(source) ? source.replace(/[?#].*/s, "") : source;
  if (/\.ya?ml$/i.test(path)) {
    if (text.trim()) return { yaml: text, yamlLine: 1, body: "", bodyLine: 1 };
    return { line: 1, code: "invalid_yaml", message: "The file is empty." };
  }
  const parts = splitFrontMatter(text);
  // Copilot needs no front matter.
  const isBare = !parts && isForeignFile(path) && text.trim() && !/^---\s*$/m.test(text.slice(0, 200));
  return isBare ? { yaml: "", yamlLine: 1, body: text, bodyLine: 1 } : parts;
}
