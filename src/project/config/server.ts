import { AgentServeError } from "../../base/errors.ts";
import { isJsonObject } from "../../base/json.ts";
import { CALLER_CHOICES, callerLookalikes, namesCaller } from "../cards/caller-values.ts";
import { type FieldContext, parseFields } from "../files/fields.ts";
import { resolvePath } from "../files/files.ts";
import { type Report, reportThrown, warnOfIdleFields } from "../files/problem.ts";
import type { InProcessServer, RegisteredClient, RemoteServer, ServerConfig } from "./config.ts";
import { commandAddress, type ServerAddress, targetAddress, urlAddress, webUrl } from "./server-address.ts";
import { type ServerFields, serverSchema } from "./server-schema.ts";

/** What the config and the flags say of every server. */
export interface ServerDefaults {
  readonly workspace: string;
  readonly shared: boolean;
  readonly protocolMode: ServerConfig["protocolMode"];
  readonly includeInstructions: boolean;
  readonly reconnectOnDisconnect: boolean;
  readonly autoSampling: boolean;
  readonly resolveModel: (model: string | undefined, report: Report) => string | undefined;
}

export interface ServerContext extends FieldContext {
  readonly defaults: ServerDefaults;
  /** The folder of the file that names the server, where a script is sought before the workspace. */
  readonly folder?: string | undefined;
}

const IDLE_FIELDS = {
  defer_loading: 'Set "tool_search: true" on the card.',
  http_read_timeout_seconds: 'Use "read_timeout_seconds".',
  read_transport_sse_timeout_seconds: 'Use "read_timeout_seconds".',
};

const GUARDS = ["include_tools", "exclude_tools", "enabled_tools", "disabled_tools", "per_user"];

const PLACES = { per_user: 'Put it under "auth".' };

const GUESSES = new Map([
  ["type", 'Did you mean "transport"?'],
  ["timeout", 'Did you mean "read_timeout_seconds"?'],
]);

/** Checks one server's block. `name` may be a function that makes one from the address. */
export function parseServer(
  name: string | ((address: ServerAddress) => string),
  block: unknown,
  context: ServerContext,
): ServerConfig | undefined {
  const given = typeof block === "string" ? { target: block } : block;
  const fields = parseFields(serverSchema, given, {
    ...context,
    guards: GUARDS,
    places: PLACES,
    misplaced: (key) => GUESSES.get(key),
  });
  if (!fields) return undefined;
  const { report, defaults } = context;
  warnOfIdleFields(fields, IDLE_FIELDS, report);
  if (isJsonObject(given) && typeof given.args === "string" && /\s/.test(given.args)) {
    report.warn(["args"], "invalid_field", '"args" is one argument, with its spaces.', "Write several as a list.");
  }
  if (fields.management === "provider") {
    report.warn(["management"], "ignored_field", "agent-serve connects to this server itself, not the provider.");
  }
  try {
    if (typeof name === "string" && fields.name && fields.name !== name) refuse(`"name" must be "${name}", its key.`);
    const cwd = resolvePath(defaults.workspace, fields.cwd ?? ".");
    const address = addressOf(fields, context.folder && !fields.cwd ? [context.folder, cwd] : [cwd], report);
    const base = commonSettings(typeof name === "string" ? name : (fields.name ?? name(address)), fields, context);
    warnOfIdleCaller(fields, report);
    if (address.transport === "stdio" && (fields.auth.per_user || fields.auth.grant === "token_exchange")) {
      refuse("A program cannot be reached as each caller.", 'Give the server\'s "url", or remove "auth".');
    }
    if (address.transport === "stdio") return { ...base, ...address, env: fields.env ?? {}, cwd };
    if (address.transport === "sse" && base.protocolMode === "modern") refuse("SSE has no modern protocol.");
    return { ...base, ...address, ...credentials(fields) };
  } catch (thrown) {
    reportThrown(report, [], "invalid_server", thrown, typeof name === "string" ? `Server "${name}"` : undefined);
    return undefined;
  }
}

export function inProcessServer(name: string, create: () => unknown, context: ServerContext): InProcessServer {
  return { ...commonSettings(name, serverSchema.parse({}), context), transport: "in-process", create };
}

function refuse(reason: string, hint?: string): never {
  throw new AgentServeError("invalid_input", reason, { hint });
}

function addressOf(fields: ServerFields, folders: readonly string[], report: Report): ServerAddress {
  const { target, transport, url, command, args } = fields;
  if (fields.connector_id) refuse("A provider's connectors are not supported.", 'Give the server\'s "url".');
  if (target) {
    const rival = (["transport", "url", "command", "args"] as const).find((field) => fields[field]);
    return rival ? refuse(`"target" and "${rival}" cannot both be set.`) : targetAddress(target, folders);
  }
  if (url && transport !== "stdio") {
    if (command) report.warn(["command"], "ignored_field", '"command" is ignored, as the server has a "url".');
    return urlAddress(url, transport);
  }
  if (command && (transport ?? "stdio") === "stdio") return commandAddress([command, ...(args ?? [])], folders);
  if (transport) refuse(`The ${transport} transport needs "${transport === "stdio" ? "command" : "url"}".`);
  return refuse("It has no address.", 'Give "target", "url" or "command".');
}

function commonSettings(
  name: string,
  fields: ServerFields,
  { defaults, report }: ServerContext,
): Omit<InProcessServer, "transport" | "create"> {
  if (fields.roots.some(({ uri }) => !uri.startsWith("file://"))) refuse("The URI of a root must start with file://.");
  // Gemini CLI lets a name have arguments after it, and ignores them.
  const bare = (tool: string): string => tool.replace(/\(.*/s, "");
  // A tool may be named as the model sees it.
  const spellings = (tool: string): string[] =>
    tool.startsWith(`${name}__`) ? [tool, tool.slice(name.length + 2)] : [tool];
  const samples = fields.sampling !== undefined || defaults.autoSampling;
  return {
    name,
    shared: fields.shared || defaults.shared,
    includeTools: [fields.include_tools, fields.enabled_tools].flatMap((list) => (list ? [list.map(bare)] : [])),
    excludeTools: [...(fields.exclude_tools ?? []), ...(fields.disabled_tools ?? [])].map(bare).flatMap(spellings),
    protocolMode: fields.protocol_mode ?? defaults.protocolMode,
    readTimeoutSeconds: fields.read_timeout_seconds,
    connectTimeoutSeconds: fields.connect_timeout_seconds ?? fields.http_timeout_seconds,
    pingIntervalSeconds: Math.max(fields.ping_interval_seconds, 0),
    maxMissedPings: fields.max_missed_pings,
    includeInstructions: fields.include_instructions ?? defaults.includeInstructions,
    reconnectOnDisconnect: fields.reconnect_on_disconnect ?? defaults.reconnectOnDisconnect,
    roots: fields.roots.map((root) => ({ uri: root.server_uri_alias ?? root.uri, name: root.name })),
    sampling: samples ? { model: defaults.resolveModel(fields.sampling?.model, report) } : undefined,
    elicitation: fields.elicitation.mode,
    implementation: fields.implementation,
  };
}

function credentials({
  headers = {},
  access_token: token,
  auth,
}: ServerFields): Pick<RemoteServer, "headers" | "auth"> {
  const hasHeader = Object.keys(headers).some((header) => header.toLowerCase() === "authorization");
  if (token && hasHeader) {
    refuse('"access_token" and an Authorization header cannot both be set.');
  }
  if (auth.client_id && (token || hasHeader || auth.forward || auth.client_metadata_url || !auth.oauth)) {
    refuse(
      '"auth.client_id" would not be used.',
      "Remove it, or the server's other credential, and leave auth.oauth on.",
    );
  }
  if (auth.per_user && (token || hasHeader || auth.forward || !auth.oauth || auth.grant === "client_credentials")) {
    refuse(
      '"auth.per_user" would not be used.',
      "Remove it, or the server's other credential, and leave auth.oauth on.",
    );
  }
  if (auth.audience && auth.grant !== "token_exchange") refuse('"auth.audience" needs "auth.grant: token_exchange".');
  const metadataUrl = auth.client_metadata_url === undefined ? undefined : webUrl(auth.client_metadata_url);
  if (auth.client_metadata_url && (metadataUrl?.protocol !== "https:" || metadataUrl.pathname === "/")) {
    refuse("The client metadata URL must be an https:// URL with a path.");
  }
  return {
    headers: token ? { ...headers, Authorization: `Bearer ${token.replace(/^bearer\s+/i, "")}` } : headers,
    auth: {
      oauth: auth.oauth,
      redirectPort: auth.redirect_port,
      redirectPath: auth.redirect_path,
      scope: auth.scope?.join(" "),
      persist: auth.persist !== "memory",
      clientMetadataUrl: auth.client_metadata_url,
      client: registeredClient(auth),
      forward: auth.forward,
      ...(auth.per_user && auth.grant === "authorization_code" && { perUser: true }),
      ...(auth.audience && { audience: auth.audience }),
    },
  };
}

/** Sent as written, it would be the same for every caller. */
function warnOfIdleCaller({ headers = {}, url, target, args, env }: ServerFields, report: Report): void {
  const warn = (path: string[], written: string | undefined, hint: string): void => {
    if (written) report.warn(path, "unknown_placeholder", `${written} stays as written.`, hint);
  };
  for (const [field, value] of Object.entries({ url, target, args, env })) {
    warn([field], callerLookalikes(JSON.stringify(value ?? ""))[0], "Only a header can name the caller.");
  }
  for (const [name, value] of Object.entries(headers)) {
    const stray = callerLookalikes(value).find((written) => !namesCaller(written));
    warn(["headers", name], stray, CALLER_CHOICES);
  }
}

function registeredClient({
  client_id: id,
  client_secret: secret,
  grant,
  issuer,
}: ServerFields["auth"]): RegisteredClient | undefined {
  if (grant === "client_credentials" && !(id && secret)) {
    refuse('The client_credentials grant needs "auth.client_id" and "auth.client_secret".');
  }
  if (grant === "token_exchange" && !id) refuse('The token_exchange grant needs "auth.client_id".');
  if (!id && (secret || issuer)) refuse(`"auth.${secret ? "client_secret" : "issuer"}" needs "auth.client_id".`);
  if (issuer) webUrl(issuer);
  return id ? { id, secret, grant, issuer } : undefined;
}
