import { AgentServeError, choiceHint } from "../base/errors.ts";
import { parseJson } from "../base/json.ts";
import { isRemote, PROVIDERS, type RemoteProvider } from "../project/config/providers.ts";
import { configuredKey } from "./credentials.ts";
import { INSTALL_HINT, localIsInstalled } from "./local/installed.ts";
import { baseUrl, providerSettings } from "./provider-settings.ts";
import type { ModelsOptions } from "./target.ts";
import type { Transport } from "./transport.ts";

interface Chosen {
  readonly model: string;
  readonly reason: string;
}

type Source = (options: ModelsOptions, transport: () => Promise<Transport>) => Promise<Chosen | undefined>;

const SOURCES = new Map<string, Source>([
  ["keys", withKey],
  ["ollama", runningServer],
  [
    "local",
    async () => (localIsInstalled() ? { model: "local", reason: "no key is set and no Ollama answers" } : undefined),
  ],
]);

const VARIABLE = "AGENT_SERVE_AUTO_MODEL";
const PROBE_SECONDS = 2;

/** The model for a card that names none. */
export async function chooseModel(options: ModelsOptions, transport: () => Promise<Transport>): Promise<Chosen> {
  const listed = options.env[VARIABLE]?.toLowerCase().match(/[^\s,]+/g) ?? [...SOURCES.keys()];
  for (const name of listed.filter((name) => name !== "off")) {
    const source = SOURCES.get(name);
    if (!source) {
      const hint = choiceHint(name, [...SOURCES.keys(), "off"]);
      throw new AgentServeError("no_model", `"${name}" is not a source of models.`, { place: VARIABLE, hint });
    }
    const chosen = await source(options, transport);
    if (chosen) return chosen;
  }
  const offer = (await import("./engine-backend.ts")).engineOffer(options.env);
  throw new AgentServeError("no_model", "No model is set.", {
    hint: `Set ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY, start Ollama, or name one with --model (passthrough needs no key). ${offer ? `${offer} ` : ""}${INSTALL_HINT}`,
  });
}

export async function withKey({ config, env }: ModelsOptions): Promise<Chosen | undefined> {
  for (const [provider, entry] of PROVIDERS) {
    if (!isRemote(entry) || entry.defaultKey || entry.block) continue;
    const settings = providerSettings(provider, config);
    const cloud = settings.vertex_ai?.enabled
      ? "vertex_ai.enabled"
      : settings.use_default_azure_credential && "use_default_azure_credential";
    const source = cloud ? `${provider}.${cloud}` : configuredKey(provider, entry, settings, env)?.source;
    const name = settings.default_model ?? settings.azure_deployment ?? entry.defaultModel;
    if (source && name) return { model: `${provider}.${name}`, reason: `${source} is set` };
  }
  return undefined;
}

async function runningServer(
  { config, env }: ModelsOptions,
  transport: () => Promise<Transport>,
): Promise<Chosen | undefined> {
  const entry = PROVIDERS.get("generic") as RemoteProvider;
  const settings = providerSettings("generic", config);
  const url = new URL(`${baseUrl("generic", entry, settings, env)}/models`);
  const key = configuredKey("generic", entry, settings, env)?.value ?? entry.defaultKey;
  const headers = { authorization: `Bearer ${key}`, ...settings.default_headers };
  const outcome = await (await transport())
    .send({ url, headers, silenceSeconds: PROBE_SECONDS })
    .catch(() => undefined);
  const { data } = Object(outcome?.status === 200 && parseJson(outcome.text ?? ""));
  if (!Array.isArray(data)) return undefined;
  const names: unknown[] = data.map((model) => model?.id);
  const name =
    settings.default_model ?? names.find((id) => typeof id === "string" && !/embed|rerank|bge-|minilm/i.test(id));
  return name ? { model: `generic.${name}`, reason: `a model server answers at ${url.origin}` } : undefined;
}
