import * as z from "zod";
import { anyMap, anything, count, flag, names, seconds, text, textMap, withoutUnset } from "../files/fields.ts";
import type { Budget } from "./config.ts";
import { providerSchema } from "./provider-schema.ts";
import { PROVIDER_BLOCKS } from "./providers.ts";
import { protocolMode } from "./server-schema.ts";
import { spendLimitsSchema } from "./spend-limits.ts";

const MEBIBYTE = 1024 * 1024;

/** Settings of fast-agent's terminal, logs and sessions, which change nothing that a caller sees. */
export const ACCEPTED = (
  "logger tui cards git_aware execution_engine mcp_timeline session_history session_history_window environments " +
  "otel plugins commands $schema"
).split(" ");

function refused(advice: string): z.ZodOptional<z.ZodNever> {
  return z.never({ error: `is not supported: ${advice}` }).optional();
}

export const budgetSchema = z
  .strictObject({
    tokens: count,
    tool_calls: z.number().int().min(0),
    model_calls: count,
    seconds,
    usd: z.number().positive(),
  })
  .partial()
  .describe("The most that one run may spend, its children included.");

const rate = z.number().min(0);

const priceSchema = z.strictObject({
  input: rate,
  output: rate,
  cache_read: rate.optional(),
  cache_write: rate.optional(),
  cache_write_1h: rate.optional(),
});

const profileSchema = z.object({
  excluded_tools: names.default([]),
  tool_description_overrides: textMap.default({}),
  system_prompt_suffix: z.string().optional(),
  general_purpose_subagent: z.object({ enabled: flag.optional() }).optional(),
  excluded_middleware: refused('list the tools under "excluded_tools"'),
});

export const historyTurns = z.number().int().min(0).describe("How many earlier turns an agent keeps.").optional();

export const configSchema = z.looseObject({
  ...Object.fromEntries(ACCEPTED.map((key) => [key, anything])),
  ...Object.fromEntries(PROVIDER_BLOCKS.map((key) => [key, providerSchema.optional()])),
  agent_cards: z.array(text).describe("Files, folders or globs to serve when --agent-cards is not given.").optional(),
  default_model: text.describe("The model of cards that name none.").optional(),
  model_references: z.record(z.string(), textMap).describe("Models that cards name as $namespace.key.").default({}),
  acp_agents: z
    .record(
      z.string().regex(/^[\w-]+$/, "must be letters, digits, _ and -"),
      z.strictObject({ command: text, args: z.array(z.string()).default([]), env: textMap.optional() }),
    )
    .describe("Programs that speak the Agent Client Protocol, which cards name as model: acp.<name>.")
    .default({}),
  llm_retries: z.number().int().min(0).default(2),
  prices: z.record(z.string(), priceSchema).describe("US dollars per million tokens, by provider.model.").default({}),
  home: text.describe("The state folder.").optional(),
  mcp: z
    .object({
      servers: anyMap.describe("Upstream MCP servers, by name.").default({}),
      defaults: z
        .object({
          protocol_mode: protocolMode.default("auto"),
          reconnect_on_disconnect: flag.default(true),
          include_instructions: flag.default(true),
        })
        .prefault({}),
      client: z.object({ auto_sampling: flag.optional() }).optional(),
      diagnostics: anything,
      targets: refused('list each server under "mcp.servers"'),
    })
    .prefault({}),
  mcpServers: anyMap.describe("Upstream MCP servers, as Claude writes them.").optional(),
  auto_sampling: flag.optional(),
  profiles: z.record(z.string(), profileSchema).describe("Keyed by provider or provider:model.").default({}),
  history_turns: historyTurns,
  compaction: z
    .object({
      auto: flag.default(true),
      threshold: z.number().positive().max(1).default(0.85),
      keep_turns: z.number().int().min(0).default(2),
      prompt: text.optional(),
    })
    .prefault({}),
  skills: z.looseObject({ directories: z.array(text).optional() }).optional(),
  shell_execution: z
    .looseObject({
      timeout_seconds: z
        .union([seconds, z.string().regex(/^\d+(\.\d+)?[smh]?$/, "must be seconds, or a time such as 2m")], {
          error: "must be seconds, or a time such as 2m",
        })
        .default(90),
      output_byte_limit: count.default(16_000),
      missing_cwd_policy: z.enum(["ask", "create", "warn", "error"]).default("warn"),
    })
    .prefault({}),
  web: z
    .object({
      allow_hosts: names.describe("Private hosts that web_fetch may read all the same.").default([]),
      search: text.describe("The server behind web_search, or its tool as <server>__<tool>.").optional(),
    })
    .prefault({}),
  default_environment: text.optional(),
  budget: budgetSchema.optional(),
  spend_limits: spendLimitsSchema,
  notify: z
    .strictObject({
      url: text.refine(
        (url) => /^https?:\/\/[^\s@/]+(\/\S*)?$/i.test(url) && URL.canParse(url),
        "must be an http:// or https:// URL, with no user name",
      ),
      secret: text
        .refine((secret) => !secret.includes("${"), "names a variable that is not set")
        .describe("Signs each request, with HMAC-SHA256.")
        .optional(),
    })
    .describe("A webhook, for each run that waits or fails.")
    .optional(),
  record: z.enum(["content", "metadata", "off"]).describe("How much of each run is recorded.").optional(),
  limits: z
    .object({
      card_bytes: count.default(MEBIBYTE),
      card_depth: count.max(500).default(64),
      request_bytes: count.default(16 * MEBIBYTE),
      model_calls: count.default(100),
      agent_depth: count.default(5),
      tool_result_chars: count.default(100_000),
      max_runs: count.default(256),
      max_queued: z.number().int().min(0).default(1024),
      max_sessions: count.default(10_000),
    })
    .prefault({}),
  harness_app: z.object({ entrypoint: text.describe("file.ts:export").optional() }).optional(),
  mcp_ui_mode: refused("remove it"),
  mcp_ui_output_dir: refused("remove it"),
});

export type ConfigFields = z.output<typeof configSchema>;

export function toBudget({ tokens, tool_calls, model_calls, ...rest }: z.output<typeof budgetSchema> = {}): Budget {
  return withoutUnset({ tokens, toolCalls: tool_calls, modelCalls: model_calls, ...rest });
}
