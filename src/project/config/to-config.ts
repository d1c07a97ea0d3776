import { choiceHint } from "../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { fieldOf, isNear, withoutUnset } from "../files/fields.ts";
import { type Report, warnOfIdleFields } from "../files/problem.ts";
import { fold } from "../files/yaml-document.ts";
import type { Config, Price, Profile } from "./config.ts";
import { ACCEPTED, type ConfigFields, configSchema, toBudget } from "./config-schema.ts";
import { PROVIDER_BLOCKS, PROVIDERS, readModelKey } from "./providers.ts";
import { toSpendLimits } from "./spend-limits.ts";

const SECONDS_IN: Readonly<Record<string, number>> = { m: 60, h: 3600 };

const IDLE_FIELDS = {
  plugins: 'Plugins need Python. Give a card "function_tools" or "tool_hooks" in TypeScript.',
  commands: 'Slash commands need Python. Give a card "function_tools" in TypeScript.',
};

/** Going on without one of these would spend or keep more than was meant. */
const GUARDS = ["budget", "spend_limits", "record"];

const AS_FLAG = "It is a flag, which has no setting.";
const GUESSES = new Map([
  ["model", 'Did you mean "default_model"?'],
  ["servers", 'Put them under "mcp.servers".'],
  ["ollama", 'Did you mean "generic"?'],
  ["gemini", 'Did you mean "google"?'],
  ["huggingface", 'Did you mean "hf"?'],
  ...["host", "port", "transport", "instancescope", "store", "admins"].map((key) => [key, AS_FLAG] as const),
]);

/** The parts of the config that its own fields decide. */
export function toConfig(
  fields: ConfigFields,
  report: Report,
): Omit<Config, "servers" | "modelOverlays" | "web" | "acpAgents"> {
  const { limits, compaction } = fields;
  const { timeout_seconds: timeout, output_byte_limit, missing_cwd_policy: _, ...idle } = fields.shell_execution;
  warnOfUnknownSettings(fields, report);
  warnOfIdleFields(fields, IDLE_FIELDS, report);
  for (const key of Object.keys(idle)) {
    const hint = choiceHint(key, ["timeout_seconds", "output_byte_limit", "missing_cwd_policy"]);
    report.warn(["shell_execution", key], "ignored_field", `"shell_execution.${key}" has no effect here.`, hint);
  }
  if (isJsonObject(fields.otel) && fields.otel.enabled) {
    report.warn(["otel"], "ignored_field", '"otel" has no effect here.', "Set OTEL_EXPORTER_OTLP_ENDPOINT.");
  }
  return {
    providers: providerBlocks(fields),
    llmRetries: fields.llm_retries,
    prices: toPrices(fields.prices, report),
    profiles: Object.fromEntries(Object.entries(fields.profiles).map(([key, profile]) => [key, toProfile(profile)])),
    historyTurns: fields.history_turns,
    compaction: {
      auto: compaction.auto,
      threshold: compaction.threshold,
      keepTurns: compaction.keep_turns,
      prompt: compaction.prompt,
    },
    shell: {
      timeoutSeconds: Number.parseFloat(String(timeout)) * (SECONDS_IN[String(timeout).slice(-1)] ?? 1),
      outputByteLimit: output_byte_limit,
    },
    budget: toBudget(fields.budget),
    spendLimits: toSpendLimits(fields.spend_limits, report),
    notify: fields.notify,
    record: fields.record,
    limits: {
      cardBytes: limits.card_bytes,
      cardDepth: limits.card_depth,
      requestBytes: limits.request_bytes,
      modelCalls: limits.model_calls,
      agentDepth: limits.agent_depth,
      toolResultChars: limits.tool_result_chars,
      maxRuns: limits.max_runs,
      maxQueued: limits.max_queued,
      maxSessions: limits.max_sessions,
    },
  };
}

function toPrices(prices: ConfigFields["prices"], report: Report): Record<string, Price> {
  const entries = Object.entries(prices).map(([model, { input, output, ...cache }]) => {
    const { provider, name } = readModelKey(model.toLowerCase());
    if (!PROVIDERS.has(provider) || !name) {
      const hint =
        name && provider.length > 2 ? choiceHint(provider, [...PROVIDERS.keys()]) : "Write it as in generic.qwen3.";
      report.error(["prices", model], "invalid_field", `"${model}" in "prices" is not a <provider>.<model>.`, hint);
    }
    const rates = { cacheRead: cache.cache_read, cacheWrite: cache.cache_write, cacheWrite1h: cache.cache_write_1h };
    return [`${provider}.${name}`, { input, output, ...rates }] as const;
  });
  return Object.fromEntries(entries);
}

function toProfile(profile: ConfigFields["profiles"][string]): Profile {
  return withoutUnset({
    excludedTools: profile.excluded_tools,
    toolDescriptionOverrides: profile.tool_description_overrides,
    systemPromptSuffix: profile.system_prompt_suffix,
    generalPurposeSubagent: profile.general_purpose_subagent?.enabled,
  });
}

function providerBlocks(fields: ConfigFields): Record<string, JsonObject> {
  const blocks = Object.entries(fields).flatMap(([key, block]) =>
    PROVIDER_BLOCKS.includes(key) && isJsonObject(block) ? [[key, withoutUnset(block)] as const] : [],
  );
  return Object.fromEntries(blocks);
}

function warnOfUnknownSettings(fields: ConfigFields, report: Report): void {
  const known = Object.keys(configSchema.shape);
  const useful = known.filter((key) => !ACCEPTED.includes(key) && !PROVIDER_BLOCKS.includes(key));
  for (const [key, block] of Object.entries(fields).filter(([key]) => !known.includes(key))) {
    const nearest = choiceHint(key, [...useful, ...PROVIDER_BLOCKS]);
    const isProvider = isJsonObject(block) && (fieldOf(block, "api_key") ?? fieldOf(block, "base_url")) !== undefined;
    const hint = isProvider && !nearest.startsWith("Did") ? 'Any OpenAI-compatible provider is "generic".' : nearest;
    const message = `"${key}" is not a known setting`;
    if (GUARDS.some((guard) => isNear(key, guard))) report.error([key], "unknown_field", `${message}.`, hint);
    else report.warn([key], "unknown_field", `${message}, and is ignored.`, GUESSES.get(fold(key)) ?? hint);
  }
}
