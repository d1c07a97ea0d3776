import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { withoutScheme } from "../../base/redact.ts";
import { type ConfigFile, readConfigFile } from "../../project/config/config-files.ts";
import { ACCEPTED } from "../../project/config/config-schema.ts";
import { serversIn } from "../../project/config/foreign-servers.ts";
import { type MergedConfig, mergeConfig } from "../../project/config/merged-config.ts";
import { PROVIDER_BLOCKS } from "../../project/config/providers.ts";
import type { Settings } from "../../project/config/settings.ts";
import { fieldOf } from "../../project/files/fields.ts";
import { noProblems } from "../../project/files/problem.ts";
import { fold } from "../../project/files/yaml-document.ts";

/** They name places on this machine, or do nothing. */
const LEFT_BEHIND = new Set(["home", "agent_cards", "skills", ...ACCEPTED].map(fold));

export interface PackedConfig extends Pick<MergedConfig, "locate"> {
  readonly data: JsonObject;
  /** The values of the secrets file, by the variable that stands for each. */
  readonly secrets: ReadonlyMap<string, string>;
}

/** The config without the servers and engines that no card uses, and with a variable for each value of the secrets file. */
export async function packedConfig(settings: Settings, used: ReadonlySet<string>): Promise<PackedConfig> {
  const search = { files: settings.files, problems: noProblems() };
  const config = await readConfigFile(settings.configFiles.config, search);
  const hidden = await readConfigFile(settings.configFiles.secrets, search);
  const secrets = new Map<string, string>();
  const merged = mergeConfig([config, hidden && withVariables(hidden, secrets)], {});
  const onlyUsed = (blocks: unknown): JsonObject =>
    Object.fromEntries(
      Object.entries(Object(blocks)).filter(([name]) => used.has(name) || used.has(name.toLowerCase())),
    );

  const kept = Object.entries(merged.data).flatMap(([key, value]): [string, unknown][] => {
    if (LEFT_BEHIND.has(fold(key)) || value === undefined) return [];
    if (fold(key) === "acpagents") return [[key, onlyUsed(value)]];
    if (fold(key) === "mcp" && isJsonObject(value)) {
      const others = Object.entries(value).filter(([name]) => fold(name) !== "servers");
      return [[key, { ...Object.fromEntries(others), servers: onlyUsed(fieldOf(value, "servers")) }]];
    }
    if (key !== "mcpServers") return [[key, value]];
    // Another product's file may switch a server's tools off from elsewhere in it.
    const servers = serversIn(onlyUsed(value), [], config?.data ?? {});
    return [[key, Object.fromEntries(servers.map(({ name, block }) => [name, block]))]];
  });
  return {
    data: Object.fromEntries(kept),
    secrets,
    locate: (path) => merged.locate(path[0] === "mcpServers" ? [...merged.serversAt, ...path.slice(1)] : path),
  };
}

function withVariables(file: ConfigFile, secrets: Map<string, string>): ConfigFile {
  const replace = (value: unknown, path: readonly string[]): unknown => {
    if (Array.isArray(value)) return value.map((item, at) => replace(item, [...path, String(at)]));
    if (isJsonObject(value)) {
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, replace(item, [...path, key])]));
    }
    const text = String(value ?? "");
    if (typeof value === "boolean" || /^(\w+ )?\$\{\w+\}$|^$/.test(text)) return value;
    const words = path.filter((word) => !/^(mcp|servers|mcpServers|env|headers|default_headers|auth)$/.test(word));
    const name = words
      .join("_")
      .replace(/\W+/g, "_")
      .replace(/^(?=\d)/, "_")
      .toUpperCase();
    secrets.set(name, withoutScheme(text));
    // Each provider's key has a setting already.
    if (PROVIDER_BLOCKS.includes(path[0] ?? "") && fold(path[1] ?? "") === "apikey") return undefined;
    return text.replace(withoutScheme(text), () => `\${${name}}`);
  };
  return { ...file, data: replace(file.data, []) as JsonObject };
}
