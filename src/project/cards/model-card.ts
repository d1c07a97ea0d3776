import { resolveModel } from "../config/model-references.ts";
import { withoutUnset } from "../files/fields.ts";
import { reportUnder, warnOfIdleFields } from "../files/problem.ts";
import type { CardBase, ModelCard, ModelChoice, RequestParams } from "./card.ts";
import type { ModelFields } from "./card-schema.ts";
import { checkSchema } from "./check-schema.ts";
import type { CardContext, TypedInput } from "./draft.ts";
import { instructionOf } from "./instruction.ts";

const IDLE_PARAMS = {
  template_vars: "Write the values into the instruction, or use {{file:path}}.",
  use_history: 'Set "use_history" on the card itself.',
  system_prompt: "The card's body is its system prompt.",
};

/** What every card has that talks to a model itself. */
export async function modelCard(
  fields: ModelFields,
  base: CardBase,
  input: TypedInput,
  context: CardContext,
): Promise<ModelCard> {
  const { report } = context;
  warnOfIdleFields(fields, { save_trajectory: 'See stored runs with "agent-serve runs".' }, report);
  warnOfIdleFields(fields.request_params, IDLE_PARAMS, reportUnder(report, "request_params"));
  const useHistory = fields.use_history ?? (input.foreign ? "in_conversations" : input.type === "agent");
  const structured = await checkSchema(
    fields.request_params.structured_schema,
    ["request_params", "structured_schema"],
    report,
  );
  const seeds = fields.messages.length > 0 ? await import("./seed-messages.ts") : undefined;
  return {
    ...base,
    ...modelChoice(fields, context),
    ...(typeof input.data.code_model === "function" && {
      chatModel: input.data.code_model as ModelChoice["chatModel"],
    }),
    outputSchema: base.outputSchema ?? structured,
    instruction: await instructionOf(fields.instruction, input, context),
    useHistory,
    historyTurns: fields.history_turns,
    seedMessages: (await seeds?.readSeedMessages(fields.messages, useHistory !== false, context)) ?? [],
  };
}

function modelChoice(fields: ModelFields, { settings, report }: CardContext): ModelChoice {
  const { models, references } = settings;
  const resolve = (model: string | undefined, field: string): string | undefined =>
    resolveModel(model, references, report, [field]);
  const written = fields.model ?? fields.request_params.model;
  const own = written === "$system.default" ? (models.flag ?? resolve(written, "model")) : resolve(written, "model");
  const model = own ?? models.flag ?? models.configured;
  const requestParams = toRequestParams(fields.request_params);
  if (models.forced) {
    // The card's key was meant for the card's provider.
    return {
      model: models.forced,
      fallbackModels: [],
      apiKey: model === models.forced ? fields.api_key : undefined,
      requestParams,
    };
  }
  const fallbackModels = fields.fallback_models.flatMap((fallback) => resolve(fallback, "fallback_models") ?? []);
  return { model, fallbackModels, apiKey: fields.api_key, requestParams };
}

function toRequestParams(params: ModelFields["request_params"]): RequestParams {
  return withoutUnset({
    maxTokens: params.max_tokens,
    temperature: params.temperature,
    topP: params.top_p,
    topK: params.top_k,
    minP: params.min_p,
    presencePenalty: params.presence_penalty,
    frequencyPenalty: params.frequency_penalty,
    repetitionPenalty: params.repetition_penalty,
    stopSequences: params.stop_sequences,
    toolChoice: params.tool_choice,
    parallelToolCalls: params.parallel_tool_calls,
    streamingTimeout: params.streaming_timeout === "none" ? Number.POSITIVE_INFINITY : params.streaming_timeout,
    responseFormat: params.response_format,
    serviceTier: params.service_tier,
    metadata: params.metadata,
    maxIterations: params.max_iterations,
    toolResultMode: params.tool_result_mode,
    structuredToolPolicy: params.structured_tool_policy,
    mcpMetadata: params.mcp_metadata,
  });
}
