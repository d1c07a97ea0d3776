import { Runnable, type RunnableConfig } from "@langchain/core/runnables";
import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
// These entries leave AsyncLocalStorage off, which on Node 20 would slow every promise in the process.
import { EphemeralValue } from "@langchain/langgraph/channels";
import { Channel, Pregel } from "@langchain/langgraph/pregel";
import type { Call } from "./agent.ts";

/** A graph's state is plain JSON that names the node to run next. */
interface GraphState {
  readonly next: string;
}

type Work<State, Scope> = (state: State, scope: Scope) => Promise<State>;

type Nodes<State extends GraphState, Scope> = Record<Exclude<State["next"], "end">, Work<State, Scope>>;

/** Runs a compiled graph to its end. `scope` reaches every node. */
export type Graph<State, Scope> = Work<State, Scope>;

/** Does its work, and writes the new state to the channel of the node that is next. */
class GraphNode<State extends GraphState, Scope> extends Runnable<State, unknown> {
  readonly lc_namespace = ["agent-serve"];
  readonly #work: Work<State, Scope>;
  readonly #writers: ReadonlyMap<string, Runnable>;

  constructor(name: string, work: Work<State, Scope>, writers: ReadonlyMap<string, Runnable>) {
    super();
    this.name = name;
    this.#work = work;
    this.#writers = writers;
  }

  async invoke(before: State, config?: RunnableConfig): Promise<unknown> {
    // A graph that goes on from a checkpoint passes through its first node.
    const state = before.next === this.name ? await this.#work(before, config?.configurable?.scope) : before;
    const writer = this.#writers.get(state.next);
    if (!writer) throw new Error(`The graph has no node "${state.next}".`);
    return writer.invoke(state, config);
  }
}

/**
 * Makes a graph that begins at its first node. It is a `Pregel`, which is what a `StateGraph` compiles to: that would
 * add a step for the start and a sequence round each node, and take twice the CPU. It needs no checkpointer: every effect
 * of a node is a step, so a resumed run goes through the graph again and finds their outcomes in the record.
 */
export function compileGraph<State extends GraphState, Scope extends { readonly call: Call }>(
  nodes: Nodes<State, Scope>,
): Graph<State, Scope> {
  const entries: [string, Work<State, Scope>][] = Object.entries(nodes);
  const names = [...Object.keys(nodes), "end"];
  const writers = new Map(names.map((name) => [name, Channel.writeTo([name])]));
  const graph = new Pregel({
    nodes: Object.fromEntries(
      entries.map(([name, work]) => [name, Channel.subscribeTo(name).pipe(new GraphNode(name, work, writers))]),
    ),
    channels: Object.fromEntries(names.map((name) => [name, new EphemeralValue<State>()])),
    inputChannels: names[0] ?? "end",
    outputChannels: "end",
    streamChannels: "end",
  });

  return (start, scope) => {
    const { run, stepId } = scope.call;
    const state = (run.checkpoints.get(stepId) as State | undefined) ?? start;
    // The run's limit on model calls ends a loop. Every node heeds the signal itself, so LangGraph need not.
    const config = { recursionLimit: Number.MAX_SAFE_INTEGER, configurable: { scope } };
    return withoutParentGraph(() => graph.invoke(state, config));
  };
}

/** Once a user's copy of LangGraph turns AsyncLocalStorage on, a nested graph would take its parent's config. */
export function withoutParentGraph<T>(work: () => Promise<T>): Promise<T> {
  return AsyncLocalStorageProviderSingleton.getInstance().run(undefined, work);
}
