import { readFileSync } from "node:fs";
import { join } from "node:path";
import { AgentServeError } from "../base/errors.ts";
import type { Env } from "../project/config/config.ts";
import type { RemoteProvider } from "../project/config/providers.ts";
import type { ProviderSettings } from "./provider-settings.ts";
import type { Address } from "./transport.ts";

/** A sample file's placeholder, or a variable that was not set. */
const PLACEHOLDER = /^(<.*>|\$\{.*\})$/;

export interface Key {
  readonly value: string;
  /** The variable or setting that holds it. */
  readonly source: string;
}

/** What one request is sent with. */
export interface Credential {
  /** What to check if it is refused. */
  readonly source: string;
  readonly secrets: readonly (string | undefined)[];
  /** The part of the path that names the account's project. */
  readonly folder?: string;
  /** Gives the request's headers, with its own among them. */
  sign(address: Address, body: string | undefined): Address["headers"] | Promise<Address["headers"]>;
}

/** Asked before each request, as a cloud's credentials expire. */
export type SignIn = () => Promise<Credential>;

/** A key as a bearer token, or in a `header` of its own. A header that the operator set beats it. */
export function bearerCredential({ value, source }: Key, header?: string): Credential {
  const own = header ? { [header]: value } : { authorization: `Bearer ${value}` };
  return { source, secrets: [value], sign: ({ headers }) => ({ ...own, ...headers }) };
}

/** The key that the operator set, if any. */
export function configuredKey(
  provider: string,
  entry: RemoteProvider,
  settings: ProviderSettings,
  env: Env,
): Key | undefined {
  return [
    { source: entry.cloud === "vertex" ? "vertex_ai.access_token" : `${provider}.api_key`, value: settings.api_key },
    ...entry.keyVariables.map((source) => ({ source, value: env[source] })),
  ]
    .map(({ source, value = "" }) => ({ source, value: value.trim() }))
    .find(({ value }) => value !== "" && !PLACEHOLDER.test(value));
}

/** The token that `hf auth login` stored. */
export function hubLogin(env: Env): string | undefined {
  const home = env.HOME ?? env.USERPROFILE;
  const cache = env.XDG_CACHE_HOME ?? (home && join(home, ".cache"));
  const folder = env.HF_HOME ?? (cache && join(cache, "huggingface"));
  const file = env.HF_TOKEN_PATH ?? (folder && join(folder, "token"));
  try {
    return (file && readFileSync(file, "utf8").trim()) || undefined;
  } catch {
    return undefined;
  }
}

export function missingKey(id: string, provider: string, entry: RemoteProvider): AgentServeError {
  const hint = `Set ${entry.keyVariables[0]} in the environment or in .env, or ${provider}.api_key in the config. --force-model runs every card on another model.`;
  return new AgentServeError("missing_key", "There is no API key.", { place: id, hint });
}
