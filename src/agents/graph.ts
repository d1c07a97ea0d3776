import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
// The `web` entry leaves AsyncLocalStorage off, which on Node 20 would slow every promise in the process.
import {
  Annotation,
  Command,
  END,
  GraphInterrupt,
  INTERRUPT,
  isInterrupted,
  type LangGraphRunnableConfig,
  START,
  StateGraph,
} from "@langchain/langgraph/web";
import type { Question } from "../run/view.ts";
import type { Call } from "./agent.ts";
import { JournalSaver } from "./journal-saver.ts";

/** A graph's state is plain JSON that names the node to run next. */
interface GraphState {
  readonly next: string;
}

type Nodes<State extends GraphState, Scope> = Record<
  Exclude<State["next"], "end">,
  (state: State, scope: Scope) => Promise<State>
>;

/** Runs a compiled graph to its end. `scope` reaches every node, and is not checkpointed. */
export type Graph<State, Scope> = (state: State, scope: Scope) => Promise<State>;

/**
 * Compiles a `StateGraph` that begins at its first node. If the run has a journal, each step is checkpointed under
 * the call's own step id, and a graph that was begun before goes on from there. So graphs nest without knowing it.
 */
export function compileGraph<State extends GraphState, Scope extends { readonly call: Call }>(
  nodes: Nodes<State, Scope>,
): Graph<State, Scope> {
  const schema = Annotation.Root({ state: Annotation<State> });
  const builder = new StateGraph<typeof schema, { state: State }, { state?: State }, string>(schema);
  const entries: [string, (state: State, scope: Scope) => Promise<State>][] = Object.entries(nodes);
  const ends = Object.keys(nodes);
  for (const [name, work] of entries) {
    // Routing by a command costs a third less CPU than a conditional edge.
    const node = async (
      input: { state: State },
      config: LangGraphRunnableConfig,
    ): Promise<Command | { state: State }> => {
      const state = await work(input.state, config.configurable?.scope as Scope);
      return state.next === "end" ? { state } : new Command({ update: { state }, goto: state.next });
    };
    builder.addNode(name, node, { ends });
  }
  const graph = builder.addEdge(START, entries[0]?.[0] ?? END).compile();

  return async (state, scope) => {
    const { run, stepId, signal } = scope.call;
    const saver = run.journal && new JournalSaver(run.journal, stepId);
    // The run's limit on model calls ends a loop. Every node heeds the signal itself, so LangGraph need not.
    const config: LangGraphRunnableConfig = {
      recursionLimit: Number.MAX_SAFE_INTEGER,
      ...(saver && { durability: "sync" }),
      configurable: saver ? { scope, thread_id: stepId, __pregel_checkpointer: saver } : { scope },
    };
    for (;;) {
      const output = await apart(() => graph.invoke(saver?.begun ? null : { state }, config));
      if (!isInterrupted<Question>(output)) return output.state;
      for (const { value } of output[INTERRUPT]) if (value) await run.ask(value, signal);
    }
  };
}

/** Stops the graph until the question has an answer. The node then runs again from its start. */
export function interruptFor(question: Question): never {
  throw new GraphInterrupt([{ id: question.id, value: question }]);
}

/** Once a user's copy of LangGraph turns AsyncLocalStorage on, a nested graph would take its parent's config. */
export function apart<T>(work: () => Promise<T>): Promise<T> {
  return AsyncLocalStorageProviderSingleton.getInstance().run(undefined, work);
}
