import { AgentServeError } from "../base/errors.ts";

/** One run's place in the pool. The agents that it calls share it, so a parent cannot wait on its own children. */
export interface Seat {
  /** Unset if the run has its slot at once. */
  take(): Promise<void> | undefined;
  /** Lends the slot out while the run waits for a person. */
  lend(): void;
  /** Gives the slot back while the run waits for its turn at another process, which may need a slot here first. */
  requeue(): void;
  /** The caller has been promised the run, so it keeps its place whoever else comes. */
  pin(): void;
  leave(): void;
}

interface Member {
  state: "queued" | "running" | "waiting" | "gone";
  wake?: () => void;
  /** Unset once the run keeps its place whoever else comes. */
  evict: ((refusal: AgentServeError) => void) | undefined;
}

interface Account {
  running: number;
  readonly members: Set<Member>;
  /** Those that lack nothing but a slot, oldest first. */
  readonly wanting: Set<Member>;
}

const RETRY_AFTER_SECONDS = 5;

/** Bounds the runs at once and those in the queue, and shares both fairly among principals. */
export class RunPool {
  readonly counts = { queued: 0, running: 0, waiting: 0, gone: 0 };
  readonly #accounts = new Map<string, Account>();
  readonly #maxRuns: number;
  readonly #maxQueued: number;

  constructor(maxRuns: number, maxQueued: number) {
    this.#maxRuns = maxRuns;
    this.#maxQueued = maxQueued;
  }

  /** Throws `overloaded` if there is no room for one more run, which may be `behind` another on its conversation. */
  makeRoom(principal: string, behind: boolean): void {
    const { queued, running, waiting } = this.counts;
    const mine = this.#accounts.get(principal)?.members.size ?? 0;
    const mustQueue = behind || running >= this.#maxRuns;
    const isFull = (mustQueue && queued >= this.#maxQueued) || (mine > 0 && waiting >= this.#maxRuns + this.#maxQueued);
    if (!isFull) return;

    // A full queue is not first come, first served: whoever has the most gives up their newest.
    const greedier = [...this.#accounts.values()]
      .filter(({ members }) => members.size > mine + 1)
      .sort((a, b) => a.members.size - b.members.size)
      .flatMap(({ members }) => [...members]);
    const newest = greedier.findLast(({ evict }) => evict);
    // Runs that were promised cannot be given up, so a principal with none gets a place past the limit.
    const isCrowdedOut = mine === 0 && !newest && greedier.some(({ state }) => state === "queued");
    if (isCrowdedOut && queued < 2 * this.#maxQueued) return;
    const reason = `The server is busy, with ${running} runs at once and ${queued + waiting} waiting.`;
    const hint = `Retry in ${RETRY_AFTER_SECONDS} s. The settings are --max-runs and --max-queued.`;
    const refusal = new AgentServeError("overloaded", reason, { hint, retryAfterSeconds: RETRY_AFTER_SECONDS });
    if (!newest?.evict) throw refusal;
    const { evict } = newest;
    newest.evict = undefined;
    evict(refusal);
  }

  /** With no `evict`, the run never gives up its place. */
  seat(principal: string, evict?: Member["evict"]): Seat {
    const account = this.#accounts.get(principal) ?? { running: 0, members: new Set(), wanting: new Set() };
    const member: Member = { state: "queued", evict };
    this.#accounts.set(principal, account);
    account.members.add(member);
    this.counts.queued++;
    const vacate = (state: "waiting" | "queued"): void => {
      if (member.state !== "running") return;
      this.#move(member, account, state);
      this.#fill();
    };
    return {
      take: () => {
        if (member.state === "running" || member.state === "gone") return undefined;
        if (this.counts.running < this.#maxRuns) return void this.#move(member, account, "running");
        if (member.state === "waiting") this.#move(member, account, "queued");
        account.wanting.add(member);
        return new Promise((resolve) => {
          const earlier = member.wake;
          member.wake = () => resolve(earlier?.());
        });
      },
      lend: () => vacate("waiting"),
      requeue: () => vacate("queued"),
      pin: () => {
        member.evict = undefined;
      },
      leave: () => {
        if (!account.members.delete(member)) return;
        this.#move(member, account, "gone");
        if (account.members.size === 0) this.#accounts.delete(principal);
        this.#fill();
      },
    };
  }

  #move(member: Member, account: Account, state: Member["state"]): void {
    account.running += Number(state === "running") - Number(member.state === "running");
    account.wanting.delete(member);
    this.counts[member.state]--;
    this.counts[state]++;
    member.state = state;
    if (state === "running") member.evict = undefined;
  }

  /** A free slot goes to the principal with the fewest running, and among equals to the one served longest ago. */
  #fill(): void {
    if (this.counts.queued === 0 || this.counts.running >= this.#maxRuns) return;
    let neediest: [string, Account] | undefined;
    for (const entry of this.#accounts) {
      if (entry[1].wanting.size > 0 && (!neediest || entry[1].running < neediest[1].running)) neediest = entry;
    }
    if (!neediest) return;
    const [principal, account] = neediest;
    const [member] = account.wanting;
    if (!member) return;
    this.#accounts.delete(principal);
    this.#accounts.set(principal, account);
    this.#move(member, account, "running");
    member.wake?.();
    member.wake = undefined;
  }
}
