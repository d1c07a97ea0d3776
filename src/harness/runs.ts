import { setTimeout as sleep } from "node:timers/promises";
import { mayCall } from "../agents/required-scopes.ts";
import { onAbort, timerDelay } from "../base/abort.ts";
import { AgentServeError, choiceHint, hasCode } from "../base/errors.ts";
import type { LiveRun } from "../run/live-run.ts";
import type { Entry, Question } from "../run/record.ts";
import { Fold, type RunEvent, type RunSummary, type RunView, wholeStep } from "../run/view.ts";
import {
  matchesFilter,
  newestFirst,
  type ReadOptions,
  type RunFilter,
  type RunSignal,
  type StoreSource,
} from "../store/store.ts";
import type { Dispatcher, DispatcherServices } from "./dispatcher.ts";
import type { Asker, Principal, Runs, WaitingApproval, WhichQuestion } from "./harness.ts";
import { approversOf, mayApprove, vetAnswer } from "./questions.ts";

const POLL_MS = 200;
const SIGNAL_WAIT_MS = 3000;
const LISTED = 50;
const PAGE = 500;

/** Reads and steers runs, whether they are at work here, have ended here, or are only in the store. */
export function runsOf(dispatcher: Dispatcher, services: DispatcherServices, source: StoreSource): Runs {
  const { live } = dispatcher;
  const { archive, shown, governance } = services;

  const readStored = async (id: string, options?: ReadOptions): Promise<Entry[]> =>
    source.exists() ? (await source.open()).readRun(id, options) : [];

  /** Gives a way to look at the run again and again, which reads from the store only what is new. */
  function reader(id: string, asker: Asker): { view(): Promise<RunView>; fold(): Fold | undefined } {
    let [execution, stored] = [live.get(id), undefined as Fold | undefined];
    const catchUp = async (): Promise<RunView | undefined> => {
      const entries = await readStored(id, { from: stored?.length ?? 0 });
      if (stored) for (const entry of entries) stored.add(entry);
      else if (entries.length > 0) stored = new Fold(entries);
      return stored?.view();
    };
    return {
      async view() {
        // One who saw the run at work here gets its answer, recorded or not.
        execution = live.get(id) ?? (execution?.handedOver ? undefined : execution);
        const view = execution?.run.fold.view() ?? (await archive.find(id, catchUp));
        if (view && owns(asker, view)) return view;
        throw view && asker !== "operator" ? refused(asker, view, unknownRun(id)) : unknownRun(id);
      },
      fold: () => execution?.run.fold ?? stored,
    };
  }

  /** Looks at the run after each of its events, or now and then if another process has it, until `done`. */
  async function until(
    id: string,
    asker: Asker,
    done: (view: RunView) => boolean,
    ms: number,
    signal?: AbortSignal,
  ): Promise<RunView> {
    const deadline = performance.now() + ms;
    const changes = ({ type }: RunEvent): boolean => type === "question" || type === "answered" || type === "finished";
    for (const run = reader(id, asker); ; ) {
      const view = await run.view();
      const left = deadline - performance.now();
      if (done(view) || left <= 0 || signal?.aborted) return view;
      const here = live.get(id)?.run;
      if (!here) await sleep(Math.min(POLL_MS, left));
      else if (here.fold.state === view.state) await listen(here, changes, signal, left);
    }
  }

  /** Another process acts on a signal a moment later, and the caller should find it done. */
  async function signalElsewhere(id: string, signal: RunSignal, done: (view: RunView) => boolean): Promise<void> {
    await (await source.open()).signalRun(id, signal);
    await until(id, "operator", done, SIGNAL_WAIT_MS);
  }

  function refused(
    { name }: Principal,
    { id, agent }: RunSummary,
    error: AgentServeError,
    action?: "approve",
  ): AgentServeError {
    governance.refused({ code: error.code, principal: name, agent, run_id: id, action });
    return error;
  }

  async function showing<Run extends RunSummary>(run: Run): Promise<Run> {
    if (run.questions.length > 0) await shown.mark(run.id, run.questions);
    return run;
  }

  async function recordOf(id: string, asker: Asker, inputs: string | true): Promise<readonly Entry[]> {
    await reader(id, asker).view();
    await archive.flush();
    const record = live.get(id)?.run.record ?? (await readStored(id, { inputs }));
    if (record.length > 0) return record;
    throw new AgentServeError("not_recorded", `Run ${id} was not recorded.`, { hint: "The setting is --record." });
  }

  async function find(id: string, asker: Asker, which: WhichQuestion): Promise<{ question: Question; view: RunView }> {
    const run = reader(id, which.kind ? "operator" : asker);
    const view = await run.view();
    const catalog = services.catalog();
    const approver = asker === "operator" || owns(asker, view) ? undefined : asApprover(asker, view, which);
    const fold = run.fold();
    if (!fold) throw new AgentServeError("not_waiting", `Run ${id} is not waiting for an answer. It is ${view.state}.`);
    const card = catalog.published(view.agent)?.card;
    if (asker !== "operator" && !approver && card && !mayCall(asker.scopes, card)) {
      const hint = `It requires: ${card.requiredScopes.join(", ")}. The run can still be cancelled.`;
      throw refused(
        asker,
        view,
        new AgentServeError("forbidden", `You lack a scope to go on with "${view.agent}".`, { hint }),
      );
    }
    return { question: await shown.questionFor(fold, which, approver), view };
  }

  /** The questions of another's run that the principal may decide. To one who could decide none, it does not exist. */
  function asApprover(
    principal: Principal,
    view: RunView,
    { questionId }: WhichQuestion,
  ): { name: string; questions: Question[] } {
    const catalog = services.catalog();
    const may = (approvers: readonly string[] | undefined): boolean => mayApprove(principal, view.principal, approvers);
    const meant = view.questions.filter(({ id, kind }) => kind === "approval" && id === (questionId ?? id));
    const questions = meant.filter((question) => may(approversOf(question, catalog)));
    // Another approver may have been quicker, which is no fault of this one.
    const isApprover = catalog.reachedFrom(view.agent)?.some(({ approvers }) => may(approvers));
    if (questions.length === 0 && !isApprover && !governance.includes(principal))
      throw refused(principal, view, unknownRun(view.id), "approve");
    const [other] = questions.length === 0 ? meant : [];
    if (other) throw refused(principal, view, notTheirs(approversOf(other, catalog)), "approve");
    return { name: principal.name, questions };
  }

  const runs: Runs = {
    question: async (id, asker, which = {}) => (await find(id, asker, which)).question,
    once: (key, start) => import("./idempotency.ts").then(({ runOnce }) => runOnce(key, start, runs, source)),
    get: async (id, asker) => showing(await reader(id, asker).view()),
    peek: (id, asker) => reader(id, asker).view(),

    record: (id, asker) => recordOf(id, asker, true),

    async step(id, stepId, asker) {
      const record = await recordOf(id, asker, stepId);
      const step = wholeStep(record, stepId);
      if (step) return step;
      const ids = [...new Fold(record).steps.keys()];
      const reason = `Run ${id} has no step ${JSON.stringify(stepId.slice(0, 100))}.`;
      throw new AgentServeError("unknown_run", reason, { hint: choiceHint(stepId, ids) });
    },

    async file(id, name, asker) {
      const { result } = await reader(id, asker).view();
      const { embeddedFile } = await import("../run/output-files.ts");
      const names = result?.files?.map((file) => file.name) ?? [];
      const isListed = result !== undefined && names.includes(name);
      const file = isListed && (embeddedFile(result, name) ?? (await (await source.open()).readRunFile(id, name)));
      if (file) return file;
      const reason = `Run ${id} has no file ${JSON.stringify(name.slice(0, 100))}.`;
      const hint = isListed ? "It may have expired." : names.length > 0 ? choiceHint(name, names) : undefined;
      throw new AgentServeError("unknown_run", reason, { hint });
    },

    async list(asker, { cursor, limit = LISTED, shows = false, ...query } = {}) {
      const principal = asker === "operator" ? query.principal : asker.name;
      const filter: RunFilter = {
        ...query,
        principal,
        before: cursor === undefined ? undefined : placeOf(cursor),
        limit: limit + 1,
      };
      await archive.flush();
      const stored = source.exists() ? await (await source.open()).listRuns(filter) : [];
      const atWork = [...live.values()].flatMap(({ run: { fold, record } }) => {
        const summary = owns(asker, fold.started) ? fold.summary() : undefined;
        return summary && matchesFilter(filter, summary, record) ? [summary] : [];
      });
      const known = [...stored.filter(({ id }) => !live.has(id)), ...archive.recent(filter), ...atWork];
      // Past the last run that the store gave, there may be stored ones that it has not.
      const edge = stored[limit];
      const found = [...new Map(known.map((run) => [run.id, run])).values()].sort(newestFirst);
      const listed = found.filter((run) => !edge || newestFirst(run, edge) < 0).slice(0, limit);
      const last = listed.at(-1) ?? stored[limit - 1];
      if (shows) for (const run of listed) await showing(run);
      return {
        runs: listed,
        nextCursor: last && (edge || found.length > limit) ? `${last.createdAt}.${last.id}` : undefined,
      };
    },

    wait: async (id, asker, { seconds, signal }) =>
      showing(await until(id, asker, ({ result, state }) => !!result || state === "waiting", seconds * 1000, signal)),

    async follow(id, asker, onEvent, signal) {
      const tell = newsTeller((event) => {
        if (onEvent(event) !== false && event.type === "question") void shown.mark(id, [event.question]);
      });
      const run = reader(id, asker);
      let view = await run.view();
      while (!signal.aborted) {
        const execution = live.get(id);
        if (execution) view = execution.run.fold.view();
        tell.view(view);
        if (view.result) return;
        // A live run's end is read from its view, as it may go on elsewhere.
        const relay = (event: RunEvent): boolean => {
          if (event.type !== "finished" && !execution?.handedOver) tell.event(event);
          return event.type === "finished";
        };
        await (execution ? listen(execution.run, relay, signal) : sleep(POLL_MS));
        // A store that is away for a while is no reason to stop following.
        view = await run.view().catch((error) => (hasCode(error, "store_failed") ? view : Promise.reject(error)));
      }
    },

    queueOf: (id) => dispatcher.queueOf(id),

    watch(principal, onChange, onDelta) {
      const watcher = ({ id, started, fold }: LiveRun, event?: RunEvent): void => {
        if (!owns(principal, started)) return;
        if (event && "stepId" in event) onDelta?.(id, event);
        if (event?.type !== "text" && event?.type !== "thought") onChange(fold.summary());
      };
      dispatcher.watchers.add(watcher);
      return () => dispatcher.watchers.delete(watcher);
    },

    async cancel(id, asker) {
      if ((await reader(id, asker).view()).result) return;
      const execution = live.get(id);
      if (execution) {
        dispatcher.deliver(id, { type: "cancel" });
        await execution.result;
        if (!execution.handedOver) return;
      }
      await signalElsewhere(id, { type: "cancel" }, ({ result }) => result !== undefined);
    },

    async approvals(principal) {
      const catalog = services.catalog();
      const found: WaitingApproval[] = [];
      let cursor: string | undefined;
      do {
        const page = await runs.list("operator", { state: "waiting", limit: PAGE, cursor });
        for (const { id, agent, principal: caller, updatedAt, questions } of page.runs) {
          const theirs = questions
            .filter((question) => question.kind === "approval")
            .filter((question) => mayApprove(principal, caller, approversOf(question, catalog)));
          await shown.mark(id, theirs, caller === principal.name ? undefined : principal.name);
          found.unshift(...theirs.map((question) => ({ run: { id, agent, principal: caller, updatedAt }, question })));
        }
        cursor = page.nextCursor;
      } while (cursor);
      return found;
    },

    async answer(id, asker, { answer, by, ...which }) {
      const { question: asked, view } = await find(id, asker, which);
      const approvers = approversOf(asked, services.catalog());
      if (
        asker !== "operator" &&
        approvers &&
        answer.action === "accept" &&
        !mayApprove(asker, view.principal, approvers)
      ) {
        throw refused(asker, view, notTheirs(approvers), "approve");
      }
      const name = asker === "operator" ? asker : asker.name;
      // An approver needs none of the scopes that a caller does.
      const scopes = asker !== "operator" && owns(asker, view) ? asker.scopes : undefined;
      const checked = await vetAnswer(asked, answer, by, services.runsCommand(`approve ${id} ${asked.id}`));
      const signal = { type: "answer", questionId: asked.id, answer: checked, by: name, scopes } as const;
      const execution = live.get(id);
      if (execution && !execution.handedOver) {
        dispatcher.deliver(id, signal);
        await execution.flush();
      } else await signalElsewhere(id, signal, (view) => view.questions.every((open) => open.id !== asked.id));
      await governance.settle();
      return asked;
    },
  };
  return runs;
}

function notTheirs(approvers: readonly string[] | undefined): AgentServeError {
  const who = approvers ? `somebody with the scope ${approvers.join(" or ")}, and never the caller,` : "the caller";
  return new AgentServeError("forbidden", `Only ${who} can approve this call.`);
}

function owns(asker: Asker, { principal }: Pick<RunSummary, "principal">): boolean {
  return asker === "operator" || asker.name === principal;
}

function unknownRun(id: string): AgentServeError {
  const reason = `There is no run ${JSON.stringify(id.slice(0, 100))}.`;
  return new AgentServeError("unknown_run", reason, { hint: "It may have expired." });
}

function placeOf(cursor: string): NonNullable<RunFilter["before"]> {
  const [, createdAt, id] = /^(\d{1,15})\.(\w{1,100})$/.exec(cursor) ?? [];
  if (id) return { createdAt: Number(createdAt), id };
  throw new AgentServeError("invalid_input", "This is not a cursor that a list of runs gave.", { place: "cursor" });
}

/** Resolves after the event that `isLast` picks, or else on the signal or the time. */
async function listen(
  run: LiveRun,
  isLast: (event: RunEvent) => boolean,
  signal?: AbortSignal,
  ms?: number,
): Promise<void> {
  const stops: (() => void)[] = [];
  await new Promise<void>((resolve) => {
    const listener = (event: RunEvent): void => void (isLast(event) && resolve());
    run.listeners.add(listener);
    const timer = ms === undefined ? undefined : setTimeout(resolve, timerDelay(ms));
    stops.push(
      () => run.listeners.delete(listener),
      () => clearTimeout(timer),
      onAbort(signal, resolve),
    );
  });
  for (const stop of stops) stop();
}

/** Turns views of a run into the events that a follower has not had yet. */
function newsTeller(onEvent: (event: RunEvent) => void): { view(view: RunView): void; event(event: RunEvent): void } {
  const stepStates = new Map<string, string>();
  const open = new Set<string>();
  let toldPlan: string | undefined;
  const event = (event: RunEvent): void => {
    if (event.type === "question" && open.has(event.question.id)) return;
    if (event.type === "step") stepStates.set(event.step.id, event.step.state);
    if (event.type === "plan") toldPlan = JSON.stringify(event.entries);
    if (event.type === "question") open.add(event.question.id);
    if (event.type === "answered") open.delete(event.questionId);
    onEvent(event);
  };
  const view = ({ steps, plan, questions, result }: RunView): void => {
    for (const questionId of open) {
      if (questions.every(({ id }) => id !== questionId)) event({ type: "answered", questionId });
    }
    for (const step of steps) if (stepStates.get(step.id) !== step.state) event({ type: "step", step });
    if (plan && JSON.stringify(plan) !== toldPlan) event({ type: "plan", entries: plan });
    for (const question of questions) event({ type: "question", question });
    if (result) event({ type: "finished", result });
  };
  return { view, event };
}
