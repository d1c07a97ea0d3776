import { AgentServeError } from "../base/errors.ts";
import { once } from "../base/once.ts";
import type { RemoteProvider } from "../project/config/providers.ts";
import {
  bearerCredential,
  type Credential,
  configuredKey,
  hubLogin,
  type Key,
  missingKey,
  type SignIn,
} from "./credentials.ts";
import type { Caller } from "./model.ts";
import { baseUrl } from "./provider-settings.ts";
import type { ModelsOptions, Target } from "./target.ts";
import type { Address } from "./transport.ts";

/** Where a model's requests go, and what proves who sends them. */
export interface Endpoint {
  readonly base: string;
  /** Throws if there is nothing to sign in with. It asks no server. */
  signIn(caller?: Caller): Promise<SignIn>;
  address(credential: Credential, path: string, body?: string): Promise<Address>;
}

/** APIs that take their key in a header of their own, and not as a bearer token. */
const KEY_HEADERS = new Map([
  ["anthropic", "x-api-key"],
  ["google", "x-goog-api-key"],
]);

export function openEndpoint(
  target: Target,
  entry: RemoteProvider,
  wireHeaders: Readonly<Record<string, string>> | undefined,
  options: ModelsOptions,
): Endpoint {
  const { id, provider, settings } = target;
  const { env } = options;
  const base = baseUrl(provider, entry, settings, env);
  const account = Object.entries(entry.headerVariables ?? {}).map(([name, variable]) => [name, env[variable]?.trim()]);
  const all = [
    ["content-type", "application/json"],
    ["user-agent", "agent-serve"],
    ...account.filter(([, value]) => value),
    ...Object.entries({ ...wireHeaders, ...settings.default_headers }),
  ];
  const headers = Object.fromEntries(all.map(([name = "", value = ""]) => [name.toLowerCase(), value]));

  function withKey(key: Key): SignIn {
    if (/[^ -~]/.test(key.value))
      throw new AgentServeError("missing_key", `${key.source} holds a character that no key has.`);
    const header = entry.cloud === "azure" ? "api-key" : KEY_HEADERS.get(entry.api);
    const credential = bearerCredential(key, header);
    return async () => (key.value === entry.defaultKey ? { ...credential, secrets: [] } : credential);
  }

  const ownSignIn = once(async (): Promise<SignIn> => {
    const key = configuredKey(provider, entry, settings, env);
    if (entry.cloud === "vertex") return (await import("./clouds/vertex.ts")).vertexSignIn(target, options, key);
    if (entry.cloud === "azure" && settings.use_default_azure_credential)
      return (await import("./clouds/azure.ts")).azureSignIn(options);
    if (key) return withKey(key);
    if (entry.cloud === "aws") return (await import("./clouds/aws.ts")).awsSignIn(target, options);
    const value = provider === "hf" ? hubLogin(env) : entry.defaultKey;
    if (!value) throw missingKey(id, provider, entry);
    return withKey({ value, source: entry.keyVariables[0] });
  });

  // A model has few paths, and building a URL costs as much as building a short request.
  const urls = new Map<string, URL>();
  return {
    base,
    async signIn(caller) {
      const lent = provider === "hf" && caller?.huggingFaceToken;
      return lent ? withKey({ value: lent, source: "the caller's Hugging Face token" }) : ownSignIn();
    },
    async address({ folder = "", sign }, path, body) {
      const isAzure = entry.cloud === "azure";
      const whole = isAzure || path.startsWith("/v1/") ? path : folder + path;
      const url = urls.get(whole) ?? (isAzure ? azureUrl(base, whole, target) : urlOf(base, whole));
      urls.set(whole, url);
      return { url, headers: await sign({ url, headers }, body) };
    },
  };
}

function urlOf(base: string, path: string): URL {
  const url = new URL(base);
  const [pathname = "", query] = path.split("?");
  // A base URL is written both with and without the version that starts some paths.
  const version = /^\/v1\w*/.exec(pathname)?.[0];
  const folder = url.pathname.replace(/\/+$/, "");
  url.pathname = (version && folder.endsWith(version) ? folder.slice(0, -version.length) : folder) + pathname;
  for (const [name, value] of new URLSearchParams(query)) url.searchParams.set(name, value);
  return url;
}

/** The dated versions have the Responses API from this one on. */
const FIRST_WITH_RESPONSES = "2025-03-01";

/** With a dated `api_version`, the deployment is part of the path. The v1 API takes it as the model. */
function azureUrl(base: string, path: string, { name, settings: { api_version: version = "" } }: Target): URL {
  const resource = base.replace(/\/openai(\/v1)?$/, "");
  if (!/^\d/.test(version) || (path === "/responses" && version < FIRST_WITH_RESPONSES)) {
    return urlOf(resource, `/openai/v1${path}${version === "preview" ? "?api-version=preview" : ""}`);
  }
  const deployment = path === "/models" || path === "/responses" ? "" : `/deployments/${encodeURIComponent(name)}`;
  return urlOf(resource, `/openai${deployment}${path}?api-version=${encodeURIComponent(version)}`);
}
