import { setTimeout as sleep } from "node:timers/promises";
import { AgentServeError, messageOf } from "../base/errors.ts";
import { clip } from "../base/text.ts";
import { textOf } from "../messages/messages.ts";
import type { RunEvent, RunView } from "../run/view.ts";
import type { AdoptedRun, RunSignal, Store } from "../store/store.ts";
import type { Catalog } from "./catalog.ts";
import { Execution, type Plan, type Services, type StoredRequest } from "./execution.ts";
import type { HarnessOptions, Run, RunObserver, RunRequest } from "./harness.ts";
import { heldUpBy } from "./held-up.ts";
import { mintId } from "./ids.ts";
import { Instance } from "./instance.ts";
import { LiveRun } from "./live-run.ts";
import { rateLimit } from "./rate-limit.ts";
import { patiently } from "./run-journal.ts";
import { RunPool } from "./run-pool.ts";
import { cancelled } from "./run-result.ts";

const MOST_RECENT = 100;
const INPUT_SHOWN = 2000;
const DRAIN_POLL_MS = 25;
const HANDOVER_MS = 5000;

/** Admits runs, and knows those of this process. */
export class Dispatcher {
  readonly pool: RunPool;
  readonly live = new Map<string, Execution>();
  /** The last finished runs, which need not be in the store. */
  readonly recent = new Map<string, RunView>();
  readonly watchers = new Set<(run: LiveRun) => void>();
  draining = false;
  readonly #services: Services;
  readonly #observers: readonly RunObserver[];
  readonly #countRun: ((principal: string) => void) | undefined;
  /** Signals for adopted runs that have not begun here yet. */
  readonly #early = new Map<string, RunSignal[]>();

  constructor(options: HarnessOptions, services: Services) {
    const { limits } = options.project.config;
    this.pool = new RunPool(options.maxRuns ?? limits.maxRuns, options.maxQueued ?? limits.maxQueued);
    this.#services = services;
    this.#observers = options.observers ?? [];
    this.#countRun = options.rateLimit && rateLimit(options.rateLimit);
  }

  async start(catalog: Catalog, request: RunRequest): Promise<Run> {
    const { principal, host, approveAll = false, trace } = request;
    const { instances } = this.#services;
    this.refuseIfDraining();
    const entry = catalog.find(request.agent, principal);
    this.#countRun?.(principal.name);
    const given = await catalog.inputFor(entry, request.input);
    const instance = await instances.resolve(request.instance ?? {}, principal);
    this.refuseIfDraining();
    const notice =
      this.pool.counts.waiting > 0
        ? heldUpBy(this.live.values(), instance, entry.conversations, principal.name)
        : undefined;
    const ticket = instance.queue.join(entry.conversations);
    try {
      this.pool.makeRoom(principal.name, ticket.ready !== undefined);
    } catch (error) {
      ticket.release();
      if (request.instance?.conversation === true) await instances.remove(instance);
      throw error;
    }

    const conversationId = instance.record?.kind === "conversation" ? instance.id : undefined;
    const { front, data } = request;
    const input = clip(textOf(given.message.content), INPUT_SHOWN);
    const identity = { id: mintId("run"), agent: entry.card.name, principal: principal.name, createdAt: Date.now() };
    const run = new LiveRun({ ...identity, front, conversationId, data, input }, this.#services.log);
    // What an editor lends cannot be had again after a restart.
    const resumable = !host && (request.detachable === true || entry.info.canPause || approveAll);
    const stored: StoredRequest = {
      ...given,
      scopes: principal.scopes,
      instance: instance.record,
      approveAll,
      resumable,
      trace,
    };
    const seat = this.pool.seat(principal.name, (refusal) => run.abort(refusal));
    // A burst of calls must find the slots taken, though none of them has begun.
    if (!ticket.ready) seat.take();
    const { signal, stream, caller } = request;
    const execution = this.#launch(run, {
      signal,
      stream,
      caller,
      host,
      catalog,
      entry,
      instance,
      ticket,
      seat,
      notice,
      request: stored,
    });
    if (request.onEvent) run.listeners.add(request.onEvent);
    const letGo = instances.hold(request.instance?.session);
    if (letGo) void execution.result.then(letGo);
    return { id: identity.id, conversationId, result: execution.result, detach: () => execution.detach() };
  }

  /** Takes up a stored run whose process is gone. */
  async adopt(catalog: Catalog, adopted: AdoptedRun, store: Store): Promise<void> {
    const { instances, log, closing } = this.#services;
    const { id, agent, principal, front, conversationId, data, input, createdAt } = adopted.view;
    const request = adopted.request as StoredRequest;
    this.#early.set(id, []);
    try {
      // This process may have stalled, lost the run, and got it back.
      const stale = this.live.get(id);
      this.lose(id);
      await stale?.result;
      const entry = catalog.find(agent, { name: principal });
      const { instance: record } = request;
      const find = async (): Promise<Instance> =>
        record ? instances.findOrCreate(record.id, record.kind, record.principal, record.data) : new Instance();
      const instance = await patiently(find, () => !closing.aborted);
      this.refuseIfDraining();
      const run = new LiveRun(
        { id, agent, principal, front, conversationId, data, input, createdAt },
        log,
        adopted.view,
      );
      const place = { ticket: instance.queue.join(entry.conversations), seat: this.pool.seat(principal) };
      this.#launch(run, { ...place, catalog, entry, instance, request, adopted: { store, run: adopted } });
      log.info(`Taking up a run of ${agent} again.`, { run: id, agent, principal });
      for (const signal of this.#early.get(id) ?? []) this.deliver(id, signal);
    } catch (error) {
      log.warn(`A stored run could not be taken up: ${messageOf(error)}`, { run: id });
      await store.releaseRun(adopted.lease).catch(() => {});
    } finally {
      this.#early.delete(id);
    }
  }

  deliver(id: string, signal: RunSignal): void {
    const execution = this.live.get(id);
    if (!execution) this.#early.get(id)?.push(signal);
    else if (signal.type === "cancel") execution.run.abort(cancelled());
    // The signal stays in the store, so a successor gets it again if this write fails.
    else execution.answer(signal.questionId, signal.answer).catch(() => {});
  }

  lose(id: string): void {
    this.live.get(id)?.run.abort(new AgentServeError("lease_lost", `Another server has taken over run ${id}.`));
  }

  refuseIfDraining(): void {
    if (!this.draining) return;
    throw new AgentServeError("shutting_down", "The server is shutting down.", {
      hint: "Retry in 1 s.",
      retryAfterSeconds: 1,
    });
  }

  async drain(seconds: number): Promise<void> {
    this.draining = true;
    const deadline = Date.now() + seconds * 1000;
    while (this.live.size > 0 && Date.now() < deadline + HANDOVER_MS) {
      // A person may take days, so there is no use in waiting for one.
      for (const execution of this.live.values()) {
        if (Date.now() >= deadline || (execution.isKept && execution.run.onlyWaits)) execution.stop();
      }
      await sleep(DRAIN_POLL_MS);
    }
  }

  #launch(run: LiveRun, plan: Omit<Plan, "traceOf">): Execution {
    const { id } = run.identity;
    const observing = this.#observers.map((observe) => observe(run.view(), plan.request.trace));
    const tracer = observing.find((observer) => observer.traceOf);
    const traceOf: Plan["traceOf"] = (stepId) => tracer?.traceOf?.(stepId) ?? plan.request.trace ?? {};
    const execution = new Execution(run, { ...plan, traceOf }, this.#services);
    this.live.set(id, execution);
    const tell = (): void => {
      for (const watcher of this.watchers) watcher(run);
    };
    const track = (event: RunEvent): void => {
      if (event.type === "finished") this.#retire(execution);
      if (event.type !== "text" && event.type !== "thought" && !execution.handedOver) tell();
    };
    // The run is retired before anybody hears that it has finished, so that they find it as it ended.
    run.listeners.add(track);
    for (const observer of observing) run.listeners.add((event) => observer.onEvent(event));
    tell();
    return execution;
  }

  #retire({ run, handedOver }: Execution): void {
    this.live.delete(run.identity.id);
    if (handedOver) return;
    this.recent.set(run.identity.id, run.view());
    const [oldest] = this.recent.keys();
    if (this.recent.size > MOST_RECENT && oldest) this.recent.delete(oldest);
  }
}
