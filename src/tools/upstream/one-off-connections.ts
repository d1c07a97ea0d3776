import type { UpstreamContext } from "../sources.ts";
import type { ConnectionSlot } from "./connection-slot.ts";

const MOST_KEPT = 16;
const SWEEP_MS = 3000;

type Owner = UpstreamContext["instance"];

/**
 * Bounds the idle connections of conversations that had one call and may never have another, over all servers.
 * Those of sessions, and of conversations that were continued, hold state that somebody counts on, and are left alone.
 */
export class OneOffConnections {
  /** Least recently used first. */
  readonly #slots = new Map<ConnectionSlot, { readonly owner: Owner; wasIdle: boolean }>();
  #timer: NodeJS.Timeout | undefined;

  used(slot: ConnectionSlot, owner: Owner): void {
    this.#slots.delete(slot);
    if (owner.isOneOff) this.#slots.set(slot, { owner, wasIdle: false });
    this.#planSweep();
  }

  forget(slot: ConnectionSlot): void {
    this.#slots.delete(slot);
  }

  #planSweep(): void {
    if (this.#slots.size > MOST_KEPT) this.#timer ??= setTimeout(() => this.#sweep(), SWEEP_MS).unref();
  }

  /** One is closed only when a second sweep finds it idle, so that a caller has a moment to go on. */
  #sweep(): void {
    this.#timer = undefined;
    for (const [slot, { owner }] of this.#slots)
      if (!owner.isOneOff || (!owner.busy && !slot.isHeld)) this.forget(slot);
    const idle = [...this.#slots].filter(([, { owner }]) => !owner.busy);
    for (const [slot] of idle.slice(0, -MOST_KEPT).filter(([, { wasIdle }]) => wasIdle)) {
      this.forget(slot);
      slot.evict();
    }
    for (const [, entry] of idle) entry.wasIdle = true;
    this.#planSweep();
  }
}
