import { AgentServeError, hasCode, messageOf } from "../base/errors.ts";
import { isJsonObject, type JsonObject } from "../base/json.ts";
import { CutOff, TransientFailure } from "./failure.ts";
import type { AttemptMeter } from "./meter.ts";
import type { ModelRequest } from "./model.ts";
import { plainText } from "./parts.ts";
import type { ModelBackend, Target } from "./target.ts";

const OLLAMA_PORT = "11434";
const DEFAULT_WINDOW = 4096;
/** A window takes memory, some gigabytes at this size. `context` allows more. */
const LARGEST_UNASKED = 32_768;
/** Even as digits, each a token, a request of this many bytes fits the default window. */
const SURELY_FITS = 4000;
const ROOM_FOR_REPLY = 1024;
const PROBE_MS = 3000;

const NO_ROUTE = /answered 40[45](?!: model )/;
const NO_MEMORY = /requires more (system|gpu) memory|out of memory/i;

/** What Ollama says of a model, in tokens. */
interface Windows {
  /** The one that it is loaded with. */
  readonly current: number;
  /** The one that it was trained for. */
  readonly trained: number;
}

/**
 * Ollama's OpenAI API cuts a prompt to the model's window in silence, and cannot ask for a larger one. Its own API can,
 * so a server that proves to be Ollama is spoken to in that. `openNative` makes a backend that asks for a window.
 */
export function withOllamaWindow(
  { name, options }: Target,
  base: URL,
  compatible: ModelBackend,
  openNative: (window: number) => Promise<ModelBackend>,
): ModelBackend {
  const natives = new Map<number, Promise<ModelBackend>>();
  let isOllama: boolean | undefined;
  let hasNativeChat = true;
  let shown: JsonObject | undefined;

  /** Asked at each call, as another card or program may have loaded the model with another window. */
  async function windowsOf(signal: AbortSignal): Promise<Windows | undefined> {
    const ask = async (path: string, body?: JsonObject, until?: AbortSignal): Promise<JsonObject | undefined> =>
      compatible
        .post?.(`/../api/${path}`, body, until ?? AbortSignal.any([signal, AbortSignal.timeout(PROBE_MS)]))
        .catch(() => undefined);
    let loaded = (await ask("ps"))?.models;
    signal.throwIfAborted();
    isOllama ||= Array.isArray(loaded);
    if (!isOllama) return undefined;
    shown ??= await ask("show", { model: name });
    // A cloud model's window is not this server's to set.
    if (shown?.remote_host) return undefined;
    if (shown && windowIn(loaded, name) === undefined) {
      // The default depends on the machine and its settings, and shows only once the model is loaded.
      await ask("generate", { model: name, stream: false }, signal);
      loaded = (await ask("ps"))?.models;
    }
    const info = isJsonObject(shown?.model_info) ? shown.model_info : {};
    const trained = Object.entries(info).find(([key]) => /^[^.]+\.context_length$/.test(key))?.[1];
    const own = /^num_ctx\s+(\d+)/m.exec(String(shown?.parameters))?.[1];
    return {
      current: windowIn(loaded, name) ?? Number(own ?? DEFAULT_WINDOW),
      trained: Number(trained) || Number.POSITIVE_INFINITY,
    };
  }

  async function inWindow(
    windows: Windows,
    request: ModelRequest,
    meter: AttemptMeter,
  ): ReturnType<ModelBackend["generate"]> {
    const { current, trained } = windows;
    const bytes = bytesIn(request);
    const limit = request.maxTokens ?? options.maxTokens;
    const needed = bytes / 3 + Math.min(limit ?? ROOM_FOR_REPLY, ROOM_FOR_REPLY);
    // Each new size loads the model again, so there are few of them.
    let window = needed <= current ? current : 2 ** Math.ceil(Math.log2(needed));
    let largest = Math.min(Math.max(current, options.context ?? LARGEST_UNASKED), trained);
    for (;;) {
      if (!hasNativeChat) largest = current;
      // Older versions cut a prompt even when told not to.
      if (bytes / 4 > largest) throw overflow(largest, trained);
      if (!hasNativeChat) return compatible.generate(request, meter);
      window = Math.min(window, largest);
      const native = natives.get(window) ?? openNative(window);
      natives.set(window, native);
      try {
        return await (await native).generate(request, meter);
      } catch (error) {
        const isAtLimit = (meter.counts()?.outputTokens ?? 0) >= (limit ?? Number.POSITIVE_INFINITY);
        if (hasCode(error, "context_length")) {
          if (window === largest) throw overflow(largest, trained);
          window *= 2;
        } else if (error instanceof CutOff && !isAtLimit && window < largest) {
          request.onRetry?.(
            `The reply filled Ollama's window of ${window} tokens, so it begins again in a larger one.`,
          );
          window = largest;
        } else if (NO_MEMORY.test(messageOf(error)) && window > current) largest = current;
        // A gateway may pass on only some routes.
        else if (NO_ROUTE.test(messageOf(error))) hasNativeChat = false;
        else throw error;
      }
    }
  }

  return {
    ...compatible,
    async generate(request, meter) {
      const mayBeOllama = isOllama ?? (base.port === OLLAMA_PORT || bytesIn(request) > SURELY_FITS);
      const windows = mayBeOllama ? await windowsOf(request.signal) : undefined;
      if (windows) return inWindow(windows, request, meter);
      return compatible.generate(request, meter).catch((error: unknown) => {
        // The server may only have been away when it was asked what it is.
        if (error instanceof TransientFailure) isOllama ||= undefined;
        throw error;
      });
    },
  };
}

function windowIn(loaded: unknown, name: string): number | undefined {
  const tagged = (model: unknown): string =>
    String(model)
      .toLowerCase()
      .replace(/:latest$/, "");
  const found = [loaded].flat().find((model) => isJsonObject(model) && tagged(model.name) === tagged(name));
  return Number(Object(found).context_length) || undefined;
}

function bytesIn({ system, messages, tools, outputSchema }: ModelRequest): number {
  const specs = tools.map(({ name, description, inputSchema }) => [name, description, inputSchema]);
  const texts = messages.map(
    (message) =>
      plainText(message.content) + (message.role === "assistant" ? JSON.stringify(message.toolCalls ?? "") : ""),
  );
  return [system, JSON.stringify([specs, outputSchema]), ...texts].reduce(
    (sum, text) => sum + Buffer.byteLength(text),
    0,
  );
}

function overflow(window: number, trained: number): AgentServeError {
  const hint =
    window < trained
      ? "To allow a larger one, set generic.context_window in the config, or OLLAMA_CONTEXT_LENGTH for Ollama."
      : "This model has no larger one.";
  return new AgentServeError(
    "context_length",
    `The request does not fit Ollama's context window of ${window} tokens.`,
    {
      hint,
    },
  );
}
