import { textOf } from "../../messages/messages.ts";
import type { ModelRequest } from "../model.ts";

/** A count below this is no window, but a gateway's stand-in. */
const SMALLEST_WINDOW = 250;
/** Text has about 4 characters in a token. Hardly any has more than these. */
const SPARSEST = 8;
const SPARSEST_AT_A_WINDOW = 5;

/** A warning, if the provider counted far fewer tokens than it was sent. It is only a hint, as gateways miscount. */
export function cutPromptWarning({ system, messages }: ModelRequest, counted: number): string | undefined {
  if (counted < SMALLEST_WINDOW) return undefined;
  const isAtWindow = counted > 2000 && Math.abs(counted - 2 ** Math.round(Math.log2(counted))) <= 8;
  const most = counted * (isAtWindow ? SPARSEST_AT_A_WINDOW : SPARSEST);
  const texts = [system, ...messages.map(({ content }) => textOf(content))];
  const lengthOf = (all: readonly string[]): number => all.reduce((sum, text) => sum + text.length, 0);
  const sent = lengthOf(texts);
  // Indentation and rules take few tokens.
  if (sent <= most || lengthOf(texts.map((text) => text.replace(/[\s=*#_-]{4,}/g, "    "))) <= most) return undefined;
  return `The prompt seems to have been cut: ${sent} characters were sent, and the server counted ${counted} tokens. Raise its context window (Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; llama.cpp: --ctx-size), and give that size as context_window in the provider's config block, so that histories are compacted to fit.`;
}
