import { ChatOpenAICompletions, type OpenAIClient } from "@langchain/openai";
import type { JsonObject } from "../../base/json.ts";
import type { AssistantMessage } from "../../messages/messages.ts";
import { functionTool } from "../tool-schemas.ts";
import { assistantTurn, chat, chatFields, chatHistory } from "../wire/chat.ts";
import { ChatDialect } from "../wire/chat-reader.ts";
import { legalCallId, type Post, type Wire } from "../wire/wire.ts";
import { type NativeChunk, readChunks, toLangChain } from "./adapter.ts";

type ChatRequest = OpenAIClient.ChatCompletionCreateParams;
type CallOptions = ChatOpenAICompletions["ParsedCallOptions"] & { send(request: ChatRequest): AsyncIterable<object> };

/**
 * LangChain writes the request and reads the reply, and our transport carries them in place of OpenAI's client. That
 * client cannot time a silence, takes a reply that is not streamed as an empty one, and costs more CPU than the rest.
 */
class CarriedChatOpenAI extends ChatOpenAICompletions {
  // biome-ignore lint/suspicious/noExplicitAny: the library's overloads have no common result.
  override async completionWithRetry(request: ChatRequest, options?: object): Promise<any> {
    return (options as CallOptions).send(request);
  }

  /** As `stream`, without the callbacks and web streams, which nothing here listens to. */
  async *chunks(
    ...[messages, options]: Parameters<ChatOpenAICompletions["_streamResponseChunks"]>
  ): AsyncIterable<NativeChunk> {
    for await (const { message, generationInfo } of this._streamResponseChunks(messages, options)) {
      Object.assign(message.response_metadata, generationInfo);
      yield message as NativeChunk;
    }
  }
}

/** It is told no model: by that name it would drop settings, and an Azure deployment's name says nothing. */
const model = new CarriedChatOpenAI();

/** OpenAI's and Azure's Chat Completions. */
export const openai: Wire = {
  ...chat,
  body: chatFields,
  async ask({ body: fields, prompt, target, entry, post, emit, meter }) {
    const history = chatHistory(prompt, target).map((message) =>
      message.role === "tool" ? { ...message, callId: legalCallId(message.callId, entry) } : message,
    );
    const ownTurns = history.filter((message): message is AssistantMessage => message.role === "assistant").values();
    const dialect = new ChatDialect();
    const options: CallOptions = {
      tools: prompt.tools.map(functionTool),
      send(request) {
        // The library would leave out the reasoning and signatures that go back, and round long numbers.
        const messages = request.messages.map((message) => {
          const own = message.role === "assistant" ? ownTurns.next().value : undefined;
          return own ? assistantTurn(own, target, entry) : message;
        });
        return chunksOf(post, { ...request, messages, ...fields }, dialect);
      },
    };
    meter.counts = () => dialect.counts;
    const messages = toLangChain(prompt.system, history, prompt.accepts);
    const draft = await readChunks(model.chunks(messages, options), emit, meter);
    return dialect.finish(draft, target);
  },
};

/** The transport pushes events, and the library pulls them. */
async function* chunksOf(post: Post, body: JsonObject, dialect: ChatDialect): AsyncIterable<object> {
  const waiting: object[] = [];
  let wake: (() => void) | undefined;
  let isOver = false;
  const take = (chunk: object | undefined): boolean => {
    if (isOver) throw new Error("Nothing reads this reply any more.");
    if (chunk) waiting.push(chunk);
    wake?.();
    return !chunk;
  };
  const end = (): void => {
    isOver = true;
    wake?.();
  };
  const posted = post(body, { event: (event) => take(dialect.event(event)), whole: (all) => take(dialect.whole(all)) });
  posted.then(end, end);
  try {
    while (waiting.length > 0 || !isOver) {
      if (waiting.length > 0) yield* waiting.splice(0);
      else await new Promise<void>((resolve) => (wake = resolve));
    }
    await posted;
  } finally {
    isOver = true;
  }
}
