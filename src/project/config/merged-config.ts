import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { fieldOf, parseFields } from "../files/fields.ts";
import { isDataFile } from "../files/files.ts";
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
  /** Where the file has what `data` has as `mcpServers`. */
  readonly serversAt: Path;
  readonly locate: (path: Path) => FileLine;
  readonly written: (path: Path) => string | undefined;
}

export function mergeConfig(read: readonly (ConfigFile | undefined)[], env: Env): MergedConfig {
  const documents = read.filter((document) => document !== undefined);
  const holderOf = (path: Path): ConfigFile | undefined => documents.findLast((document) => document.has(path));
  const foreign = documents[0] && foreignServersOf(documents[0]);
  // The rest of another product's file is that product's own.
  const blocks = documents.map(({ data }, at) => (foreign && at === 0 ? { mcpServers: foreign.blocks } : data));
  return {
    data: [...settingsInEnv(env), ...blocks].reduce(mergeDeep, {}),
    documents,
    serversAt: foreign?.at ?? ["mcpServers"],
    locate(path) {
      const variable = path.join("__").toUpperCase();
      if (!holderOf(path) && env[variable]) return { file: `$${variable}` };
      const document = holderOf(path) ?? documents[0];
      return document ? { file: document.file, line: document.lineOf(path) } : {};
    },
    written: (path) => holderOf(path)?.written(path),
  };
}

/** Where another product's file keeps its servers. Unset for a config of ours. */
export function foreignServersOf({ file, data }: ConfigFile): { at: Path; blocks: unknown } | undefined {
  if (!isDataFile(file)) return undefined;
  const under = (...at: string[]): { at: Path; blocks: unknown } => ({
    at,
    blocks: at.reduce<unknown>((inner, key) => Object(inner)[key], data),
  });
  const isServer = (block: unknown): boolean => ["command", "url"].some((key) => Object(block)[key] !== undefined);
  const { $schema: _, ...fields } = data;
  if (/\.toml$/i.test(file)) return under("mcp_servers");
  if (data.mcpServers || data.projects) return under("mcpServers");
  if (/[/\\]opencode\.jsonc?$/i.test(file)) return Object(data.mcp).servers ? under("mcp", "servers") : under("mcp");
  if (/[/\\](\.vscode|User)[/\\]settings\.json$/i.test(file)) return under("mcp", "servers");
  if (data.context_servers) return under("context_servers");
  if (data.servers && !Object.keys(fields).some((key) => key in configSchema.shape)) return under("servers");
  if (Object.values(fields).some(isServer)) return { at: [], blocks: fields };
  return /claude[^/\\]*$|[/\\]\.gemini[/\\]/i.test(file) ? under("mcpServers") : undefined;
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
