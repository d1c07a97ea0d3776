import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
// The `web` entry leaves AsyncLocalStorage off, which on Node 20 would slow every promise in the process.
import { Annotation, Command, END, type LangGraphRunnableConfig, START, StateGraph } from "@langchain/langgraph/web";
import type { Call } from "./agent.ts";

/** A graph's state is plain JSON that names the node to run next. */
interface GraphState {
  readonly next: string;
}

type Nodes<State extends GraphState, Scope> = Record<
  Exclude<State["next"], "end">,
  (state: State, scope: Scope) => Promise<State>
>;

/** Runs a compiled graph to its end. `scope` reaches every node. */
export type Graph<State, Scope> = (state: State, scope: Scope) => Promise<State>;

/**
 * Compiles a `StateGraph` that begins at its first node. It needs no checkpointer: every effect of a node is a step, so
 * a resumed run goes through the graph again and finds their outcomes in the record.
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
      // A graph that goes on from a checkpoint passes through its first node.
      const isDue = input.state.next === name;
      const state = isDue ? await work(input.state, config.configurable?.scope as Scope) : input.state;
      return state.next === "end" ? { state } : new Command({ update: { state }, goto: state.next });
    };
    builder.addNode(name, node, { ends });
  }
  const graph = builder.addEdge(START, entries[0]?.[0] ?? END).compile();

  return async (start, scope) => {
    const { run, stepId } = scope.call;
    const state = (run.checkpoints.get(stepId) as State | undefined) ?? start;
    // The run's limit on model calls ends a loop. Every node heeds the signal itself, so LangGraph need not.
    const config = { recursionLimit: Number.MAX_SAFE_INTEGER, configurable: { scope } };
    return (await withoutParentGraph(() => graph.invoke({ state }, config))).state;
  };
}

/** Once a user's copy of LangGraph turns AsyncLocalStorage on, a nested graph would take its parent's config. */
export function withoutParentGraph<T>(work: () => Promise<T>): Promise<T> {
  return AsyncLocalStorageProviderSingleton.getInstance().run(undefined, work);
}
