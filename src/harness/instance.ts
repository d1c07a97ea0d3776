import { clip, head } from "../base/text.ts";
import type { Message } from "../messages/messages.ts";
import type { Change } from "../run/draft.ts";
import type { InstanceInfo } from "../run/record.ts";
import type { Store } from "../store/store.ts";
import type { Closable, InstanceResources } from "../tools/tool.ts";
import { TurnQueue } from "./turn-queue.ts";

const TITLE_CHARS = 80;

/**
 * What a scope keeps apart. The store's log is the truth about its conversations and files; this is a copy that
 * catches up before each run, so another process may have added to it in between.
 */
export class Instance implements InstanceResources {
  /** Unset for the instance of a single call, of which nothing is kept. */
  info: InstanceInfo | undefined;
  /** Whether the store has it. */
  stored = false;
  /** Runs that are using it or waiting to. */
  busy = 0;
  /** Calls of a session whose files are being read. */
  arriving = 0;
  /** How many runs it has had in this process. */
  runs = 0;
  lastUsed = Date.now();
  #state: State | undefined;
  #closed = false;

  constructor(info?: InstanceInfo) {
    this.info = info;
  }

  // Made on first use, since most of many sessions are idle.
  get #live(): State {
    this.#state ??= { histories: new Map(), files: new Map(), seen: 0, resources: new Map(), queue: new TurnQueue() };
    return this.#state;
  }

  get id(): string {
    return this.info?.id ?? "";
  }

  get isOneOff(): boolean {
    return this.info?.kind === "conversation" && this.runs <= 1 && !this.#state?.seen;
  }

  /** Whether its caller named it, and can come back to it. */
  get isConversation(): boolean {
    return this.info?.kind === "conversation" || this.info?.key !== undefined;
  }

  get queue(): TurnQueue {
    return this.#live.queue;
  }

  get files(): ReadonlyMap<string, string> {
    return this.#live.files;
  }

  get histories(): ReadonlyMap<string, readonly Message[]> {
    return this.#live.histories;
  }

  own<T extends Closable>(key: object | string, create: () => T): T {
    if (this.#closed) throw new Error("The instance has ended.");
    const { resources } = this.#live;
    const thing = (resources.get(key) as T | undefined) ?? create();
    resources.set(key, thing);
    return thing;
  }

  /** Notes the call with which a conversation begins. */
  open(agent: string, text: string): void {
    if (!this.info || !this.isConversation || this.stored || this.busy > 0) return;
    const title = clip(head(text.trimStart(), 1000).replace(/\s+/g, " ").trim(), TITLE_CHARS);
    this.info = { ...this.info, opening: { at: Date.now(), agent, title } };
  }

  async catchUp(store: Store): Promise<void> {
    if (!this.info) return;
    const state = this.#live;
    // Another process may have deleted the conversation, and begun a new one under the same key.
    const openedAt = this.info.opening?.at;
    const skipped = state.openedAt === openedAt ? state.seen : 0;
    const changes = await store.readChanges(this.info.id, skipped);
    if (state.openedAt !== openedAt)
      Object.assign(state, { openedAt, seen: 0, histories: new Map(), files: new Map() });
    // Another conversation of this instance may have caught up meanwhile.
    for (const change of changes.slice(state.seen - skipped)) apply(change, state);
  }

  async close(): Promise<void> {
    this.#closed = true;
    const things = [...(this.#state?.resources.values() ?? [])];
    this.#state?.resources.clear();
    await Promise.allSettled(things.map(async (thing) => thing.close()));
  }
}

interface State {
  readonly histories: Map<string, Message[]>;
  readonly files: Map<string, string>;
  readonly resources: Map<object | string, Closable>;
  readonly queue: TurnQueue;
  /** How many entries of the log have been applied. */
  seen: number;
  openedAt?: number | undefined;
}

function apply({ turns, files }: Change, state: State): void {
  state.seen++;
  for (const { agent, messages, reset } of turns) {
    const history = (reset ? undefined : state.histories.get(agent)) ?? [];
    for (const message of messages) history.push(message);
    state.histories.set(agent, history);
  }
  for (const [path, text] of Object.entries(files)) {
    if (text === null) state.files.delete(path);
    else state.files.set(path, text);
  }
}
