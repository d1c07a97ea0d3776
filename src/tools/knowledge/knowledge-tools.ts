import { choiceHint } from "../../base/errors.ts";
import { READS } from "../annotations.ts";
import type { Source, Tool, ToolResult } from "../tool.ts";
import { objectSchema, refusal, textResult } from "../tool-parts.ts";
import type { IndexedPassage } from "./collection.ts";
import type { KnowledgeBase } from "./knowledge-base.ts";

const USUAL_PASSAGES = 6;
const MOST_PASSAGES = 20;
const READ_PASSAGES = 20;
const READ_CHARS = 8000;
const MOST_FAULTS_SHOWN = 5;

/** `mostChars` is the length at which a tool's result is cut. Whole passages are left out instead. */
export function knowledgeTools(open: () => Promise<KnowledgeBase>, mostChars: number): Tool[] {
  const search: Tool = {
    name: "search_knowledge",
    description:
      "Search your documents. Gives the passages that match best, each with its file and its page or line: cite those. " +
      "If none answers the question, try other words.",
    inputSchema: objectSchema(
      {
        query: { type: "string", maxLength: 2000, description: "Words that the passage would have, or a question" },
        limit: { type: "integer", minimum: 1, maximum: MOST_PASSAGES, default: USUAL_PASSAGES },
      },
      ["query"],
    ),
    source: "builtin",
    annotations: READS,
    async call(args, context) {
      const query = String(args.query);
      if (!/\S/.test(query)) throw refusal("The query is empty.", "Give some words to look for.");
      const base = await open();
      const { passages, modelFault } = await base.search(query, Number(args.limit), context);
      const faults = [...base.faults.values()];
      const shown = faults.slice(0, MOST_FAULTS_SHOWN);
      if (faults.length > shown.length) shown.push(`And ${faults.length - shown.length} more.`);
      if (base.isEmpty) throw refusal(["There are no documents to search.", ...shown].join("\n"));
      const notes = [
        ...(passages.length === 0 ? ["No passage matches. Try other words."] : []),
        ...(shown.length > 0 ? [`[Not searched:\n${shown.join("\n")}]`] : []),
        ...(modelFault ? [`[Searched by keywords alone. ${modelFault}]`] : []),
      ];
      const show = (passage: IndexedPassage): string => `${shownPassage(passage)}\n${readOn(passage)}`;
      const kept = fitting(passages, show, mostChars - notes.join("\n\n").length);
      return resultOf([...kept.map(show), ...notes], kept);
    },
  };

  const read: Tool = {
    name: "read_knowledge",
    description: "Read a document that search_knowledge found, from a passage or a page on.",
    inputSchema: objectSchema(
      {
        file: { type: "string", maxLength: 4096 },
        passage: { type: "integer", minimum: 0, maximum: 1e6, default: 1 },
        page: { type: "integer", minimum: 0, maximum: 1e6, description: "Of a PDF" },
      },
      ["file"],
    ),
    source: "builtin",
    annotations: READS,
    async call(args, context) {
      const file = String(args.file).replace(/^\.\//, "");
      const from = { place: Number(args.passage), page: Number(args.page ?? 0) };
      const base = await open();
      const passages = await base.read(file, from, READ_PASSAGES + 1, context);
      const fault = base.faults.get(file);
      if (fault) throw refusal(fault);
      if (passages.length === 0 && !base.paths.includes(file)) {
        throw refusal(`${file} is not among your documents.`, choiceHint(file, base.paths.slice(0, 1000)));
      }
      const kept = fitting(passages.slice(0, READ_PASSAGES), shownPassage, Math.min(READ_CHARS, mostChars - 200));
      const last = kept.at(-1);
      const end = last && kept.length < passages.length ? readOn(last) : "[End of the document.]";
      return resultOf([...kept.map(shownPassage), end], kept);
    },
  };
  return [search, read];
}

function shownPassage({ path, page, line, heading, text }: IndexedPassage): string {
  return `[${path}, ${page ? `page ${page}` : `line ${line}`}]${heading && ` ${heading}`}\n${text}`;
}

function readOn({ path, place }: IndexedPassage): string {
  return `[To read on: read_knowledge ${JSON.stringify({ file: path, passage: place + 1 })}]`;
}

/** The first, and as many more as there is room for. */
function fitting(passages: readonly IndexedPassage[], show: typeof readOn, room: number): IndexedPassage[] {
  let left = room;
  return passages.filter((passage, at) => {
    left -= show(passage).length + 2;
    return at === 0 || left >= 0;
  });
}

function resultOf(texts: readonly string[], shown: readonly IndexedPassage[]): ToolResult {
  const sources = shown.map(
    ({ path, page, line, heading }): Source => ({
      file: path,
      ...(page ? { page } : { line }),
      ...(heading && { heading }),
    }),
  );
  return { ...textResult(texts.join("\n\n")), sources };
}
