import type { RunUsage, Step } from "../run/view.ts";

interface TokensJson {
  readonly input_tokens: number;
  readonly output_tokens: number;
  readonly cached_tokens: number | undefined;
}

export function tokensJson(usage: NonNullable<Step["usage"]>): TokensJson {
  return { input_tokens: usage.inputTokens, output_tokens: usage.outputTokens, cached_tokens: usage.cachedTokens };
}

/** A run's usage, in the words that every front uses for it. */
export function usageJson(usage: RunUsage): TokensJson & { model_calls: number; tool_calls: number } {
  return { ...tokensJson(usage), model_calls: usage.modelCalls, tool_calls: usage.toolCalls };
}
