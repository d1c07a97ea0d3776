import { setTimeout as sleep } from "node:timers/promises";
import { bringsFiles } from "../agents/agent-input.ts";
import { mayCall } from "../agents/required-scopes.ts";
import { onAbort } from "../base/abort.ts";
import { AgentServeError, messageOf } from "../base/errors.ts";
import { isJsonObject, type JsonObject } from "../base/json.ts";
import { textOf } from "../messages/messages.ts";
import { claimsNamed } from "../project/cards/caller-values.ts";
import type { LiveRun } from "../run/live-run.ts";
import type { Started } from "../run/record.ts";
import type { RunRequest } from "../run/request.ts";
import type { RunEvent } from "../run/view.ts";
import type { AdoptedRun, RunSignal, Store } from "../store/store.ts";
import type { Catalog, PublishedAgent } from "./catalog.ts";
import { type Admission, Execution, type Services } from "./execution.ts";
import type { HarnessOptions, RunHandle, Runs } from "./harness.ts";
import { Instance } from "./instance.ts";
import { InstanceClaim } from "./instance-claim.ts";
import { type Instances, mintId } from "./instances.ts";
import type { ShownQuestions } from "./questions.ts";
import { rateLimit } from "./rate-limit.ts";
import { retryWhileAway } from "./record-writer.ts";
import { RunPool } from "./run-pool.ts";
import { cancelled } from "./run-result.ts";
import { TurnQueue } from "./turn-queue.ts";

const DRAIN_POLL_MS = 25;
const HANDOVER_MS = 5000;
/** How long a run that waits for a person may hold up its conversation before later calls are refused. */
const HELD_UP_MS = 600_000;

export interface DispatcherServices extends Services {
  readonly instances: Instances;
  readonly shown: ShownQuestions;
  /** Whether the operator asked that no text be recorded. */
  readonly dropsText: boolean;
  runsCommand(words: string): string;
  /** The cards as they are now. */
  catalog(): Catalog;
}

/** Admits runs, and knows those that are unfinished in this process. */
export class Dispatcher {
  readonly pool: RunPool;
  readonly live = new Map<string, Execution>();
  readonly watchers = new Set<(run: LiveRun, event?: RunEvent) => void>();
  draining = false;
  readonly #services: DispatcherServices;
  readonly #countRun: ((principal: string) => void) | undefined;
  /** Finding an instance takes one call longer than another, and they must still join its queue as they came. */
  readonly #arrivals = new TurnQueue();
  /** Signals for adopted runs that have not begun here yet. */
  readonly #early = new Map<string, RunSignal[]>();

  constructor(options: HarnessOptions, services: DispatcherServices) {
    const { limits } = options.project.config;
    this.pool = new RunPool(options.maxRuns ?? limits.maxRuns, options.maxQueued ?? limits.maxQueued);
    this.#services = services;
    this.#countRun = options.rateLimit && rateLimit(options.rateLimit);
  }

  start(request: RunRequest): Promise<RunHandle> {
    const { principal, agent, front } = request;
    return this.#start(request).catch((error: unknown) => {
      const code = error instanceof AgentServeError ? error.code : "internal";
      const called =
        agent ??
        this.#services
          .catalog()
          .visibleTo(principal)
          .find(({ isDefault }) => isDefault)?.name;
      this.#services.governance.refused({ code, principal: principal.name, agent: called, front });
      throw error;
    });
  }

  async #start(request: RunRequest): Promise<RunHandle> {
    const { principal, instance: ref = {} } = request;
    const { instances, governance } = this.#services;
    const catalog = this.#services.catalog();
    this.refuseIfDraining();
    const agent = catalog.find(request.agent, principal);
    this.#countRun?.(principal.name);
    const inConversation = ref.conversation !== undefined || ref.key !== undefined || ref.isChat || undefined;
    const conversations = agent.conversations(inConversation === true);
    // Before it takes its place, so that a slow file holds up no other call.
    const hasFiles = request.attachments?.length || bringsFiles(agent.card, request.input);
    const withFiles = hasFiles
      ? await instances.keepAlive(ref.session, this.#readFiles(catalog, agent, request))
      : undefined;
    const arrival = this.#arrivals.join(conversations.length > 0 ? instances.namesOf(ref, principal) : []);
    try {
      const input = withFiles ?? (await catalog.inputFor(agent, request.input));
      await governance.admitRun(principal.name, agent.card.name);
      const instance = await instances.resolve(ref, principal);
      if (arrival.ready) await arrival.ready;
      return this.#admit(request, { ...input, inConversation }, { catalog, agent, instance });
    } finally {
      arrival.release();
    }
  }

  /** Takes up a stored run whose process is gone. */
  async adopt({ record, lease, cancelled: isCancelled }: AdoptedRun, store: Store): Promise<void> {
    const { instances, log, closing } = this.#services;
    const started = record[0] as Started;
    const { id, principal, instance: info } = started;
    this.#early.set(id, []);
    try {
      // This process may have stalled, lost the run, and got it back.
      const stale = this.live.get(id);
      this.lose(id);
      await stale?.result;
      const catalog = this.#services.catalog();
      const agent = isCancelled ? cancelled() : resumable(started, catalog.find(started.agent, { name: principal }));
      const conversations =
        agent instanceof AgentServeError ? undefined : agent.conversations(started.inConversation === true);
      const find = async (): Promise<Instance> =>
        info && conversations ? instances.findOrCreate(info.id, info.kind, info.principal, info.data) : new Instance();
      const instance = await retryWhileAway(find, () => !closing.aborted);
      this.refuseIfDraining();
      const claim = new InstanceClaim(instance, conversations ?? [], instances, this.#services.store);
      this.#launch({ record, catalog, agent, claim, seat: this.pool.seat(principal), held: { store, lease } });
      if (conversations)
        log.info(`Taking up a run of ${started.agent} again.`, { run: id, agent: started.agent, principal });
      for (const signal of this.#early.get(id) ?? []) this.deliver(id, signal);
    } catch (error) {
      log.warn(`A stored run could not be taken up: ${messageOf(error)}`, { run: id });
      await store.releaseRun(lease).catch(() => {});
    } finally {
      this.#early.delete(id);
    }
  }

  deliver(id: string, signal: RunSignal): void {
    const run = this.live.get(id)?.run;
    if (!run) this.#early.get(id)?.push(signal);
    else if (signal.type === "cancel") run.abort(cancelled());
    else {
      // The cards may have been reloaded since the run began, and whoever passed the answer on may have other ones.
      const card = this.#services.catalog().published(run.started.agent)?.card;
      if (!card || mayCall(signal.scopes ?? run.started.scopes, card))
        run.answer(signal.questionId, signal.answer, signal.by);
      else if (!signal.scopes) run.abort(lacksScope(run.started));
    }
  }

  lose(id: string): void {
    this.live.get(id)?.run.abort(new AgentServeError("lease_lost", `Another server has taken over run ${id}.`));
  }

  queueOf(id: string): ReturnType<Runs["queueOf"]> {
    const queued = this.live.get(id);
    if (queued?.run.fold.state !== "queued") return undefined;
    const [ahead] = this.#sharing(queued.claim.instance, queued.claim.conversations);
    if (ahead && ahead !== queued.run) {
      const isTheirs = ahead.started.principal === queued.run.started.principal;
      const doing = ahead.fold.state === "waiting" ? "waits for a person" : "is still at work";
      const reason = `${isTheirs ? "An earlier run" : "Another caller's run"} holds this conversation, and ${doing}.`;
      return { reason, runId: isTheirs ? ahead.id : undefined };
    }
    return queued.lacksSlot ? { reason: "The server is at its limit of runs at once (--max-runs)." } : undefined;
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
    const deadline = performance.now() + seconds * 1000;
    while (this.live.size > 0 && performance.now() < deadline + HANDOVER_MS) {
      // A person may take days, so there is no use in waiting for one.
      for (const execution of this.live.values()) {
        if (performance.now() >= deadline || (execution.isStored && execution.run.onlyWaits)) execution.stop();
      }
      await sleep(DRAIN_POLL_MS);
    }
  }

  async #readFiles(catalog: Catalog, agent: PublishedAgent, request: RunRequest): Promise<Pick<Started, "message">> {
    const { runtime, closing } = this.#services;
    const reading = new AbortController();
    const { signal } = reading;
    const unlinks = [request.signal, closing].map((outer) => onAbort(outer, () => reading.abort(cancelled())));
    try {
      return { message: await (await runtime()).readFiles(catalog, agent, { ...request, signal }) };
    } catch (error) {
      this.refuseIfDraining();
      throw error;
    } finally {
      for (const unlink of unlinks) unlink();
    }
  }

  #admit(
    request: RunRequest,
    input: Pick<Started, "message" | "arguments" | "inConversation">,
    { catalog, agent, instance }: { catalog: Catalog; agent: PublishedAgent; instance: Instance },
  ): RunHandle {
    const { principal, front, data, key, trace, clientWorkspace, approveAll, onEvent } = request;
    const { instances, shown, store, log } = this.#services;
    this.refuseIfDraining();
    const conversations = agent.conversations(input.inConversation === true);
    const notice = this.pool.counts.waiting > 0 ? this.#heldUp(instance, conversations, principal.name) : undefined;
    try {
      this.pool.makeRoom(principal.name, instance.queue.isTaken(conversations));
    } catch (error) {
      if (request.instance?.conversation === true) void instances.remove(instance);
      throw error;
    }
    const { id = mintId("run"), context } = request;
    const isStorable = isPlainData(context);
    // With no text to be recorded and no history to keep, a title would be the only copy of the message.
    const title = this.#services.dropsText && conversations.length === 0 ? "" : textOf(input.message.content);
    instance.open(agent.card.name, title);
    const conversationId = instance.info?.kind === "conversation" ? instance.id : undefined;
    const started: Started = {
      ...{ type: "started", at: Date.now(), id, agent: agent.card.name, cardHash: agent.hash() },
      ...{ principal: principal.name, scopes: principal.scopes, front },
      ...{ instance: instance.info, conversationId, data, key, trace, clientWorkspace, approveAll },
      ...{ claims: principal.claims, baseUrl: request.caller?.baseUrl },
      quotedClaims: claimsNamed(agent.callerNames, principal.claims),
      context: isStorable ? context && structuredClone(context) : undefined,
      borrows: request.host || !isStorable ? true : undefined,
      embedsFiles: request.embedsFiles || !this.#services.archive.keepsContent || undefined,
      dropsText: this.#services.dropsText || undefined,
      // Last, as each field after a spread is added on V8's slow path.
      ...input,
    };
    const claim = new InstanceClaim(instance, conversations, instances, store);
    const seat = this.pool.seat(principal.name, (refusal) => run.abort(refusal));
    // A burst of calls must find the slots taken, though none of them has begun.
    if (!claim.ready) seat.take();
    const execution = this.#launch({ record: [started], catalog, agent, claim, seat, request, notice });
    const { run, result } = execution;
    if (onEvent) {
      run.listeners.add((event) => {
        const isSeen = onEvent(event) !== false;
        if (isSeen && event.type === "question") void shown.mark(id, [event.question]);
      });
    }
    const letGo = instances.hold(request.instance?.session);
    if (letGo) void result.then(letGo);
    return {
      ...{ id, conversationId, result },
      view: () => run.fold.view(),
      files: () => execution.files,
      detach: () =>
        execution.detach().catch(async (error: unknown) => {
          run.abort(cancelled());
          await result;
          throw error;
        }),
      tryDetach: () =>
        execution.detach().catch((error) => log.warn(`A run could not be stored: ${messageOf(error)}`, { run: id })),
    };
  }

  /** What to tell a call that would queue behind a waiting run. One forgotten approval must not hang every later call. */
  #heldUp(instance: Instance, conversations: readonly string[], principal: string): string | undefined {
    for (const run of this.#sharing(instance, conversations)) {
      if (run.waitingSince === undefined) continue;
      const isTheirs = run.started.principal === principal;
      const reason = `This conversation is held by ${isTheirs ? `run ${run.id}` : "another run"}, which waits for a person.`;
      if (Date.now() - run.waitingSince < HELD_UP_MS) return reason;
      const hint = `Answer it, or end it with: agent-serve runs cancel ${isTheirs ? run.id : "<id>"}`;
      throw new AgentServeError("overloaded", reason, { hint });
    }
    return undefined;
  }

  /** The runs that take turns on these conversations, oldest first. */
  *#sharing(instance: Instance, conversations: readonly string[]): Generator<LiveRun> {
    for (const { run, claim } of this.live.values()) {
      if (claim.instance === instance && claim.conversations.some((name) => conversations.includes(name))) yield run;
    }
  }

  #launch(admission: Admission): Execution {
    const execution = new Execution(admission, this.#services, () => this.live.delete(run.id));
    const { run } = execution;
    this.live.set(run.id, execution);
    const tell = (event?: RunEvent): void => {
      if (!execution.handedOver) for (const watcher of this.watchers) watcher(run, event);
    };
    run.listeners.add(tell);
    tell();
    return execution;
  }
}

/** Whether JSON would give it back as it is, but for fields that are `undefined`. */
function isPlainData(value: unknown): boolean {
  let isPlain = true;
  function look(this: JsonObject, key: string, written: unknown): unknown {
    const given = this[key];
    const isContainer =
      Array.isArray(given) || (isJsonObject(given) && Object.getPrototypeOf(given) === Object.prototype);
    isPlain &&= isContainer || given == null || ["string", "boolean"].includes(typeof given) || Number.isFinite(given);
    return isPlain ? written : undefined;
  }
  try {
    JSON.stringify(value, look);
    return isPlain;
  } catch {
    return false;
  }
}

/** The agent, or why the stored run cannot go on with it. */
function resumable(started: Started, agent: PublishedAgent): PublishedAgent | AgentServeError {
  if (!mayCall(started.scopes, agent.card)) return lacksScope(started);
  if (!started.borrows) return agent;
  return new AgentServeError(
    "shutting_down",
    "The server stopped during this run, and the run cannot be taken up again.",
  );
}

function lacksScope({ agent, principal }: Started): AgentServeError {
  return new AgentServeError("forbidden", `"${agent}" now requires a scope that ${principal} did not have.`);
}
