import type { JsonObject } from "../../base/json.ts";
import { exactArguments } from "../../messages/call-arguments.ts";
import type { Message } from "../../messages/messages.ts";
import type { RemoteProvider } from "../../project/config/providers.ts";
import { effortOf } from "../model-options.ts";
import { type Accepts, isMedia, markedText, NO_MEDIA, type Part, partsOf, withMediaAfterResults } from "../parts.ts";
import type { Target } from "../target.ts";
import { joinTurns, type RoleGroup } from "../turns.ts";
import { enforceable, omittedThinking, outputLimitOf, thinkingOf } from "./anthropic.ts";
import { bedrockReader, FRAMES } from "./bedrock-reader.ts";
import { EMPTY, IMAGE_OR_PDF, legalCallId, nonEmpty, type Prompt, reading, verbatim, type Wire } from "./wire.ts";

const CLAUDE = /claude-/;
/** Others refuse a request that has a cache point. */
const CACHES = /claude-(?!3|v2|instant)/;

/** Amazon Bedrock's Converse API, which is the same for every maker's models. */
export const bedrock: Wire = {
  path: ({ name }) => `/model/${encodeURIComponent(name)}/converse-stream`,
  modelsPath: undefined,
  accepts: (mimeType) => IMAGE_OR_PDF.test(mimeType),
  fieldNames: /^[\w.-]{1,64}$/,
  schemaWithTools: () => true,
  omission: omittedThinking,
  framing: FRAMES,
  ask: reading(bedrockReader),
  body(prompt: Prompt, target: Target, entry: RemoteProvider): JsonObject {
    const { name, options, settings } = target;
    const { accepts } = prompt;
    const isClaude = CLAUDE.test(name);
    const mode = CACHES.test(name) ? (settings.cache_mode ?? "auto") : "off";
    const cached = (blocks: readonly JsonObject[], wanted: boolean): JsonObject[] =>
      wanted && blocks.length > 0
        ? [...blocks, { cachePoint: { type: "default", ttl: settings.cache_ttl } }]
        : [...blocks];

    const system = prompt.system.trim() ? [{ text: prompt.system }] : [];
    const tools = prompt.tools.map(({ name, description, inputSchema }) => ({
      toolSpec: { name, description: description || name, inputSchema: { json: inputSchema } },
    }));
    const turns = joinTurns(
      withMediaAfterResults(prompt.messages, accepts).map((message, at) => turnOf(message, at, accepts, target, entry)),
    );
    const own = makersFields(target);
    // A model that thinks cannot be forced to call a tool.
    const isForced = prompt.toolChoice === "required" && !(isClaude && options.reasoning);
    const schema = isClaude && prompt.enforced && enforceable(prompt.enforced);
    return {
      system: nonEmpty(cached(system, mode !== "off")),
      messages: turns.map(({ role, content }, index) => ({
        role,
        content: cached(content, mode === "auto" && role === "user" && index >= turns.length - 3),
      })),
      toolConfig: nonEmpty(tools) && {
        tools: cached(tools, mode !== "off" && system.length === 0),
        toolChoice: isForced ? { any: {} } : undefined,
      },
      inferenceConfig: {
        maxTokens: isClaude ? outputLimitOf(target) : options.maxTokens,
        temperature: options.temperature,
        topP: options.topP,
        stopSequences: nonEmpty(options.stopSequences),
      },
      outputConfig: schema
        ? {
            textFormat: {
              type: "json_schema",
              structure: { jsonSchema: { name: "answer", schema: JSON.stringify(schema) } },
            },
          }
        : undefined,
      serviceTier: options.serviceTier && { type: TIERS.get(options.serviceTier) ?? options.serviceTier },
      additionalModelRequestFields: Object.values(own).some((value) => value !== undefined) ? own : undefined,
      ...options.metadata,
    };
  },
};

const TIERS = new Map([
  ["fast", "priority"],
  ["auto", "default"],
]);

/** What Converse has no field for goes to the model in its maker's spelling. */
function makersFields(target: Target): JsonObject {
  const { name, options } = target;
  if (CLAUDE.test(name)) {
    const { thinking, effort } = thinkingOf(target);
    return { thinking, output_config: effort && { effort }, top_k: options.topK };
  }
  const effort = options.reasoning ? (effortOf(options.reasoning) ?? "medium") : undefined;
  if (!/amazon\.nova/.test(name)) return { reasoning_effort: effort, top_k: options.topK };
  return {
    reasoningConfig: effort && { type: "enabled", maxReasoningEffort: effort },
    inferenceConfig: options.topK === undefined ? undefined : { topK: options.topK },
  };
}

function turnOf(
  message: Message,
  at: number,
  accepts: Accepts,
  target: Target,
  entry: RemoteProvider,
): RoleGroup<JsonObject> {
  if (message.role === "tool") {
    const toolResult = {
      toolUseId: legalCallId(message.callId, entry),
      content: [{ text: markedText(message).trim() ? markedText(message) : EMPTY }],
    };
    return { role: "user", content: [{ toolResult }] };
  }
  const parts = partsOf(message.content, message.role === "user" ? accepts : NO_MEDIA);
  const content = parts
    .filter((part) => isMedia(part) || part.trim())
    .map((part, index) => blockOf(part, `${at}-${index}`));
  if (message.role === "user") {
    // A document is refused unless some text comes with it.
    return { role: "user", content: content.some((block) => block.text) ? content : [...content, { text: EMPTY }] };
  }
  const uses = (message.toolCalls ?? []).map((call) => ({
    toolUse: { toolUseId: legalCallId(call.id, entry), name: call.name, input: exactArguments(call) },
  }));
  const reasoning = verbatim<JsonObject>(message, target) ?? [];
  return { role: "assistant", content: [...reasoning, ...content, ...uses] };
}

/** No two documents of a request may have one name. */
function blockOf(part: Part, place: string): JsonObject {
  if (!isMedia(part)) return { text: part };
  const [kind, format] = part.mimeType.split("/");
  const source = { bytes: part.data };
  return kind === "image" ? { image: { format, source } } : { document: { format, name: `document ${place}`, source } };
}
