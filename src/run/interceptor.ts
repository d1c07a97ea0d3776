import type { Usage } from "../models/model.ts";
import type { Upstreams } from "../tools/sources.ts";
import type { InstanceResources } from "../tools/tool.ts";
import type { Draft } from "./draft.ts";
import type { Began, Entry, MemoryKey, StepOutput } from "./record.ts";

/** What a model step learns as it goes. */
export interface Meter {
  used(usage: Usage): void;
  answeredBy(model: string): void;
}

export interface InterceptedRun {
  readonly record: readonly Entry[];
  readonly draft: Draft;
  readonly keeper: { readonly instance: InstanceResources };
  abort(reason: unknown): void;
}

/** All that an agent reads of upstreams outside its steps. */
export type UpstreamReader = Pick<Upstreams, "list" | "readResource">;

/** Stands between a run and all that is outside it, so that a test can answer from a recording. */
export interface Interceptor {
  /** Gives the step's outcome, with or without doing its `work`. */
  step(
    began: Began,
    work: (meter: Meter) => Promise<StepOutput>,
    meter: Meter,
    run: InterceptedRun,
  ): Promise<StepOutput>;
  upstreams(real: UpstreamReader): UpstreamReader;
  /** The memory that an agent has in place of its usual one. */
  memoryOf(agent: string): MemoryKey;
}
