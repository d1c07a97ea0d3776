export interface Ticket {
  /** Unset when nobody is ahead. */
  readonly ready: Promise<unknown> | undefined;
  /** Leaves the queue, whether or not the turn has come. */
  release(): void;
}

/** Calls on one conversation wait their turn. A run joins all its queues at once, so no two can wait for each other. */
export class TurnQueue {
  readonly #last = new Map<string, Promise<unknown>>();

  isTaken(conversations: readonly string[]): boolean {
    return conversations.some((key) => this.#last.has(key));
  }

  join(conversations: readonly string[]): Ticket {
    if (conversations.length === 0) return { ready: undefined, release() {} };
    const ahead = conversations.flatMap((key) => this.#last.get(key) ?? []);
    const ready = ahead.length > 0 ? Promise.all(ahead) : undefined;
    let leave = (): void => {};
    const left = new Promise<void>((resolve) => {
      leave = resolve;
    });
    // One who gives up early must not let those behind it overtake those ahead.
    const done = (ready ? ready.then(() => left) : left).then(() => {
      for (const key of conversations) if (this.#last.get(key) === done) this.#last.delete(key);
    });
    for (const key of conversations) this.#last.set(key, done);
    return { ready, release: leave };
  }
}
