import type { JsonObject } from "../../base/json.ts";
import type { SpendLimit } from "../../base/spend-limit.ts";
import type { Rule } from "../cards/rules.ts";

export type Env = Readonly<Record<string, string | undefined>>;

export interface Budget {
  readonly tokens?: number;
  readonly toolCalls?: number;
  readonly modelCalls?: number;
  readonly seconds?: number;
  readonly usd?: number;
}

export interface Notify {
  readonly url: string;
  readonly secret?: string | undefined;
}

/** `file.ts:name` with its path made absolute. */
export interface ModuleRef {
  readonly path: string;
  readonly exportName: string;
}

interface ServerBase {
  readonly name: string;
  /** One connection serves every instance. `--share-servers` is already applied. */
  readonly shared: boolean;
  /** Globs. A card can get only the tools that match one of each of these lists, and none of `excludeTools`. */
  readonly includeTools?: readonly (readonly string[])[];
  readonly excludeTools?: readonly string[];
  /** As `PlainCard.toolRules`, from the other product's file that defines it. */
  readonly toolRules?: readonly (readonly Rule[])[];
  readonly protocolMode: "auto" | "modern" | "legacy";
  /** Seconds that one request may go without an answer or progress. */
  readonly readTimeoutSeconds?: number;
  readonly connectTimeoutSeconds?: number;
  readonly pingIntervalSeconds: number;
  readonly maxMissedPings: number;
  readonly includeInstructions: boolean;
  readonly reconnectOnDisconnect: boolean;
  readonly roots: readonly { readonly uri: string; readonly name?: string }[];
  /** Unset: the upstream may not sample. With no model, the calling agent's is used. */
  readonly sampling?: { readonly model?: string };
  readonly elicitation: "forms" | "auto-cancel" | "none";
  readonly implementation?: { readonly name: string; readonly version: string };
}

export interface StdioServer extends ServerBase {
  readonly transport: "stdio";
  /** A program, or the path of a script. */
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly cwd?: string;
}

/** An OAuth client that the operator registered by hand. */
export interface RegisteredClient {
  readonly id: string;
  readonly secret?: string;
  readonly grant: "authorization_code" | "client_credentials" | "token_exchange";
  /** The only authorization server that is sent the secret. */
  readonly issuer?: string;
}

export interface RemoteServer extends ServerBase {
  readonly transport: "http" | "sse";
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly auth: {
    readonly oauth: boolean;
    readonly redirectPort: number;
    readonly redirectPath: string;
    readonly scope?: string;
    readonly persist: boolean;
    readonly clientMetadataUrl?: string;
    readonly client?: RegisteredClient;
    readonly forward?: "huggingface";
    /** Each principal signs in for themselves. */
    readonly perUser?: boolean | undefined;
    /** For a token exchange, in the place of the server's URL. */
    readonly audience?: string | undefined;
  };
}

/** An MCP server of the user's own program. `create` gives a server object for each connection. */
export interface InProcessServer extends ServerBase {
  readonly transport: "in-process";
  readonly create: () => unknown;
}

export type ServerConfig = StdioServer | RemoteServer | InProcessServer;

/** The server behind `web_search`, and its tool if the config names one. */
export interface SearchUpstream {
  readonly server: ServerConfig;
  readonly tool?: string | undefined;
}

export interface Profile {
  readonly excludedTools: readonly string[];
  readonly toolDescriptionOverrides: Readonly<Record<string, string>>;
  readonly systemPromptSuffix?: string;
  readonly generalPurposeSubagent?: boolean;
}

/** The `limits:` block. A refusal names the key, in snake case. */
export interface Limits {
  readonly cardBytes: number;
  readonly cardDepth: number;
  readonly requestBytes: number;
  readonly modelCalls: number;
  readonly agentDepth: number;
  readonly toolResultChars: number;
  readonly maxRuns: number;
  readonly maxQueued: number;
  readonly maxSessions: number;
}

/** A named model of `<home>/model-overlays/`. It beats an alias, and its settings beat its provider's block. */
export interface ModelOverlay {
  /** A model string that names its provider. */
  readonly model: string;
  readonly baseUrl?: string;
  /** Empty: the endpoint takes no key. Unset: the provider's usual key. */
  readonly apiKey?: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly contextWindow?: number;
}

/** How a program that speaks the Agent Client Protocol is started. */
export interface EngineCommand {
  readonly command: string;
  readonly args: readonly string[];
  readonly env?: Readonly<Record<string, string>> | undefined;
}

/** US dollars for a million tokens. */
export interface Price {
  readonly input: number;
  readonly output: number;
  readonly cacheRead?: number;
  readonly cacheWrite?: number;
  readonly cacheWrite1h?: number;
}

/** The config file, its secrets file and the environment, merged and checked. */
export interface Config {
  readonly servers: Readonly<Record<string, ServerConfig>>;
  /** The block of each provider that has one, with keys in snake case. */
  readonly providers: Readonly<Record<string, JsonObject>>;
  readonly modelOverlays: Readonly<Record<string, ModelOverlay>>;
  readonly acpAgents: Readonly<Record<string, EngineCommand>>;
  readonly llmRetries: number;
  /** By `provider.name`, in lower case. */
  readonly prices: Readonly<Record<string, Price>>;
  readonly profiles: Readonly<Record<string, Profile>>;
  readonly historyTurns: number | undefined;
  readonly compaction: {
    readonly auto: boolean;
    readonly threshold: number;
    readonly keepTurns: number;
    readonly prompt?: string;
  };
  readonly shell: { readonly timeoutSeconds: number; readonly outputByteLimit: number };
  /** Each of `allowHosts` is a host or `*.domain` as a URL spells it, with or without a port. */
  readonly web: {
    /** `--allow-web`. */
    readonly isAllowed: boolean;
    readonly allowHosts: readonly string[];
    readonly search?: SearchUpstream | undefined;
  };
  readonly budget: Budget;
  readonly spendLimits: {
    readonly principals: Readonly<Record<string, readonly SpendLimit[]>>;
    readonly agents: Readonly<Record<string, readonly SpendLimit[]>>;
    readonly server: readonly SpendLimit[];
  };
  readonly notify?: Notify | undefined;
  readonly limits: Limits;
  /** How much of a run is recorded. Unset: as the flag or the scope says. */
  readonly record?: "content" | "metadata" | "off";
  readonly harnessApp?: ModuleRef;
}
