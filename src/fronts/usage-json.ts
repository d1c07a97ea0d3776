import type { RunUsage } from "../run/record.ts";
import type { Step } from "../run/view.ts";

interface TokensJson {
  readonly input_tokens: number;
  readonly output_tokens: number;
  readonly cached_tokens: number | undefined;
  readonly cache_write_tokens?: number;
  readonly cost_usd?: number;
}

export function tokensJson(usage: NonNullable<Step["usage"]>): TokensJson {
  const { inputTokens, outputTokens, cachedTokens, cacheWriteTokens, costUsd } = usage;
  return {
    input_tokens: inputTokens,
    output_tokens: outputTokens,
    cached_tokens: cachedTokens,
    ...(cacheWriteTokens !== undefined && { cache_write_tokens: cacheWriteTokens }),
    ...(costUsd !== undefined && { cost_usd: costUsd }),
  };
}

/** A run's usage, in the words that every front uses for it. */
export function usageJson(usage: RunUsage): TokensJson & { model_calls: number; tool_calls: number } {
  return { ...tokensJson(usage), model_calls: usage.modelCalls, tool_calls: usage.toolCalls };
}
