import { isDeepStrictEqual } from "node:util";
import { AgentServeError } from "../../base/errors.ts";
import { clip } from "../../base/text.ts";
import { exactArguments } from "../../messages/call-arguments.ts";
import { type Message, type ToolCall, type ToolMessage, textBlocks, textOf } from "../../messages/messages.ts";

const NUDGED_AT = 3;

const FAILURE_NUDGE = `[You are repeating yourself: this same call has failed ${NUDGED_AT} times. Do not make it again. Change the arguments, use another tool, or say that it cannot be done.]`;
const SUCCESS_NUDGE = `[This same call has given the same result ${NUDGED_AT} times. Unless you are waiting for it to change, go on with what you have.]`;

interface Outcome {
  readonly call: ToolCall;
  readonly result: ToolMessage;
}

/**
 * The turn's messages, with a nudge on each of the last results that the model has had too often.
 * Throws if a call has failed again after its nudge.
 */
export function checkRepeats(messages: Message[], agent: string): Message[] {
  const rounds = roundsOf(messages);
  if (rounds.length < NUDGED_AT) return messages;
  const nudges = new Map<Message, string>();
  for (const outcome of rounds.at(-1) ?? []) {
    const { call, result } = outcome;
    const times = timesInRow(outcome, rounds);
    if (times === NUDGED_AT) nudges.set(result, result.isError ? FAILURE_NUDGE : SUCCESS_NUDGE);
    if (times <= NUDGED_AT || !result.isError) continue;
    const cause = clip(textOf(result.content), 500);
    throw new AgentServeError(
      "limit_reached",
      `Agent "${agent}" kept repeating the same failing call of ${call.name}, ${times} times in all: ${cause}`,
    );
  }
  return messages.map((message) => {
    const nudge = nudges.get(message);
    return nudge ? { ...message, content: [...message.content, ...textBlocks(nudge)] } : message;
  });
}

/** The calls of each reply that had any, with their results. */
function roundsOf(messages: readonly Message[]): Outcome[][] {
  const rounds: Outcome[][] = [];
  let calls = new Map<string, ToolCall>();
  for (const message of messages) {
    if (message.role === "assistant" && message.toolCalls?.length) {
      calls = new Map(message.toolCalls.map((call) => [call.id, call]));
      rounds.push([]);
    } else if (message.role === "tool") {
      const call = calls.get(message.callId);
      if (call) rounds.at(-1)?.push({ call, result: message });
    }
  }
  return rounds;
}

/**
 * In how many rounds the call has ended this way. An error's words may differ, by a time or a request id. The count
 * starts again at a new call that worked, as when a file is edited between two runs of its tests.
 */
function timesInRow({ call, result }: Outcome, rounds: readonly Outcome[][]): number {
  const isAlike = (other: ToolMessage): boolean =>
    result.isError ? other.isError === true : isDeepStrictEqual(other.content, result.content);
  const matching = rounds.map((round) => round.filter((other) => isSameCall(other.call, call)));
  if (matching.filter((same) => same.length > 0).length < NUDGED_AT) return 1;
  let times = 0;
  for (let at = rounds.length - 1; at >= 0; at--) {
    const same = matching[at] ?? [];
    if (!same.every((other) => isAlike(other.result))) break;
    if (same.length > 0) times++;
    const isNew = (other: Outcome): boolean =>
      !rounds
        .slice(0, at)
        .some((round) => round.some((older) => !older.result.isError && isSameCall(older.call, other.call)));
    if (rounds[at]?.some((other) => !other.result.isError && isNew(other))) break;
  }
  return times;
}

function isSameCall(a: ToolCall, b: ToolCall): boolean {
  return a.name === b.name && a.malformed === b.malformed && isDeepStrictEqual(exactArguments(a), exactArguments(b));
}
