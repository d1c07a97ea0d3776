import type { CardFile } from "./card-files.ts";
import { stemOf, toToolName } from "./cards/card-name.ts";
import type { CardDraft, CardInput } from "./cards/draft.ts";
import { type FrontMatter, readFrontMatter } from "./cards/front-matter.ts";
import type { Settings } from "./config/settings.ts";
import { dialectAt, dialectOf, isCopilotFile } from "./dialects/dialect.ts";
import { parseLooseYaml } from "./dialects/loose-yaml.ts";
import { asText, fieldOf } from "./files/fields.ts";
import { isDataFile, isUrl } from "./files/files.ts";
import type { Problem } from "./files/problem.ts";
import { noProblems, reportThrown, reportTo } from "./files/problem.ts";
import type { YamlFault } from "./files/yaml-document.ts";
import { parseCard } from "./parse-card.ts";

/** Reads one file. A file in a folder that is no card gives a warning in place of a draft, or nothing. */
export async function readCard(
  file: CardFile & Pick<CardInput, "isAmongClaudes">,
  settings: Settings,
): Promise<CardDraft | Problem | undefined> {
  const { repositoryRoot: root } = file;
  if (root === undefined) return readFile(file, settings);
  const isTrusted = settings.options.trustCards === true;
  const seen = isTrusted ? settings : (await import("./repositories/untrusted.ts")).confinedTo(root, settings);
  const read = await readFile(file, { ...seen, repository: { root, isTrusted } });
  return read && "name" in read && !isTrusted ? { ...read, confinedTo: root } : read;
}

async function readFile(
  { source, isNamed, isCardTool, isAmongClaudes }: CardFile & Pick<CardInput, "isAmongClaudes">,
  settings: Settings,
): Promise<CardDraft | Problem | undefined> {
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
  // Other TOML files, such as a script's pyproject.toml, may lie beside cards.
  if (/\.toml$/i.test(source) && !isNamed && !dialectAt(source) && !/^developer_instructions\b/m.test(text))
    return undefined;
  const parts = await readParts(text, source, settings.config.limits.cardDepth);
  if (!parts) return noCard("This file has no front matter.", 'A card starts with a "---" line.');
  const document = "message" in parts ? parts : parts.document;
  if ("message" in document) report.error(document.line, document.code, document.message, document.hint);
  if ("message" in document || "message" in parts) return broken();
  const { data } = document;
  if (isDataFile(source) && Object.keys(data).length === 0)
    return noCard("This file has no fields.", "An agent needs at least its instructions.");
  const switchedOff = ["disable", "disabled"].find((field) => /^(true|yes|on)$/i.test(asText(fieldOf(data, field))));
  if (switchedOff && dialectOf(source, data, settings.files)) {
    return {
      file: source,
      line: document.lineOf([switchedOff]),
      code: "disabled",
      message: "This agent is switched off.",
    };
  }
  return parseCard(
    { data, document, source, body: parts.body, bodyLine: parts.bodyLine, isCardTool, isAmongClaudes },
    settings,
  );
}

/** The fields and the body of a card's file, in any format. */
export async function readParts(
  text: string,
  source: string,
  maxDepth: number,
): Promise<Omit<FrontMatter, "yaml"> | YamlFault | undefined> {
  if (isDataFile(source)) {
    const { parseDataFile } = await import("./files/data-document.ts");
    return { document: await parseDataFile(source, text), body: "", bodyLine: 1 };
  }
  const path = isUrl(source) ? source.replace(/[?#].*/s, "") : source;
  if (/\.ya?ml$/i.test(path)) {
    if (text.trim()) return { document: parseLooseYaml(text, 1, maxDepth), body: "", bodyLine: 1 };
    return { line: 1, code: "invalid_yaml", message: "The file is empty." };
  }
  const parts = readFrontMatter(text, maxDepth);
  // Copilot needs no front matter.
  const isBare = !parts && isCopilotFile(path) && text.trim() && !/^---\s*$/m.test(text.slice(0, 200));
  return isBare ? { document: parseLooseYaml("", 1), body: text, bodyLine: 1 } : parts;
}
