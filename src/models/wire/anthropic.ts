import type { JsonObject, JsonSchema } from "../../base/json.ts";
import { exactArguments } from "../../messages/call-arguments.ts";
import type { Message } from "../../messages/messages.ts";
import type { RemoteProvider } from "../../project/config/providers.ts";
import { budgetOf, effortOf } from "../model-options.ts";
import { type Accepts, isMedia, NO_MEDIA, partsOf } from "../parts.ts";
import type { Target } from "../target.ts";
import { mapSubschemas } from "../tool-schemas.ts";
import { joinTurns, type RoleGroup } from "../turns.ts";
import { anthropicReader } from "./anthropic-reader.ts";
import { EMPTY, IMAGE_OR_PDF, legalCallId, nonEmpty, type Prompt, reading, verbatim, type Wire } from "./wire.ts";

/** Models up to 4.5 think within a budget of tokens. Later ones adapt, and take an effort. */
const BUDGETED = /claude-(3|\w+-4(-[015])?(-\d{8})?($|@|-v\d))/;
const MAX_TOKENS = 32_000;

/** Anthropic's Messages API. */
export const anthropic: Wire = {
  path: () => "/v1/messages",
  modelsPath: "/v1/models",
  headers: ({ name, options }) => ({
    "anthropic-version": "2023-06-01",
    ...((options.context ?? 0) > 200_000 && BUDGETED.test(name) && { "anthropic-beta": "context-1m-2025-08-07" }),
  }),
  accepts: (mimeType) => IMAGE_OR_PDF.test(mimeType),
  fieldNames: /^[\w.-]{1,64}$/,
  schemaWithTools: () => true,
  omission: omittedThinking,
  ask: reading(anthropicReader),
  body(prompt: Prompt, target: Target, entry: RemoteProvider): JsonObject {
    const { name, options, settings } = target;
    const mode = settings.cache_mode ?? "auto";
    const marker = { type: "ephemeral", ttl: settings.cache_ttl };
    const cachedTo = (blocks: readonly JsonObject[], wanted: boolean): JsonObject[] =>
      blocks.map((block, index) =>
        wanted && index === blocks.length - 1 ? { ...block, cache_control: marker } : block,
      );

    const system = prompt.system.trim() ? [{ type: "text", text: prompt.system }] : [];
    const tools = [
      ...(options.webSearch ? [{ type: "web_search_20250305", name: "web_search" }] : []),
      ...(options.webFetch ? [{ type: "web_fetch_20250910", name: "web_fetch" }] : []),
      ...prompt.tools.map(({ name, description, inputSchema }) => ({ name, description, input_schema: inputSchema })),
    ];
    const turns = joinTurns(prompt.messages.map((message) => turnOf(message, prompt.accepts, target, entry)));
    // The end of the previous request is marked too, as a cache entry is sought only 20 blocks back.
    const isMarked = (role: string, index: number): boolean =>
      mode === "auto" && role === "user" && index >= turns.length - 3;
    const { thinking, effort } = thinkingOf(target);
    // A model that thinks cannot be forced to call a tool.
    const isForced = prompt.toolChoice === "required" && (thinking?.type ?? "disabled") === "disabled";
    const isSerial = options.parallelToolCalls === false;
    const schema = prompt.enforced && enforceable(prompt.enforced);
    return {
      model: name,
      max_tokens: outputLimitOf(target),
      system: nonEmpty(cachedTo(system, mode !== "off")),
      messages: turns.map(({ role, content }, index) => ({ role, content: cachedTo(content, isMarked(role, index)) })),
      tools: nonEmpty(cachedTo(tools, mode !== "off" && system.length === 0)),
      tool_choice:
        tools.length > 0 && (isForced || isSerial)
          ? { type: isForced ? "any" : "auto", disable_parallel_tool_use: isSerial || undefined }
          : undefined,
      thinking,
      output_config: (effort || schema) && { effort, format: schema && { type: "json_schema", schema } },
      temperature: options.temperature,
      top_p: options.topP,
      top_k: options.topK,
      stop_sequences: nonEmpty(options.stopSequences),
      stream: true,
      ...options.metadata,
    };
  },
};

export function outputLimitOf(target: Target): number {
  const { budget = 0 } = thinkingOf(target);
  return (
    target.options.maxTokens ?? (target.name.includes("claude-3") ? 4096 + budget : Math.max(MAX_TOKENS, budget + 4096))
  );
}

export function thinkingOf({ name, options }: Target): {
  thinking?: JsonObject;
  effort?: string | undefined;
  budget?: number;
} {
  const { reasoning, maxTokens = Number.POSITIVE_INFINITY } = options;
  if (reasoning === undefined) return {};
  if (reasoning === false) return { thinking: { type: "disabled" } };
  if (!BUDGETED.test(name)) {
    // Unless asked, these models send their thinking with no text.
    const thinking = { type: "adaptive", display: "summarized" };
    return { thinking, effort: effortOf(reasoning)?.replace("minimal", "low") };
  }
  const budget = Math.min(Math.max(budgetOf(reasoning), 1024), maxTokens - 1);
  return budget < 1024 ? {} : { thinking: { type: "enabled", budget_tokens: budget }, budget };
}

export function omittedThinking(target: Target): string | undefined {
  if (!target.options.reasoning || thinkingOf(target).thinking) return undefined;
  return "reasoning has no effect here, as thinking needs a max_tokens above 1024.";
}

function turnOf(message: Message, accepts: Accepts, target: Target, entry: RemoteProvider): RoleGroup<JsonObject> {
  const content = partsOf(message.content, message.role === "assistant" ? NO_MEDIA : accepts).flatMap(
    (part): JsonObject[] => {
      if (!isMedia(part)) return part.trim() ? [{ type: "text", text: part }] : [];
      const source = { type: "base64", media_type: part.mimeType, data: part.data };
      return [{ type: part.mimeType.startsWith("image/") ? "image" : "document", source }];
    },
  );
  const orNothing = nonEmpty(content) ?? [{ type: "text", text: EMPTY }];
  switch (message.role) {
    case "user":
      return { role: "user", content: orNothing };
    case "tool": {
      const result = { type: "tool_result", tool_use_id: legalCallId(message.callId, entry), content: orNothing };
      return { role: "user", content: [{ ...result, is_error: message.isError }] };
    }
    case "assistant": {
      const uses = (message.toolCalls ?? []).map((call) => ({
        type: "tool_use",
        id: legalCallId(call.id, entry),
        name: call.name,
        input: exactArguments(call),
      }));
      return { role: "assistant", content: verbatim<JsonObject>(message, target) ?? [...content, ...uses] };
    }
  }
}

const ENFORCED = new Set([
  "type",
  "properties",
  "required",
  "items",
  "enum",
  "const",
  "anyOf",
  "$ref",
  "$defs",
  "definitions",
  "description",
]);

/** Anthropic refuses more than 24, and can time out on compiling half as many. */
const MOST_OPTIONAL_FIELDS = 10;

/**
 * The part of a schema that Anthropic enforces; the agent checks the rest. Objects must be closed, so a schema with
 * an open one or an untyped value is left to the instruction.
 */
export function enforceable(root: JsonSchema): JsonSchema | undefined {
  let possible = true;
  let optional = 0;
  const narrow = (schema: JsonSchema): JsonSchema => {
    const isObject = [schema.type].flat().includes("object");
    const typed = ["type", "enum", "const", "anyOf", "$ref"].some((key) => key in schema);
    if (!typed || (isObject && (!schema.properties || schema.additionalProperties || schema.patternProperties)))
      possible = false;
    optional += Object.keys(schema.properties ?? {}).filter((name) => ![schema.required].flat().includes(name)).length;
    const kept = mapSubschemas(Object.fromEntries(Object.entries(schema).filter(([key]) => ENFORCED.has(key))), narrow);
    return isObject ? { ...kept, additionalProperties: false } : kept;
  };
  const narrowed = narrow(root);
  return possible && optional <= MOST_OPTIONAL_FIELDS ? narrowed : undefined;
}
