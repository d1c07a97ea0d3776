import { type ServerResponse, STATUS_CODES } from "node:http";

interface Answer {
  readonly text?: string;
  /** Sent as `reasoning_content`. */
  readonly reasoning?: string;
  /** Arguments given as a string are sent as they are, valid or not. Ids are made up where missing. */
  readonly toolCalls?: readonly { readonly name: string; readonly arguments?: object | string; readonly id?: string }[];
  readonly usage?: { readonly inputTokens: number; readonly outputTokens: number };
}

/** A raw HTTP answer. A string body is sent as it is, any other as JSON. */
interface RawAnswer {
  readonly status: number;
  readonly body?: unknown;
  readonly headers?: Readonly<Record<string, string>>;
}

export type ScriptedReply = string | Answer | RawAnswer;

interface RequestFacts {
  readonly number: number;
  readonly stream: boolean;
  readonly sent: unknown;
}

export function sendReply(response: ServerResponse, reply: RawAnswer): void;
export function sendReply(response: ServerResponse, reply: ScriptedReply, asked: RequestFacts): void;
export function sendReply(response: ServerResponse, reply: ScriptedReply, asked?: RequestFacts): void {
  const given = typeof reply === "string" ? { text: reply } : reply;
  const { status, body, headers } = "status" in given ? given : completion(given, asked as RequestFacts);
  const content = body ?? { error: { message: STATUS_CODES[status] } };
  response.setHeader("content-type", "application/json");
  response.writeHead(status, headers).end(typeof content === "string" ? content : JSON.stringify(content));
}

function completion(answer: Answer, { number, stream, sent }: RequestFacts): RawAnswer {
  const calls = (answer.toolCalls ?? []).map(({ id, name, arguments: given = {} }, index) => ({
    id: id ?? `call_${number}_${index}`,
    type: "function",
    function: { name, arguments: typeof given === "string" ? given : JSON.stringify(given) },
  }));
  const finish_reason = calls.length > 0 ? "tool_calls" : "stop";
  const { inputTokens, outputTokens } = answer.usage ?? { inputTokens: tokensIn(sent), outputTokens: tokensIn(answer) };
  const usage = {
    prompt_tokens: inputTokens,
    completion_tokens: outputTokens,
    total_tokens: inputTokens + outputTokens,
  };
  const head = { id: `chatcmpl-${number}`, created: Math.floor(Date.now() / 1000), model: "scripted" };

  if (!stream) {
    const message = {
      role: "assistant",
      content: answer.text ?? null,
      reasoning_content: answer.reasoning,
      tool_calls: calls.length > 0 ? calls : undefined,
    };
    const choices = [{ index: 0, message, finish_reason }];
    return { status: 200, body: { ...head, object: "chat.completion", choices, usage } };
  }

  const deltas = [
    { role: "assistant" },
    ...wordsOf(answer.reasoning).map((reasoning_content) => ({ reasoning_content })),
    ...wordsOf(answer.text).map((content) => ({ content })),
    ...calls.map((call, index) => ({ tool_calls: [{ index, ...call }] })),
  ];
  const events = [
    ...deltas.map((delta) => ({ choices: [{ index: 0, delta, finish_reason: null }] })),
    { choices: [{ index: 0, delta: {}, finish_reason }] },
    { choices: [], usage },
  ].map((chunk) => `data: ${JSON.stringify({ ...head, object: "chat.completion.chunk", ...chunk })}\n\n`);
  return { status: 200, headers: { "content-type": "text/event-stream" }, body: `${events.join("")}data: [DONE]\n\n` };
}

function wordsOf(text: string | undefined): string[] {
  return text ? text.split(/(?<=\s)(?=\S)/) : [];
}

function tokensIn(value: unknown): number {
  return Math.ceil(JSON.stringify(value ?? "").length / 4);
}
