import { clip } from "../../base/text.ts";
import type { AssertionResult } from "../assertions.ts";
import type { StepRequest } from "../recording.ts";
import type { Figures, Results, TestResult } from "../run-tests.ts";

const SHOWN_CHARS = 600;
const ENTITIES: Readonly<Record<string, string>> = { "&": "amp", "<": "lt", ">": "gt", '"': "quot" };

export function titleOf({ description, model }: Pick<TestResult, "description" | "model">): string {
  return model ? `${description} [${model}]` : description;
}

export function percent(share: number): string {
  return `${Math.round(share * 1000) / 10}%`;
}

export function describeRate({ passes, runs, passRate, interval: [low, high] }: Figures): string {
  return `${passes}/${runs}, ${percent(passRate)} (95% interval ${percent(low)} to ${percent(high)})`;
}

export function describeCost(usd: number | undefined): string {
  return usd === undefined
    ? "unknown"
    : `$${Number(usd.toPrecision(3))
        .toFixed(12)
        .replace(/\.?0+$/, "")}`;
}

export function describeLatency(ms: number | undefined): string {
  return ms === undefined ? "not measured" : `${ms} ms`;
}

export function describeTotals({ passed, failed, errors, tests }: Results): string {
  const flaky = tests.filter((test) => test.flaky).length;
  return `${passed} passed, ${failed} failed${flaky > 0 ? ` (${flaky} flaky)` : ""}, ${errors} error${errors === 1 ? "" : "s"}`;
}

export function describeUnrecorded({ tool, arguments: given }: StepRequest): string {
  return `not run, as it is not in the recording: ${tool} ${clip(JSON.stringify(given), SHOWN_CHARS)}`;
}

/** Why a test did not pass: what was expected, what came, and the steps that led there. */
export function describeFailure({ error, difference, assertions, steps, unrecorded }: TestResult): string {
  const lines = error === undefined ? [] : [error];
  if (difference) {
    lines.push(`  at:       ${difference.path}`, `  recorded: ${difference.recorded}`, `  now:      ${difference.now}`);
  }
  lines.push(...assertions.filter(({ status }) => status === "failed" || status === "error").flatMap(assertionLines));
  lines.push(...unrecorded.map(describeUnrecorded));
  if (steps.length > 0) lines.push("steps:");
  for (const { id, kind, name, state, input, output } of steps) {
    const asked = input ? ` ${clip(JSON.stringify(input), 200)}` : "";
    const said =
      output && !(state === "failed" && error?.includes(output)) ? ` -> ${JSON.stringify(clip(output, 200))}` : "";
    lines.push(`  ${id} ${kind} ${name}${asked}${state === "failed" ? " (failed)" : ""}${said}`);
  }
  return lines.join("\n");
}

function assertionLines({ type, metric, status, expected, got, reason, judge }: AssertionResult): string[] {
  const notes = [metric, judge && `model-judged by ${judge}`, status === "error" && "could not be checked"].filter(
    Boolean,
  );
  const indented = (text: string): string => clip(text, SHOWN_CHARS).replaceAll("\n", "\n            ");
  return [
    `${type}${notes.length > 0 ? ` (${notes.join(", ")})` : ""}`,
    ...(expected ? [`  expected: ${type.startsWith("not-") ? "not " : ""}${indented(expected)}`] : []),
    `  got:      ${indented(got)}`,
    ...(reason ? [`  reason:   ${indented(reason)}`] : []),
  ];
}

/** What a reader should know of how far the results can be trusted. */
export function caveatsOf({ tests }: Results): string[] {
  const assertions = tests.flatMap((test) => test.assertions);
  const judged = assertions.flatMap(({ judge }) => judge ?? []);
  const skipped = assertions.filter(({ status }) => status === "skipped").length;
  const are = (amount: number, noun: string): string => (amount === 1 ? `1 ${noun} is` : `${amount} ${noun}s are`);
  return [
    ...(judged.length > 0
      ? [`${are(judged.length, "verdict")} model-judged, by ${[...new Set(judged)].join(", ")}.`]
      : []),
    ...(skipped > 0 ? [`${are(skipped, "latency assertion")} skipped, as a replay says nothing of speed.`] : []),
  ];
}

/** For HTML and XML, which has no way to write most control characters. */
export function markup(text: string): string {
  return text
    .replace(/[&<>"]/g, (character) => `&${ENTITIES[character]};`)
    .replace(/[^\P{Cc}\t\n\r]|[\p{Cs}\ufffe\uffff]/gu, "\ufffd");
}
