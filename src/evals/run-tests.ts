import pLimit from "p-limit";
import { unpricedError } from "../run/budget.ts";
import type { Step } from "../run/view.ts";
import type { Mode } from "./modes.ts";
import { Spend } from "./spend.ts";
import { median, type PassCount, wilsonInterval } from "./statistics.ts";
import type { Test } from "./test.ts";
import type { TestAttempt, TestRunner } from "./test-runner.ts";

export interface SuiteOptions {
  readonly mode: Mode;
  readonly judge?: string | undefined;
  readonly repeat?: number | undefined;
  readonly concurrency?: number | undefined;
  /** In dollars. */
  readonly maxCost?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: ((done: number, all: number) => void) | undefined;
}

/** How some runs went. The cost is their total, and the latency their median. */
export interface Figures extends PassCount {
  readonly passRate: number;
  /** Wilson's, at 95%. */
  readonly interval: readonly [number, number];
  readonly costUsd: number | undefined;
  readonly latencyMs: number | undefined;
}

/** It has passed only if every run has. The details are those of the first run that has not. */
export interface TestResult extends Figures, Pick<TestAttempt, "status" | "assertions" | "output" | "unrecorded"> {
  readonly description: string;
  readonly file: string;
  readonly line: number;
  readonly agent: string | undefined;
  /** The one of `--compare`. */
  readonly model: string | undefined;
  readonly flaky: boolean;
  readonly error: string | undefined;
  readonly difference: NonNullable<TestAttempt["fault"]>["difference"];
  readonly steps: readonly Pick<Step, "id" | "kind" | "name" | "state" | "input" | "output">[];
}

export interface Results {
  readonly passed: number;
  readonly failed: number;
  readonly errors: number;
  readonly mode: Mode;
  /** One for each model of `--compare`, or else one for all. */
  readonly models: readonly (Figures & { readonly model: string })[];
  readonly tests: readonly TestResult[];
}

const AT_ONCE = 4;

/** `runners` has one entry with no name, or one for each model to compare. */
export async function runTests(
  tests: readonly Test[],
  runners: ReadonlyMap<string | undefined, TestRunner>,
  { mode, judge, repeat = 1, concurrency, maxCost, signal, onProgress }: SuiteOptions,
): Promise<Results> {
  const spend = maxCost === undefined || mode === "replay" ? undefined : new Spend(maxCost);
  for (const runner of spend ? runners.values() : []) {
    const [model] = await runner.unpriced(tests, judge);
    if (model !== undefined) throw unpricedError("The tests have a limit", model, "--max-cost");
  }
  // Each call that is under way when the money runs out is still paid for.
  const limit = pLimit(concurrency ?? (spend ? 1 : AT_ONCE));
  let done = 0;
  const all = tests.length * runners.size * repeat;
  onProgress?.(done, all);
  const used = new Set<string>();

  const tried = await Promise.all(
    tests.flatMap((test) =>
      [...runners].map(async ([model, runner]) => {
        const attempts = await limit.map(Array.from({ length: repeat }), async (_, at) => {
          signal?.throwIfAborted();
          const attempt = await runner.attempt(test, { mode, judge, spend, signal, variant: model, keepsFile: at > 0 });
          onProgress?.(++done, all);
          const { recording: _whole, ...kept } = attempt;
          for (const step of kept.runs.flatMap(({ steps }) => steps)) if (step.kind === "model") used.add(step.name);
          return kept;
        });
        return { result: runner.setting.portable.withoutSecrets(resultOf(test, model, attempts)), attempts };
      }),
    ),
  );
  signal?.throwIfAborted();
  const results = tried.map(({ result }) => result);
  const counted = (status: TestAttempt["status"]): number =>
    results.filter((result) => result.status === status).length;
  const models = [...runners.keys()].map((model) => ({
    model: model ?? [...used].sort().join(", "),
    ...figuresOf(tried.flatMap(({ result, attempts }) => (result.model === model ? attempts : []))),
  }));
  return {
    passed: counted("passed"),
    failed: counted("failed"),
    errors: counted("error"),
    mode,
    models,
    tests: results,
  };
}

export function resultOf(
  test: Test,
  model: string | undefined,
  attempts: readonly Omit<TestAttempt, "recording">[],
): TestResult {
  const shown = (attempts.find(({ status }) => status !== "passed") ?? attempts[0]) as TestAttempt;
  const { status, assertions, output, fault, runs } = shown;
  const figures = figuresOf(attempts);
  return {
    ...{
      description: test.description,
      file: test.file,
      line: test.line,
      agent: runs[0]?.agent ?? test.agent,
      model,
      status,
    },
    ...figures,
    flaky: figures.passes > 0 && attempts.some((attempt) => attempt.status === "failed"),
    error: fault?.message,
    difference: fault?.difference,
    ...{ assertions, output, unrecorded: attempts.flatMap(({ unrecorded }) => unrecorded) },
    steps: runs.flatMap(({ steps }) =>
      steps
        .filter(({ parentId }) => parentId)
        .map(({ id, kind, name, state, input, output }) => ({ id, kind, name, state, input, output })),
    ),
  };
}

function figuresOf(attempts: readonly Pick<TestAttempt, "status" | "usage" | "latencyMs">[]): Figures {
  const tally = { runs: attempts.length, passes: attempts.filter(({ status }) => status === "passed").length };
  const cost = attempts.reduce((sum, { usage }) => sum + (usage.costUsd ?? Number.NaN), 0);
  const latency = median(attempts.flatMap(({ latencyMs }) => latencyMs ?? []));
  return {
    ...tally,
    passRate: tally.passes / tally.runs,
    interval: wilsonInterval(tally),
    costUsd: Number.isNaN(cost) ? undefined : Math.round(cost * 1e12) / 1e12,
    latencyMs: latency && Math.round(latency),
  };
}
