import { onAbort, timerDelay, untilAborted } from "../../base/abort.ts";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { redactMessage, secretsIn } from "../../base/redact.ts";
import type { AssistantMessage } from "../../messages/messages.ts";
import type { ChatModel } from "../../project/cards/card.ts";
import { Concessions } from "../concessions.ts";
import { CutOff, cutOff, SILENCE_SECONDS, Silence, tooLong } from "../failure.ts";
import { type AttemptMeter, emitTo } from "../meter.ts";
import type { ModelRequest } from "../model.ts";
import { shapeOutput } from "../output-schema.ts";
import { type Accepts, NO_MEDIA, requireSeen, withMediaAfterResults } from "../parts.ts";
import { explainRefusal, ProviderError } from "../provider-errors.ts";
import type { ModelBackend, Target } from "../target.ts";
import { functionTool, toolAdapter } from "../tool-schemas.ts";
import { IMAGE_OR_PDF, keepVerbatim, type Prompt, verbatim } from "../wire/wire.ts";
import { type NativeChunk, type NativeFields, readChunks, toLangChain } from "./adapter.ts";

/** These always say why a reply ended, so one of theirs that does not has broken off. */
const NAMES_ITS_ENDING = new Set(["openai", "anthropic", "google-genai"]);

/** A chat model that the user's program made, with its own copy of LangChain. */
export function ownModelBackend(target: Target, model: ChatModel, warn: (message: string) => void): ModelBackend {
  const { options } = target;
  const silenceSeconds = options.streamingTimeout ?? SILENCE_SECONDS;
  const adaptTools = toolAdapter(warn);
  const concessions = new Concessions(warn);
  const accepts = options.vision === false ? NO_MEDIA : acceptedBy(model);

  function open(prompt: Prompt, signal: AbortSignal): Promise<AsyncIterable<NativeChunk>> {
    const { system, tools, toolChoice, accepts } = prompt;
    const history = withMediaAfterResults(prompt.messages, accepts);
    const messages = toLangChain(system, history, accepts, (message) => verbatim<NativeFields>(message, target)?.[0]);
    const choice = toolChoice && { tool_choice: "any" };
    const bound = tools.length > 0 ? model.bindTools?.(tools.map(functionTool) as never, choice as never) : model;
    if (!bound) {
      const hint = "Give a chat model that can call tools, and give it without withConfig, withRetry or withFallbacks.";
      throw new AgentServeError("model_failed", "This agent has tools, and its model has no bindTools.", { hint });
    }
    // Its own retries would multiply ours, and hold back the fallbacks.
    const settings = { signal, maxRetries: 0, ...(options.stopSequences && { stop: options.stopSequences }) };
    return bound.stream(messages as never, settings as never) as Promise<AsyncIterable<NativeChunk>>;
  }

  async function ask(prompt: Prompt, request: ModelRequest, meter: AttemptMeter): Promise<AssistantMessage> {
    const stop = new AbortController();
    const { signal } = stop;
    const stopListening = onAbort(request.signal, () => stop.abort(request.signal.reason));
    const timer = setTimeout(() => stop.abort(new Silence(silenceSeconds)), timerDelay(silenceSeconds * 1000));
    let whole: Joinable | undefined;
    async function* watched(): AsyncIterable<NativeChunk> {
      for await (const chunk of await open(prompt, signal)) {
        signal.throwIfAborted();
        timer.refresh();
        whole = whole?.concat?.(chunk) ?? chunk;
        yield chunk;
      }
    }
    const draft = await untilAborted(readChunks(watched(), emitTo(request, meter), meter), signal)
      .catch((error: unknown) => Promise.reject(signal.aborted ? signal.reason : refusalOf(error)))
      .finally(() => {
        clearTimeout(timer);
        stopListening();
      });
    if (!whole?.concat || !NAMES_ITS_ENDING.has(whole.response_metadata?.model_provider ?? "")) draft.ending ??= "stop";
    const message = draft.finish(false);
    const native = whole && nativeFieldsOf(whole);
    return native ? keepVerbatim(message, target, [native]) : message;
  }

  return {
    async generate(request, meter) {
      if (request.maxTokens) warn("A request's own limit of tokens has no effect here. Set one on the chat model.");
      const shaping = shapeOutput(request, options, false);
      const { messages } = request;
      const prompt = { ...shaping, enforced: undefined, tools: adaptTools(shaping.tools), messages, accepts };
      try {
        const message = await concessions.negotiate({ prompt, options: {} }, (terms) => {
          requireSeen(terms.prompt.messages, terms.prompt.accepts);
          return { body: {}, send: () => ask(terms.prompt, request, meter) };
        });
        return { message };
      } catch (error) {
        if (error instanceof CutOff) throw cutOff("the chat model's own limit");
        if (!(error instanceof ProviderError)) throw error;
        throw explainRefusal(error, (text) => redactMessage(text, secretsIn({ ...model })), {});
      }
    },
  };
}

type Joinable = NativeChunk & { concat?(next: NativeChunk): Joinable };

function acceptedBy({ profile = {} }: ChatModel): Accepts {
  const { imageInputs, pdfInputs, audioInputs } = profile as Record<string, unknown>;
  return (mimeType) => {
    if (mimeType.startsWith("audio/")) return audioInputs === true;
    return IMAGE_OR_PDF.test(mimeType) && (mimeType === "application/pdf" ? pdfInputs : imageInputs) !== false;
  };
}

/** Signed reasoning is in the content for some providers, and beside it for others. Plain text needs no copy. */
function nativeFieldsOf({ content, additional_kwargs, response_metadata }: NativeChunk): JsonObject | undefined {
  const { tool_calls, function_call, __raw_response, ...extra }: JsonObject = { ...additional_kwargs };
  const { model_provider, output_version, output }: JsonObject = { ...response_metadata };
  const isSpecial = typeof content !== "string" && content.some(({ type }) => type !== "text");
  if (!isSpecial && !output && !Object.keys(extra).some((key) => /reasoning|thought|signature/i.test(key)))
    return undefined;
  const fields = { content, additional_kwargs: extra, response_metadata: { model_provider, output_version, output } };
  return JSON.parse(JSON.stringify(fields));
}

/** Each provider's client has errors of its own shape. As a refusal, one is retried or explained like any other. */
function refusalOf(error: unknown): Error {
  if (error instanceof AgentServeError) return error;
  const {
    name,
    status,
    statusCode,
    status_code,
    response,
    $metadata,
    headers,
    code,
    type,
    error: body,
  } = Object(error);
  if (name === "ContextOverflowError") return tooLong(messageOf(error));
  const given = [status, statusCode, status_code, response?.status, $metadata?.httpStatusCode].find(
    (value) => Number.isInteger(value) && value >= 300,
  );
  // The makers' clients begin with the status, and LangChain adds a line that points to its own pages.
  const [message] = messageOf(error)
    .replace(new RegExp(`^${given} `), "")
    .split("Troubleshooting URL:");
  const fields = headers instanceof Headers ? Object.fromEntries(headers) : isJsonObject(headers) ? headers : {};
  const detail = isJsonObject(body) ? body : undefined;
  return new ProviderError(JSON.stringify({ message, code, type, detail }), given, fields as Record<string, string>);
}
