import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { fieldOf, parseFields } from "../files/fields.ts";
import { type FileLine, type Path, type Problems, reportTo } from "../files/problem.ts";
import type { Env } from "./config.ts";
import type { ConfigFile } from "./config-files.ts";
import { type ConfigFields, configSchema } from "./config-schema.ts";
import { settingsInEnv } from "./environment.ts";
import { expandVariables } from "./variables.ts";

/** The config and secrets files and the environment as one block, and the way back to where a value was written. */
export interface MergedConfig {
  readonly data: JsonObject;
  readonly documents: readonly ConfigFile[];
  readonly locate: (path: Path) => FileLine;
  readonly written: (path: Path) => string | undefined;
}

export function mergeConfig(read: readonly (ConfigFile | undefined)[], env: Env): MergedConfig {
  const documents = read.filter((document) => document !== undefined);
  const holderOf = (path: Path): ConfigFile | undefined => documents.findLast((document) => document.has(path));
  const blocks = documents.map(({ file, data }) =>
    // The rest of one of Claude's files is Claude's own.
    /\.json$/i.test(file) && (data.mcpServers || data.projects || /claude[^/\\]*$/i.test(file))
      ? { mcpServers: data.mcpServers }
      : data,
  );
  return {
    data: [...settingsInEnv(env), ...blocks].reduce(mergeDeep, {}),
    documents,
    locate(path) {
      const variable = path.join("__").toUpperCase();
      if (!holderOf(path) && env[variable]) return { file: `$${variable}` };
      const document = holderOf(path) ?? documents[0];
      return document ? { file: document.file, line: document.lineOf(path) } : {};
    },
    written: (path) => holderOf(path)?.written(path),
  };
}

/** Faulty settings are reported and their defaults used, so that the cards can still be checked. */
export function parseConfig({ data, locate, written }: MergedConfig, env: Env, problems: Problems): ConfigFields {
  const report = reportTo(problems, locate);
  const entries = Object.entries(data).map(([key, value]) => {
    // A server says which variables it lacks when it is used, and a provider which key.
    const isQuiet = isJsonObject(value) && (/^mcp/i.test(key) || fieldOf(value, "api_key") !== undefined);
    return [key, expandVariables(value, env, isQuiet ? undefined : report, [key])];
  });
  return parseFields(configSchema, Object.fromEntries(entries), { report, written }) ?? configSchema.parse({});
}

/** Maps merge; lists and scalars of `over` replace. An empty value replaces nothing. */
function mergeDeep(under: JsonObject, over: JsonObject): JsonObject {
  const merged = new Map(Object.entries(under));
  for (const [key, value] of Object.entries(over)) {
    const old = merged.get(key);
    merged.set(key, isJsonObject(old) && isJsonObject(value) ? mergeDeep(old, value) : (value ?? old));
  }
  return Object.fromEntries(merged);
}
