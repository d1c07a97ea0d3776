import { untilAborted } from "../base/abort.ts";
import type { Block, Message } from "../messages/messages.ts";
import type { LiveRun } from "../run/live-run.ts";
import type { Commit, Store } from "../store/store.ts";
import type { Instance } from "./instance.ts";
import type { Instances } from "./instances.ts";
import type { Ticket } from "./turn-queue.ts";

/** Stands for the scratch files among the conversations, since no agent can have this name. */
const FILES = "/files";

/** One run's hold on the conversations of its instance: its turn in this process, and among the others on the store. */
export class InstanceClaim {
  readonly instance: Instance;
  readonly conversations: readonly string[];
  /** Unset when nobody in this process is ahead. */
  readonly ready: Promise<unknown> | undefined;
  readonly #instances: Instances;
  readonly #store: () => Promise<Store>;
  readonly #tickets: Ticket[];
  readonly #locks: { readonly keys: readonly string[]; release(): Promise<void> }[] = [];
  #locking: Promise<void> | undefined;
  #released = false;

  constructor(instance: Instance, conversations: readonly string[], instances: Instances, store: () => Promise<Store>) {
    this.instance = instance;
    this.conversations = conversations;
    this.#instances = instances;
    this.#store = store;
    this.#tickets = [instance.queue.join(conversations)];
    this.ready = this.#tickets[0]?.ready;
    instance.busy++;
    instance.runs++;
  }

  /** Whether a run that succeeds will leave a turn in the store. */
  get keepsTurn(): boolean {
    const { info } = this.instance;
    return info !== undefined && (info.kind === "conversation" || this.conversations.length > 0);
  }

  /** Whether the store may have turns that this process has not seen. */
  get mayBeBehind(): boolean {
    return this.instance.stored || this.#instances.isOpenToOthers(this.instance);
  }

  /** Waits for other processes to finish with the conversations, and reads what they added. */
  async catchUp(signal: AbortSignal, onWait: () => void): Promise<void> {
    if (this.#instances.isOpenToOthers(this.instance)) await this.#lockConversations(signal, onWait);
    await this.instance.catchUp(await this.#store());
    this.#instances.touch(this.instance);
  }

  /** Comes before the run is stored, after which other processes may learn of its instance. */
  async publish(signal: AbortSignal, hasBegun: boolean): Promise<void> {
    const { instance } = this;
    // The caller may be given the conversation's id before its first turn is done.
    if (instance.info?.kind === "conversation" && !instance.stored) {
      if (!this.ready || hasBegun) await this.#lockConversations(signal);
      await this.#instances.store(instance);
    } else if (hasBegun && !this.#locking) {
      // It may have begun before there was a store in which to take its turn.
      await this.#store();
      if (this.#instances.isOpenToOthers(instance)) await this.#lockConversations(signal);
    }
  }

  /** What the run adds. Runs of other agents may have written files meanwhile, so writers take turns from here on. */
  async change({ draft, signal, started }: LiveRun, answer: readonly Block[]): Promise<Commit["change"]> {
    if (draft.scratch.edits.size > 0 && this.instance.info) {
      // This is tried again while the store is away, and must not queue behind itself.
      const ticket = this.#tickets[1] ?? this.instance.queue.join([FILES]);
      if (this.#released) ticket.release();
      this.#tickets[1] = ticket;
      if (ticket.ready) await untilAborted(ticket.ready, signal);
      const isLocked = this.#locks.some(({ keys }) => keys.includes(`${this.instance.id}/${FILES}`));
      if (!isLocked && this.#instances.isOpenToOthers(this.instance)) await this.#lock([FILES], signal);
      if (this.mayBeBehind) await this.instance.catchUp(await this.#store());
    }
    const change = draft.change(this.instance.info?.kind === "shared");
    if (!this.instance.isConversation || (!change?.turns.length && started.dropsText)) return change;
    const { id: runId, agent, message } = started;
    const hasOwnTurn = started.arguments === undefined && change?.turns.at(-1)?.agent === agent;
    const messages: Message[] | undefined = hasOwnTurn
      ? undefined
      : [message, { role: "assistant", content: [...answer] }];
    return { turns: [], files: {}, ...change, call: { runId, agent, messages } };
  }

  /** The instance's part of the run's commit, if there is anything to keep. */
  commitOf(change: Commit["change"]): Pick<Commit, "instance" | "change" | "locks"> | undefined {
    const hasNews = change !== undefined || this.instance.info?.kind === "conversation";
    if (!hasNews || !this.#instances.isCurrent(this.instance)) return undefined;
    return { instance: this.#instances.renewed(this.instance), change, locks: this.#locks.flatMap(({ keys }) => keys) };
  }

  async release(): Promise<void> {
    this.#released = true;
    for (const lock of this.#locks) await lock.release();
    for (const ticket of this.#tickets) ticket.release();
    this.#instances.leave(this.instance);
  }

  #lockConversations(signal: AbortSignal, onWait?: () => void): Promise<void> {
    this.#locking ??= this.#lock(this.conversations, signal, onWait).catch((error: unknown) => {
      this.#locking = undefined;
      throw error;
    });
    return this.#locking;
  }

  async #lock(names: readonly string[], signal: AbortSignal, onWait?: () => void): Promise<void> {
    if (names.length === 0) return;
    const keys = names.map((name) => `${this.instance.id}/${name}`);
    const release = await (await this.#store()).lock(keys, signal, onWait);
    if (this.#released) return release();
    this.#locks.push({ keys, release });
  }
}
