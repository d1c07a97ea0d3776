import { isDeepStrictEqual } from "node:util";
import { inKeyOrder } from "../../base/digest.ts";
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

/** The outcomes of one reply's calls, under a key that equal calls share. */
type Round = Map<string, Outcome[]>;

/**
 * The turn's messages, with a nudge on each of the last results that the model has had too often.
 * Throws if a call has failed again after its nudge.
 */
export function checkRepeats(messages: Message[], agent: string): Message[] {
  const rounds = roundsOf(messages);
  if (rounds.length < NUDGED_AT) return messages;
  const nudges = new Map<Message, string>();
  const recent = roundsSinceProgress(rounds);
  for (const [key, outcomes] of recent.at(-1) ?? []) {
    const times = timesInRow(key, recent);
    const [{ call, result }] = outcomes as [Outcome];
    const nudge = result.isError ? FAILURE_NUDGE : SUCCESS_NUDGE;
    if (times === NUDGED_AT) for (const each of outcomes) nudges.set(each.result, nudge);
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

/** The count starts again at a new call that worked, as when a file is edited between two runs of its tests. */
function roundsSinceProgress(rounds: readonly Outcome[][]): Round[] {
  const worked = new Set<string>();
  let recent: Round[] = [];
  for (const outcomes of rounds) {
    const round: Round = new Map();
    const known = worked.size;
    for (const outcome of outcomes) {
      const key = keyOf(outcome.call);
      const same = round.get(key) ?? [];
      round.set(key, same);
      same.push(outcome);
      if (!outcome.result.isError) worked.add(key);
    }
    if (worked.size > known) recent = [];
    recent.push(round);
  }
  return recent;
}

/** In how many rounds the call has ended as in the last. An error's words may differ, by a time or a request id. */
function timesInRow(key: string, rounds: readonly Round[]): number {
  const latest = rounds.at(-1)?.get(key)?.[0]?.result;
  const isAlike = ({ result }: Outcome): boolean =>
    latest?.isError ? result.isError === true : isDeepStrictEqual(result.content, latest?.content);
  let times = 0;
  for (const round of rounds.toReversed()) {
    const same = round.get(key) ?? [];
    if (!same.every(isAlike)) break;
    if (same.length > 0) times++;
  }
  return times;
}

const keys = new WeakMap<ToolCall, string>();

/** Kept, since each round looks at all the calls before it. */
function keyOf(call: ToolCall): string {
  const spelt = (name: string, value: unknown): unknown =>
    typeof value === "bigint" ? { bigint: String(value) } : inKeyOrder(name, value);
  const key = keys.get(call) ?? JSON.stringify([call.name, call.malformed, exactArguments(call)], spelt);
  keys.set(call, key);
  return key;
}
