import { CutOff } from "./failure.ts";
import { AttemptMeter, type Counts } from "./meter.ts";
import type { ModelReply, ModelRequest, Usage } from "./model.ts";
import type { Tariff } from "./prices.ts";
import { assistantMessage } from "./reply-parts.ts";
import type { ModelBackend } from "./target.ts";

/** Asks a backend once, and tells `onUsage` what that cost, however it ends. */
export async function attempt(
  backend: ModelBackend,
  request: ModelRequest,
  tariff: () => Promise<Tariff | undefined>,
): Promise<Omit<ModelReply, "model">> {
  const { signal, onDelta, onUsage, maxTokens } = request;
  signal.throwIfAborted();
  // Prices load while the provider works. If that fails, it fails again below, where it is awaited.
  const meter = new AttemptMeter(() => onUsage && tariff().catch(() => {}));
  let text = "";
  let reply: Omit<ModelReply, "model"> | undefined;
  try {
    const watched: ModelRequest = {
      ...request,
      onDelta(delta) {
        meter.wrote(delta.text);
        if (maxTokens && delta.type === "text") text += delta.text;
        onDelta?.(delta);
      },
    };
    const { message, usage } = await backend.generate(watched, meter);
    if (usage) meter.counts = () => usage;
    reply = { message, usage: usageOf(meter.read(request, message)) };
    return reply;
  } catch (error) {
    meter.begun ||= signal.aborted || error instanceof CutOff;
    if (!(error instanceof CutOff && maxTokens)) throw error;
    // A request that sets its own limit, as MCP's sampling does, is owed the text up to that limit.
    const counts = meter.counts();
    meter.counts = () => ({ ...counts, outputTokens: counts?.outputTokens ?? maxTokens });
    reply = { message: assistantMessage(text, []), usage: usageOf(meter.read(request)), cutOff: true };
    return reply;
  } finally {
    if (onUsage && (reply || meter.begun)) {
      const counts = meter.read(request, reply?.message);
      onUsage(usageOf(counts, (await tariff())?.(counts)));
    }
  }
}

function usageOf({ hourWriteTokens: _, ...usage }: Usage & Counts, costUsd?: number): Usage {
  return costUsd === undefined ? usage : { ...usage, costUsd };
}
