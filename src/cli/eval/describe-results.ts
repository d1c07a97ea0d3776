import type { Comparison } from "../../evals/baseline.ts";
import {
  caveatsOf,
  describeCost,
  describeFailure,
  describeLatency,
  describeRate,
  describeTotals,
  describeUnrecorded,
  percent,
  titleOf,
} from "../../evals/reports/wording.ts";
import type { Results } from "../../evals/run-tests.ts";
import { oneLine, printable } from "../../telemetry/terminal-text.ts";
import { count, table } from "../wording.ts";

const LABELS = { passed: "PASS ", failed: "FAIL ", error: "ERROR" } as const;
/** Of a longer suite, only the tests that need a look are named. */
const MOST_PASSES_LISTED = 100;
const BAR_CELLS = 30;

export function describeResults(
  results: Results,
  comparison: Comparison | undefined,
  goal: { readonly threshold: number; readonly reaches: boolean } | undefined,
): string {
  const { tests, models, mode, passed } = results;
  const failedLast = tests.toSorted((a, b) => Number(b.status === "passed") - Number(a.status === "passed"));
  const lines = failedLast.flatMap((test) => {
    const { status, file, line, runs, flaky, unrecorded } = test;
    const title = `${LABELS[status]} ${oneLine(titleOf(test))}${runs > 1 ? `: ${describeRate(test)}` : ""}${flaky ? ", flaky" : ""}`;
    if (status !== "passed") return ["", `${title}  (${file}:${line})`, describeFailure(test).replace(/^/gm, "      ")];
    const notes = unrecorded.map((call) => `      ${describeUnrecorded(call)}`);
    return passed > MOST_PASSES_LISTED && notes.length === 0 ? [] : [title, ...notes];
  });
  const rows = models.map((model) => [
    model.model || "-",
    describeRate(model),
    describeCost(model.costUsd),
    describeLatency(model.latencyMs),
  ]);
  lines.push("", table([["MODEL", "PASS RATE", "COST", "MEDIAN LATENCY"], ...rows]), ...caveatsOf(results));
  if (comparison) lines.push(...describeComparison(comparison));
  if (goal)
    lines.push(`The pass rate ${goal.reaches ? "reaches" : "is below"} the threshold of ${percent(goal.threshold)}.`);
  lines.push(`${describeTotals(results)}${mode === "live" ? "" : ` (${mode})`}`);
  return printable(`${lines.join("\n").trimStart()}\n`);
}

export function describeComparison({ better, worse, compared, withinNoise }: Comparison): string[] {
  if (compared === 0) return ["The baseline has none of these tests."];
  const listed = (word: string, changes: Comparison["better"]): string[] =>
    changes.map(
      ({ before, after, ...test }) =>
        `  ${word} ${oneLine(titleOf(test))}: ${before.passes}/${before.runs} -> ${after.passes}/${after.runs}`,
    );
  const verdict = withinNoise
    ? "The difference is within noise. More tests, or --repeat, would tell more."
    : "The difference is more than chance would explain.";
  return [
    `Against the baseline, of ${count(compared, "test")}: ${better.length} better, ${worse.length} worse.`,
    ...listed("better:", better),
    ...listed("worse: ", worse),
    ...(better.length + worse.length > 0 ? [verdict] : []),
  ];
}

/** Draws on a terminal alone, and clears its line at the end. */
export function progressBar(stream: NodeJS.WriteStream): ((done: number, all: number) => void) | undefined {
  if (!stream.isTTY) return undefined;
  return (done, all) => {
    const filled = Math.floor((BAR_CELLS * done) / all);
    stream.write(
      `\r\x1b[K${done === all ? "" : `${"█".repeat(filled)}${"░".repeat(BAR_CELLS - filled)} ${done}/${all}\r`}`,
    );
  };
}
