import { digest } from "../../base/digest.ts";
import { AgentServeError, hasCode } from "../../base/errors.ts";
import { clip, head } from "../../base/text.ts";
import { type Message, textBlocks, textOf, userMessage } from "../../messages/messages.ts";
import { readableText } from "../../models/parts.ts";
import { callModel } from "../call-model.ts";
import { turnStarts } from "../history.ts";
import { CHARS_PER_TOKEN, messageTokens, toolTokens } from "../tokens.ts";
import { conversationOf, offeredTools, type TurnContext, type TurnState } from "./turn.ts";

const PROMPT =
  "Summarise this conversation for the assistant that will carry it on. Keep every fact, name, number, decision and open task. Reply with the summary alone.";
const SUMMARY_LEAD = "Summary of our conversation so far:\n\n";
const SHORTEST_TRANSCRIPT = 2000;
const MOST_PIECES = 9;
const SHORTEST_RESULT = 400;
const DROPPED = "\n[The rest was dropped to fit the context window.]";

/** Whether the next request would fill more of the context window than the config allows. */
export function isCrowded(state: TurnState, turn: TurnContext): boolean {
  const { contextWindow } = turn.model;
  const { auto, threshold } = turn.call.roster.project.config.compaction;
  if (!auto || contextWindow === undefined) return false;
  const conversation = conversationOf(state, turn);
  let tokens = turn.system.length / CHARS_PER_TOKEN;
  for (const message of conversation) tokens += messageTokens(message);
  for (const tool of offeredTools(turn, conversation)) tokens += toolTokens(tool);
  return tokens > contextWindow * threshold;
}

/**
 * One step toward a smaller request, or nothing if no step is left: summarise all but the last turns, then the rest
 * of the history, then shorten this turn's tool calls. Only whole turns go, so no call loses its result.
 */
export async function shrink(state: TurnState, turn: TurnContext): Promise<TurnState | undefined> {
  const history = state.compacted ?? turn.history;
  const { keepTurns } = turn.call.roster.project.config.compaction;
  const starts = turnStarts(history);
  const summarised = history[0] !== undefined && textOf(history[0].content).startsWith(SUMMARY_LEAD) ? 1 : 0;
  const turns = starts.length - summarised;
  if (turns > 0) {
    const cut = turns > keepTurns && keepTurns > 0 ? (starts.at(-keepTurns) ?? 0) : history.length;
    const summary = await summarise(history.slice(0, cut), turn, `s${state.rounds}-${turns}`);
    const lead: Message[] = [
      userMessage(SUMMARY_LEAD + summary),
      { role: "assistant", content: textBlocks("Understood.") },
    ];
    return { ...state, compacted: [...lead, ...history.slice(cut)] };
  }
  const messages = shortenCalls(state.messages);
  return messages && { ...state, messages };
}

export function tooLong(turn: TurnContext, cause: AgentServeError): AgentServeError {
  const reason = `The instruction and the newest message do not fit the model's context window, even with no history. ${cause.message}`;
  return new AgentServeError("context_length", reason, { place: turn.card.name, cause });
}

/** A history that has filled the window does not fit in one request, so each piece is added to the summary so far. */
async function summarise(messages: readonly Message[], turn: TurnContext, key: string): Promise<string> {
  const system = turn.call.roster.project.config.compaction.prompt ?? PROMPT;
  const transcript = messages.map(asLine).join("\n\n");
  const room = ((turn.model.contextWindow ?? Number.POSITIVE_INFINITY) * CHARS_PER_TOKEN) / 2;
  const inPieces = async (length: number, attempt: number): Promise<string> => {
    let summary = "";
    for (let rest = keepEnds(transcript, length * MOST_PIECES), index = 0; rest; index++) {
      const piece = firstPiece(rest, length);
      rest = rest.slice(piece.length);
      const text = summary ? `${SUMMARY_LEAD}${summary}\n\nIt goes on:\n\n${piece}` : piece;
      const request = { system, messages: [userMessage(text)], tools: [] };
      const step = index ? `${key}-${attempt}-${index}` : `${key}-${attempt}`;
      const { message } = await callModel(turn.model, request, turn.call, {
        key: step,
        quiet: true,
        hash: digest(text),
      });
      summary = textOf(message.content).trim();
      if (!summary)
        throw new AgentServeError("model_failed", `The model of "${turn.card.name}" gave an empty summary.`);
    }
    return summary;
  };
  for (let length = Math.min(transcript.length, room), attempt = 0; ; length = Math.ceil(length / 3), attempt++) {
    try {
      return await inPieces(length, attempt);
    } catch (error) {
      if (!hasCode(error, "context_length") || length < SHORTEST_TRANSCRIPT) throw error;
    }
  }
}

/** Ends between words if it can, so that no name or number is cut in two. */
function firstPiece(text: string, length: number): string {
  if (text.length <= length) return text;
  const space = text.lastIndexOf(" ", length);
  return head(text, space > length * 0.9 ? space : length);
}

function asLine(message: Message): string {
  const text = readableText(message.content);
  if (message.role === "tool") return `result of ${message.name}: ${clip(text, 4000)}`;
  const calls = message.role === "assistant" ? (message.toolCalls ?? []) : [];
  const called = calls.map((call) => `\ncalled ${call.name} ${clip(JSON.stringify(call.arguments), 1000)}`);
  return `${message.role}: ${text}${called.join("")}`;
}

/** The start holds the last summary, and the end is what matters next. */
function keepEnds(text: string, length: number): string {
  if (text.length <= length) return text;
  const half = Math.floor(length / 2);
  return `${clip(text, half)}\n\n[left out]\n\n${text.slice(-half).replace(/^[\udc00-\udfff]/, "")}`;
}

/** Cuts to a stub the results that the model has already read, or else its arguments, or else the newest results. */
function shortenCalls(messages: readonly Message[]): Message[] | undefined {
  const newest = messages.findLastIndex(({ role }) => role === "assistant");
  const ways: ((message: Message, index: number) => Message)[] = [
    (message, index) => (index < newest ? withShortResult(message, () => SHORTEST_RESULT) : message),
    withShortArguments,
    (message) => withShortResult(message, (length) => Math.floor(length / 4)),
  ];
  for (const way of ways) {
    const shorter = messages.map(way);
    if (shorter.some((message, index) => message !== messages[index])) return shorter;
  }
  return undefined;
}

function withShortResult(message: Message, kept: (length: number) => number): Message {
  if (message.role !== "tool" || messageTokens(message) * CHARS_PER_TOKEN <= 2 * SHORTEST_RESULT) return message;
  const text = textOf(message.content);
  return { ...message, content: textBlocks(clip(text, kept(text.length)) + DROPPED) };
}

/** An agent that writes files fills its window with their text. */
function withShortArguments(message: Message): Message {
  const asText = (value: unknown): string => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
  const isLong = (value: unknown): boolean => asText(value).length > 2 * SHORTEST_RESULT;
  if (message.role !== "assistant" || !message.toolCalls?.some((call) => Object.values(call.arguments).some(isLong))) {
    return message;
  }
  const shorten = ([name, value]: [string, unknown]): [string, unknown] => [
    name,
    isLong(value) ? clip(asText(value), SHORTEST_RESULT) + DROPPED : value,
  ];
  const toolCalls = message.toolCalls.map((call) => ({
    ...call,
    arguments: Object.fromEntries(Object.entries(call.arguments).map(shorten)),
  }));
  return { ...message, toolCalls };
}
