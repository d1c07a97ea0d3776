import { join } from "node:path";
import type { JsonObject } from "../../base/json.ts";
import type { SourceFiles } from "../files/files.ts";
import { type Problems, reportThrown, reportTo } from "../files/problem.ts";
import type { Env } from "./config.ts";
import { PROVIDER_BLOCKS } from "./providers.ts";

const SETTINGS = ["default_model", "llm_retries", "auto_sampling", "history_turns"];
const BLOCKS = [...PROVIDER_BLOCKS, "model_references", "mcp", "compaction", "shell_execution", "budget", "limits"];

/** The given environment over the workspace's `.env`. */
export async function loadEnv(workspace: string, given: Env, files: SourceFiles, problems: Problems): Promise<Env> {
  const file = join(workspace, ".env");
  // A Python virtual environment is often a folder of this name.
  if (!files.isFile(file)) return { ...given };
  const report = reportTo(problems, () => ({ file }));
  try {
    const { default: dotenv } = await import("dotenv");
    const set = Object.entries(given).filter(([, value]) => value !== undefined);
    const text = await files.text(file, { bytes: 1024 * 1024 });
    const variables = dotenv.parse(text);
    // The library passes over what it cannot read. The line is not quoted, as it may hold a key.
    for (const line of unreadLines(text, Object.values(variables), dotenv.parse)) {
      report.warn(line, "unread_line", "This line sets no variable, and is ignored.", "Write NAME=value.");
    }
    return { ...variables, ...Object.fromEntries(set) };
  } catch (thrown) {
    reportThrown(report, [], "unreadable", thrown);
    return { ...given };
  }
}

/** The numbers of the lines that are no comment, no assignment and no part of a value of several lines. */
function unreadLines(text: string, values: readonly string[], parse: (line: string) => object): number[] {
  const bare = (line: string): string => line.replace(/["'`]|#.*/g, "").trim();
  const inValues = new Set(["", ...values.flatMap((value) => value.split("\n").map(bare))]);
  const isRead = (line: string): boolean => inValues.has(bare(line)) || Object.keys(parse(line)).length > 0;
  return text.split("\n").flatMap((line, at) => (isRead(line) ? [] : [at + 1]));
}

/** The settings that variables such as `DEFAULT_MODEL` and `ANTHROPIC__API_KEY` give, one block for each. */
export function settingsInEnv(env: Env): JsonObject[] {
  return Object.entries(env).flatMap(([name, value]) => {
    const [first = "", ...rest] = name.toLowerCase().split("__");
    if (!value || !(rest.length === 0 ? SETTINGS : BLOCKS).includes(first)) return [];
    return [{ [first]: rest.reduceRight<unknown>((inner, key) => ({ [key]: inner }), value) }];
  });
}
