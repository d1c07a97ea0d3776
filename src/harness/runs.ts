import { setTimeout as sleep } from "node:timers/promises";
import { AgentServeError, hasCode } from "../base/errors.ts";
import { compileSchema } from "../base/json-schema.ts";
import type { Question, RunView } from "../run/view.ts";
import type { RunSignal, StoreSource } from "../store/store.ts";
import type { Answer } from "../tools/tool.ts";
import type { Dispatcher } from "./dispatcher.ts";
import type { Principal, Runs } from "./harness.ts";
import type { LiveRun } from "./live-run.ts";
import { newsTeller, nextChange, relay } from "./run-listening.ts";

type Asker = Principal | "operator";

const POLL_MS = 200;
const SIGNAL_WAIT_MS = 3000;
const LISTED = 50;

export function runsOf(dispatcher: Dispatcher, source: StoreSource): Runs {
  const { live, recent } = dispatcher;

  async function get(id: string, asker: Asker): Promise<RunView> {
    const local = live.get(id)?.run.view() ?? recent.get(id);
    const view = local ?? (source.exists() ? await (await source.open()).getRun(id) : undefined);
    if (view && owns(asker, view)) return view;
    throw new AgentServeError("unknown_run", `There is no run ${JSON.stringify(id.slice(0, 100))}.`, {
      hint: "It may have expired.",
    });
  }

  /** Looks at the run after each of its events, or now and then if another process has it, until `done`. */
  async function until(
    id: string,
    asker: Asker,
    done: (view: RunView) => boolean,
    ms: number,
    signal?: AbortSignal,
  ): Promise<RunView> {
    const deadline = Date.now() + ms;
    for (;;) {
      const view = await get(id, asker);
      const left = deadline - Date.now();
      if (done(view) || left <= 0 || signal?.aborted) return view;
      const execution = live.get(id);
      if (!execution) await sleep(Math.min(POLL_MS, left));
      else if (execution.run.state === view.state) await nextChange(execution.run, left, signal);
    }
  }

  /** Another process acts on a signal a moment later, and the caller should find it done. */
  async function signalElsewhere(
    id: string,
    asker: Asker,
    signal: RunSignal,
    done: (view: RunView) => boolean,
  ): Promise<void> {
    await (await source.open()).signalRun(id, signal);
    await until(id, asker, done, SIGNAL_WAIT_MS);
  }

  return {
    get,

    async list(asker, { limit = LISTED } = {}) {
      const principal = asker === "operator" ? undefined : asker.name;
      const stored = source.exists() ? await (await source.open()).listRuns({ principal, limit }) : [];
      const local = [...recent.values(), ...[...live.values()].map(({ run }) => run.view())].filter((view) =>
        owns(asker, view),
      );
      const byId = new Map([...stored, ...local].map((view) => [view.id, view]));
      return [...byId.values()]
        .reverse()
        .sort((a, b) => b.createdAt - a.createdAt)
        .slice(0, limit);
    },

    wait: (id, principal, { seconds, signal }) =>
      until(id, principal, ({ result, state }) => result !== undefined || state === "waiting", seconds * 1000, signal),

    async follow(id, principal, onEvent, signal) {
      const tell = newsTeller(onEvent);
      let view = await get(id, principal);
      while (!signal.aborted) {
        const execution = live.get(id);
        if (execution) view = execution.run.view();
        tell.view(view);
        if (view.result) return;
        if (execution) await relay(execution, tell.event, signal);
        else await sleep(POLL_MS);
        // A store that is away for a while is no reason to stop following.
        view = await get(id, principal).catch((error) =>
          hasCode(error, "store_failed") ? view : Promise.reject(error),
        );
      }
    },

    watch(principal, onChange) {
      const watcher = (run: LiveRun): void => {
        if (owns(principal, run.identity)) onChange(run.view());
      };
      dispatcher.watchers.add(watcher);
      return () => dispatcher.watchers.delete(watcher);
    },

    async cancel(id, asker) {
      if ((await get(id, asker)).result) return;
      const execution = live.get(id);
      if (execution) {
        dispatcher.deliver(id, { type: "cancel" });
        await execution.result;
        if (!execution.handedOver) return;
      }
      await signalElsewhere(id, asker, { type: "cancel" }, ({ result }) => result !== undefined);
    },

    async answer(id, asker, { questionId, answer, by }) {
      const { questions, state } = await get(id, asker);
      const question = questions.find((open) => questionId === undefined || open.id === questionId);
      if (!question)
        throw new AgentServeError("not_waiting", `Run ${id} is not waiting for that answer. It is ${state}.`);
      const checked = await vetAnswer(id, question, answer, by);
      const execution = live.get(id);
      if (execution && !execution.handedOver) return execution.answer(question.id, checked);
      const taken = (view: RunView): boolean => view.questions.every((open) => open.id !== question.id);
      await signalElsewhere(id, asker, { type: "answer", questionId: question.id, answer: checked }, taken);
    },
  };
}

function owns(asker: Asker, { principal }: Pick<RunView, "principal">): boolean {
  return asker === "operator" || asker.name === principal;
}

async function vetAnswer(id: string, question: Question, answer: Answer, by: "person" | "model"): Promise<Answer> {
  if (answer.action !== "accept") return { action: answer.action };
  if (question.kind === "approval" && by !== "person") {
    const hint = `They can run: agent-serve runs approve ${id}`;
    throw new AgentServeError("forbidden", `Only a person can approve the call of ${question.tool}.`, { hint });
  }
  if (question.kind !== "form") return { action: "accept" };
  const content = structuredClone(answer.content ?? {});
  const fault = (await compileSchema(question.schema))(content);
  if (fault) throw new AgentServeError("invalid_input", `The answer does not fit the question: ${fault}.`);
  return { action: "accept", content };
}
