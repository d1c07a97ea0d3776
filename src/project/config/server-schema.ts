import * as z from "zod";
import { anything, count, flag, names, seconds, text, textMap } from "../files/fields.ts";

export const protocolMode = z.enum(["auto", "modern", "legacy"]);

export const serverSchema = z.object({
  target: text.describe("A URL, a script, an @scope/package or a command line.").optional(),
  transport: z.enum(["stdio", "http", "sse"]).optional(),
  command: text.describe("A program, or a script such as ./server.py.").optional(),
  args: z.array(z.string()).optional(),
  cwd: text.optional(),
  env: textMap.describe("Variables for the child, which inherits almost none.").optional(),
  url: text.optional(),
  headers: textMap.optional(),
  access_token: text.describe("Sent as a Bearer token.").optional(),
  auth: z
    .object({
      oauth: flag.default(true),
      redirect_port: z.number().int().min(0).max(65535).default(3030),
      redirect_path: text.default("/callback"),
      scope: names.optional(),
      persist: z.enum(["keyring", "memory"]).default("keyring"),
      client_metadata_url: text.optional(),
      client_id: text.describe("A client registered by hand, for a server with no dynamic registration.").optional(),
      client_secret: text.optional(),
      grant: z.enum(["authorization_code", "client_credentials", "token_exchange"]).default("authorization_code"),
      per_user: flag.describe("Each caller signs in to this server for themselves.").optional(),
      audience: text.describe("What a token exchange asks for, in the place of the server's URL.").optional(),
      issuer: text.describe("The only authorization server that is sent the client secret.").optional(),
      forward: z.enum(["huggingface"]).optional(),
    })
    .prefault({}),
  include_tools: names.describe("Globs of the only tools that any card gets.").optional(),
  exclude_tools: names.describe("Globs of the tools that no card gets.").optional(),
  enabled_tools: names.optional(),
  disabled_tools: names.optional(),
  shared: flag.describe("One connection serves every instance.").default(false),
  protocol_mode: protocolMode.optional(),
  read_timeout_seconds: seconds.optional(),
  connect_timeout_seconds: seconds.optional(),
  http_timeout_seconds: seconds.optional(),
  http_read_timeout_seconds: seconds.optional(),
  read_transport_sse_timeout_seconds: seconds.optional(),
  ping_interval_seconds: z.number().default(30),
  max_missed_pings: count.default(3),
  include_instructions: flag.optional(),
  reconnect_on_disconnect: flag.optional(),
  roots: z.array(z.object({ uri: text, name: text.optional(), server_uri_alias: text.optional() })).default([]),
  sampling: z.object({ model: text.optional() }).optional(),
  elicitation: z.object({ mode: z.enum(["forms", "auto-cancel", "none"]).default("forms") }).prefault({}),
  implementation: z.object({ name: text, version: text }).optional(),
  name: text.optional(),
  description: anything,
  load_on_start: anything,
  management: z.enum(["client", "provider"]).optional(),
  connector_id: anything,
  defer_loading: flag.optional(),
});

export type ServerFields = z.output<typeof serverSchema>;
