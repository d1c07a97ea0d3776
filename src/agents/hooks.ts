import { AgentServeError, messageOf } from "../base/errors.ts";
import { isJsonObject } from "../base/json.ts";
import { isBlock, type Message } from "../messages/messages.ts";
import type { HookName, ModuleRef, PlainCard } from "../project/cards/card.ts";
import { step } from "../run/step.ts";
import type { CallerIdentity } from "../tools/tool.ts";
import type { Call } from "./agent.ts";

/** What a hook is given. It may change `messages` and `message` in place, or throw to end the run. `on_start` and `on_shutdown` have no caller. */
export interface HookContext extends Partial<CallerIdentity> {
  readonly agent: string;
  readonly hook: HookName;
  /** This turn so far. Empty for `on_start` and `on_shutdown`. */
  readonly messages: Message[];
  /** The last of `messages`. */
  readonly message: Message | undefined;
  readonly signal: AbortSignal | undefined;
}

/** Runs a hook of a turn, if the card has it, as a step. `key` tells it from the turn's other calls of that hook. */
export async function runTurnHook(
  { card, call }: { readonly card: PlainCard; readonly call: Call },
  hook: HookName,
  key: number,
  turn: Message[],
): Promise<Message[]> {
  if (!card.hooks[hook]) return turn;
  const plan = { id: `${call.stepId}.${hook}-${key}`, kind: "code", name: hook } as const;
  return (await step(call, plan, async () => ({ messages: await runHook(card, hook, turn, call) }))).messages;
}

/** Runs the card's hook, if it has one, and gives the messages as the hook left them. */
export async function runHook(card: PlainCard, hook: HookName, turn: Message[] = [], call?: Call): Promise<Message[]> {
  const ref = card.hooks[hook];
  if (!ref) return turn;
  const run = await loadHook(hook, ref);
  const failed = (reason: string, cause?: unknown): AgentServeError =>
    new AgentServeError("tool_failed", `The ${hook} hook of "${card.name}" failed: ${reason}`, { cause });
  const messages = structuredClone(turn);
  try {
    // Frozen, so that a hook that assigns to `messages` is told, and not ignored.
    const given = { agent: card.name, hook, messages, message: messages.at(-1), signal: call?.signal };
    await run(Object.freeze({ ...call?.run.identity, ...given }));
  } catch (cause) {
    throw failed(messageOf(cause), cause);
  }
  const fault = faultIn(messages, hook === "after_llm_call" || hook === "before_tool_call");
  if (fault) throw failed(fault);
  return messages;
}

/** Finds a misspelt hook before a run has paid for a model call or changed anything. */
export async function checkHooks({ hooks }: PlainCard): Promise<void> {
  for (const [hook, ref] of Object.entries(hooks)) if (ref) await loadHook(hook, ref);
}

async function loadHook(hook: string, ref: ModuleRef): Promise<(context: HookContext) => unknown> {
  const { loadExport } = await import("../tools/load-export.ts");
  const run = await loadExport(ref);
  if (typeof run === "function") return (context) => run(context);
  throw new AgentServeError("invalid_card", `The ${hook} hook is not a function.`, {
    place: `${ref.path}:${ref.exportName}`,
  });
}

/** What no provider would accept. Once in a history, it would fail every later call. */
function faultIn(messages: readonly Message[], mayEndInCalls: boolean): string | undefined {
  if (!messages.every(isMessage)) {
    return 'it left a message that is not { role, content }, with content such as [{ type: "text", text: "…" }].';
  }
  const unpaired = "it parted a tool call from its result. Keep or remove both.";
  let open: string[] = [];
  for (const message of messages) {
    if (message.role === "tool") {
      if (!open.includes(message.callId)) return unpaired;
      open.splice(open.indexOf(message.callId), 1);
    } else if (open.length > 0) return unpaired;
    else open = message.role === "assistant" ? (message.toolCalls ?? []).map(({ id }) => id) : [];
  }
  return open.length > 0 && !mayEndInCalls ? unpaired : undefined;
}

function isMessage(value: unknown): boolean {
  if (!isJsonObject(value) || !["user", "assistant", "tool"].includes(String(value.role))) return false;
  return Array.isArray(value.content) && value.content.every(isBlock);
}
