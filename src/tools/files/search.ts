import { isAbsolute, posix } from "node:path";
import picomatch from "picomatch";
import { messageOf } from "../../base/errors.ts";
import { head, someOf } from "../../base/text.ts";
import { refusal } from "../tool-parts.ts";
import type { FileSystem, FoundFile } from "./file-system.ts";
import { linesOf, listOf, shorten } from "./lines.ts";
import { type Matcher, withMatcher } from "./matcher.ts";

const MOST_PATHS = 1_000;
const MOST_MATCHES = 200;
const MOST_MATCH_CHARS = 300;
const FILES_AT_ONCE = 16;
const MOST_SKIPPED_NAMED = 5;
/** As in `app/(auth)` and `report (1).txt`, which picomatch would take for groups. */
const PLAIN_PARENTHESES = /(?<![\\@!?*+])\(([^()|]*)\)/g;

export interface GlobQuery {
  readonly pattern: string;
  readonly path: string;
}

export interface GrepQuery extends GlobQuery {
  readonly glob?: string;
  readonly ignore_case?: boolean;
  readonly files_only?: boolean;
}

/** The pattern's fixed start is a path like any other, and the rest only filters what is found below it. */
async function find(files: FileSystem, match: Matcher, query: GlobQuery): Promise<FoundFile[]> {
  const { path } = query;
  const pattern = query.pattern.replace(PLAIN_PARENTHESES, "\\($1\\)");
  const { glob, negated } = picomatch.scan(pattern);
  const { base } = picomatch.scan(pattern, { unescape: true });
  const [folder, rest] = negated ? ["", pattern] : glob ? [base, glob] : [posix.dirname(base), posix.basename(pattern)];
  const found = await files.walk(isAbsolute(folder) ? folder : posix.join(path, folder));
  const expression = picomatch.makeRe(rest, { dot: true, windows: false });
  const [hits = []] = await match(expression, [found.map(({ below }) => below)]);
  return hits.flatMap(({ index }) => found[index] ?? []);
}

export function glob(files: FileSystem, query: GlobQuery, signal: AbortSignal): Promise<string> {
  return withMatcher(signal, async (match) => {
    const paths = (await find(files, match, query)).map(({ path }) => path);
    return listOf(paths, MOST_PATHS, "No files match.");
  });
}

export function grep(files: FileSystem, query: GrepQuery, signal: AbortSignal): Promise<string> {
  const expression = compile(query);
  const most = query.files_only ? MOST_PATHS : MOST_MATCHES;
  return withMatcher(signal, async (match) => {
    const pattern = query.glob?.includes("/") ? query.glob : query.glob?.replace(/^!?/, "$&**/");
    const found = await (pattern ? find(files, match, { pattern, path: query.path }) : files.walk(query.path));
    const matches: string[] = [];
    const skipped: string[] = [];
    for (let start = 0; start < found.length && matches.length <= most; start += FILES_AT_ONCE) {
      const batch = found.slice(start, start + FILES_AT_ONCE);
      // Among many files, one that is binary or too large is passed over. Alone, its error is the answer.
      const read = ({ path }: FoundFile): Promise<string[]> =>
        files.read(path).then(linesOf, (error: unknown) => {
          if (found.length === 1) throw error;
          skipped.push(path);
          return [];
        });
      const texts = await Promise.all(batch.map(read));
      for (const [file, hits] of (await match(expression, texts)).entries()) {
        const path = batch[file]?.path ?? "";
        for (const { index, at } of hits.slice(0, query.files_only ? 1 : most + 1)) {
          const line = excerpt(texts[file]?.[index] ?? "", at);
          matches.push(query.files_only ? path : `${path}:${index + 1}:${line}`);
        }
      }
    }
    const list = listOf(matches, most, "No matches.");
    if (skipped.length === 0) return list;
    return `${list}\n[Not searched, being binary, too large or unreadable: ${someOf(skipped.sort(), MOST_SKIPPED_NAMED)}]`;
  });
}

/** Of a long line, the part where the match begins. */
function excerpt(line: string, at: number): string {
  if (line.length <= MOST_MATCH_CHARS || at <= MOST_MATCH_CHARS / 2) return shorten(line, MOST_MATCH_CHARS);
  const { length } = head(line, at - MOST_MATCH_CHARS / 3);
  return `[${length} characters] ${shorten(line.slice(length), MOST_MATCH_CHARS)}`;
}

function compile({ pattern, ignore_case }: GrepQuery): RegExp {
  // Models that know ripgrep or Python start with this flag, which JavaScript lacks.
  const source = pattern.replace(/^\(\?i\)/, "");
  // `\p{L}` needs Unicode mode, which would refuse the needless escapes of many other patterns.
  const unicode = /(?<!\\)\\[pP]\{/.test(source) ? "u" : "";
  try {
    return new RegExp(source, unicode + (ignore_case || source !== pattern ? "i" : ""));
  } catch (error) {
    throw refusal(`${messageOf(error)}.`, "Put a backslash before each special character that is meant literally.");
  }
}
