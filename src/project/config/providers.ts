/** The formats spoken over HTTP. Each has a file in `models/wire/`. */
export type Api = "chat" | "responses" | "anthropic" | "google" | "bedrock";

export interface RemoteProvider {
  readonly api: Api;
  readonly baseUrl?: string;
  readonly baseUrlVariable?: string;
  /** The first is the one that messages name. */
  readonly keyVariables: readonly [string, ...string[]];
  /** What is sent when no key is set, for servers that need none. */
  readonly defaultKey?: string;
  readonly defaultModel?: string;
  /** Its name in `@pydantic/genai-prices`. */
  readonly priceList?: string;
  /** Its name in OpenTelemetry's conventions, where that is not ours. */
  readonly spanName?: string;
  /** Another config block, which fills in what this provider's own leaves out. */
  readonly inherits?: string;
  /** The cloud whose own credentials it takes. */
  readonly cloud?: "aws" | "azure" | "vertex";
  /** The config block that it reads, where it has none of its own. */
  readonly block?: string;
  /** Headers, each with the variable that holds its value. */
  readonly headerVariables?: Readonly<Record<string, string>>;
  /** The variable that holds more headers, one `Name: value` on each line. */
  readonly customHeadersVariable?: string;
  /** One of OpenAI's own services, whose Chat Completions run through LangChain's chat model. */
  readonly openai?: true;
  /** Elsewhere, a response format keeps the model from calling tools. */
  readonly schemaWithTools?: true;
  /** It reads PDFs, which not every server of Chat Completions or Responses does. */
  readonly readsPdf?: true;
  /** Call ids that another provider minted are rewritten unless they match. */
  readonly callIds?: RegExp;
  /** How `reasoning=on|off` is spelt, where it is not an effort. */
  readonly reasoningSwitch?: "thinking" | "enable_thinking" | "template" | "template_and_effort" | "openrouter";
}

export type Provider =
  | RemoteProvider
  | { readonly api: "test" | "local" | "sampling"; readonly defaultModel: string }
  | { readonly api: "langchain" | "acp"; readonly defaultModel?: undefined }
  | { readonly api: "unsupported"; readonly instead: string };

const OPENAI = {
  baseUrl: "https://api.openai.com/v1",
  baseUrlVariable: "OPENAI_BASE_URL",
  keyVariables: ["OPENAI_API_KEY"],
  headerVariables: { "openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID" },
  customHeadersVariable: "OPENAI_CUSTOM_HEADERS",
  priceList: "openai",
  readsPdf: true,
  openai: true,
  schemaWithTools: true,
  callIds: /^.{1,40}$/,
} as const;

function compatible(api: Api, prefix: string, baseUrl: string, more: Partial<RemoteProvider> = {}): RemoteProvider {
  return { api, baseUrl, baseUrlVariable: `${prefix}_BASE_URL`, keyVariables: [`${prefix}_API_KEY`], ...more };
}

const VERTEX = {
  cloud: "vertex",
  keyVariables: ["GOOGLE_OAUTH_ACCESS_TOKEN"],
  priceList: "google",
  spanName: "gcp.vertex_ai",
  schemaWithTools: true,
} as const;

const ANTHROPIC_CALL_IDS = /^[\w-]+$/;

/** With no model named, the first one here that has a key and a default model is used. */
export const PROVIDERS: ReadonlyMap<string, Provider> = new Map(
  Object.entries<Provider>({
    anthropic: compatible("anthropic", "ANTHROPIC", "https://api.anthropic.com", {
      priceList: "anthropic",
      defaultModel: "claude-sonnet-5",
      schemaWithTools: true,
      callIds: ANTHROPIC_CALL_IDS,
      customHeadersVariable: "ANTHROPIC_CUSTOM_HEADERS",
    }),
    openai: { ...OPENAI, api: "chat", defaultModel: "gpt-5.4-mini" },
    responses: { ...OPENAI, api: "responses", spanName: "openai", defaultModel: "gpt-5.4", inherits: "openai" },
    google: compatible("google", "GOOGLE", "https://generativelanguage.googleapis.com", {
      priceList: "google",
      spanName: "gcp.gemini",
      keyVariables: ["GOOGLE_API_KEY", "GEMINI_API_KEY"],
      defaultModel: "gemini-3.5-flash",
      schemaWithTools: true,
    }),
    googleoai: compatible("chat", "GOOGLEOAI", "https://generativelanguage.googleapis.com/v1beta/openai", {
      priceList: "google",
      spanName: "gcp.gemini",
      defaultModel: "gemini-3.5-flash",
      inherits: "google",
    }),
    azure: {
      api: "chat",
      baseUrlVariable: "AZURE_OPENAI_ENDPOINT",
      keyVariables: ["AZURE_API_KEY", "AZURE_OPENAI_API_KEY"],
      cloud: "azure",
      priceList: "azure",
      readsPdf: true,
      spanName: "azure.ai.openai",
      openai: true,
      schemaWithTools: true,
      callIds: OPENAI.callIds,
    },
    xai: compatible("responses", "XAI", "https://api.x.ai/v1", {
      priceList: "x-ai",
      spanName: "x_ai",
      defaultModel: "grok-4.6",
      schemaWithTools: true,
    }),
    deepseek: compatible("responses", "DEEPSEEK", "https://api.deepseek.com", {
      priceList: "deepseek",
      defaultModel: "deepseek-v4-flash",
    }),
    metaai: compatible("responses", "META_AI", "https://api.meta.ai/v1", {
      priceList: "meta",
      defaultModel: "muse-spark-1.3",
    }),
    groq: compatible("chat", "GROQ", "https://api.groq.com/openai/v1", {
      priceList: "groq",
      defaultModel: "openai/gpt-oss-120b",
    }),
    mistral: compatible("chat", "MISTRAL", "https://api.mistral.ai/v1", {
      priceList: "mistral",
      spanName: "mistral_ai",
      defaultModel: "mistral-medium-latest",
      callIds: /^[a-zA-Z0-9]{9}$/,
    }),
    moonshot: compatible("chat", "MOONSHOT", "https://api.moonshot.ai/v1", {
      priceList: "moonshotai",
      defaultModel: "kimi-k3",
      reasoningSwitch: "thinking",
    }),
    zai: compatible("chat", "ZAI", "https://api.z.ai/api/paas/v4", {
      priceList: "zai",
      defaultModel: "glm-5.2",
      reasoningSwitch: "thinking",
    }),
    aliyun: compatible("chat", "ALIYUN", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", {
      defaultModel: "qwen-plus",
      reasoningSwitch: "enable_thinking",
    }),
    openrouter: compatible("chat", "OPENROUTER", "https://openrouter.ai/api/v1", {
      priceList: "openrouter",
      readsPdf: true,
      defaultModel: "openrouter/auto",
      reasoningSwitch: "openrouter",
    }),
    hf: compatible("chat", "HF", "https://router.huggingface.co/v1", {
      priceList: "huggingface",
      keyVariables: ["HF_TOKEN"],
      defaultModel: "openai/gpt-oss-120b",
      reasoningSwitch: "template",
    }),
    generic: compatible("chat", "GENERIC", "http://localhost:11434/v1", {
      defaultKey: "ollama",
      defaultModel: "llama3.2:latest",
      reasoningSwitch: "template_and_effort",
    }),
    openresponses: compatible("responses", "OPENRESPONSES", "http://localhost:8080/v1", { defaultKey: "none" }),
    tensorzero: compatible("chat", "TENSORZERO", "http://localhost:3000", { defaultKey: "none" }),
    local: { api: "local", defaultModel: "unsloth/Qwen3.5-4B-GGUF:Q4_K_M" },
    sampling: { api: "sampling", defaultModel: "client" },
    test: { api: "test", defaultModel: "passthrough" },
    langchain: { api: "langchain" },
    acp: { api: "acp" },
    bedrock: {
      api: "bedrock",
      cloud: "aws",
      baseUrlVariable: "BEDROCK_BASE_URL",
      keyVariables: ["AWS_BEARER_TOKEN_BEDROCK"],
      priceList: "aws",
      spanName: "aws.bedrock",
      schemaWithTools: true,
      callIds: /^[\w-]{1,64}$/,
    },
    vertex: {
      ...VERTEX,
      api: "google",
      block: "google",
      baseUrlVariable: "GOOGLE_VERTEX_BASE_URL",
      defaultModel: "gemini-3.5-flash",
    },
    "anthropic-vertex": {
      ...VERTEX,
      api: "anthropic",
      block: "anthropic",
      baseUrlVariable: "ANTHROPIC_VERTEX_BASE_URL",
      defaultModel: "claude-sonnet-5",
      callIds: ANTHROPIC_CALL_IDS,
    },
    codexresponses: { api: "unsupported", instead: "Set OPENAI_API_KEY and use responses.<model>." },
  }),
);

/** The providers that have a block in the config. */
export const PROVIDER_BLOCKS: readonly string[] = [...PROVIDERS]
  .filter(([, entry]) => (isRemote(entry) ? !entry.block : entry.api === "local" || entry.api === "unsupported"))
  .map(([provider]) => provider);

/** The variables that hold a provider's key or address. */
export const PROVIDER_VARIABLES: ReadonlySet<string> = new Set(
  [...PROVIDERS.values()]
    .filter(isRemote)
    .flatMap((entry) => entry.keyVariables.concat(entry.baseUrlVariable ?? [], entry.customHeadersVariable ?? []))
    .concat("OLLAMA_HOST"),
);

/** What LangChain and fast-agent call these providers. */
export const PROVIDER_SYNONYMS: ReadonlyMap<string, string> = new Map(
  Object.entries({
    amazon_bedrock: "bedrock",
    azure_openai: "azure",
    bedrock_converse: "bedrock",
    "fast-agent": "test",
    "google-genai": "google",
    google_genai: "google",
    "google-vertexai": "vertex",
    google_vertexai: "vertex",
    huggingface: "hf",
    mistralai: "mistral",
    ollama: "generic",
  }),
);

export function isRemote(provider: Provider): provider is RemoteProvider {
  return "keyVariables" in provider;
}

/** Reads a key of `profiles` or `prices` as a model string is read: `OpenAI`, `ollama:qwen3` or `generic.qwen3`. */
export function readModelKey(key: string): { provider: string; name: string } {
  const [written = ""] = key.split(/[:./]/);
  const provider = written.trim().toLowerCase();
  return { provider: PROVIDER_SYNONYMS.get(provider) ?? provider, name: key.slice(written.length + 1).trim() };
}

/** The models of the provider `test`, which need no prefix. */
export const TEST_MODEL_NAMES: RegExp = /^(passthrough|playback|slow|silent)$/;

export function spanNameOf(provider: string): string {
  const entry = PROVIDERS.get(provider);
  return (entry && isRemote(entry) && entry.spanName) || provider;
}
