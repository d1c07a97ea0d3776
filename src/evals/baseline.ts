import * as z from "zod";
import { AgentServeError } from "../base/errors.ts";
import { parseJson } from "../base/json.ts";
import { SourceFiles } from "../project/files/files.ts";
import type { TestResult } from "./run-tests.ts";
import { isWithinNoise, type PassCount } from "./statistics.ts";

const LIMIT = { bytes: 256 * 2 ** 20 };

const baselineSchema = z.object({
  tests: z.array(
    z.object({
      file: z.string(),
      description: z.string(),
      model: z.string().optional(),
      runs: z.number().positive(),
      passes: z.number(),
    }),
  ),
});

export type Baseline = z.output<typeof baselineSchema>["tests"];

interface RateChange extends Pick<TestResult, "file" | "description" | "model"> {
  readonly before: PassCount;
  readonly after: PassCount;
}

export interface Comparison {
  readonly better: readonly RateChange[];
  readonly worse: readonly RateChange[];
  /** How many tests are in both. */
  readonly compared: number;
  readonly withinNoise: boolean;
}

/** Reads what `--json` printed. */
export async function readBaseline(path: string): Promise<Baseline> {
  const text = await new SourceFiles().text(path, LIMIT).catch((error: AgentServeError) => {
    throw new AgentServeError("usage", error.reason, { place: `--baseline ${path}`, hint: error.hint });
  });
  const { data } = baselineSchema.safeParse(parseJson(text));
  if (data) return data.tests;
  throw new AgentServeError("usage", "This is not what agent-serve eval --json prints.", {
    place: `--baseline ${path}`,
  });
}

/** A test is known by its file and its description, and by its model if both sides compared models. */
export function compareWith(baseline: Baseline, results: readonly TestResult[]): Comparison {
  const keyOf = ({ file, description }: Baseline[number]): string => JSON.stringify([file, description]);
  const earlier = new Map<string, Baseline>();
  for (const test of baseline) earlier.set(keyOf(test), [...(earlier.get(keyOf(test)) ?? []), test]);
  const seen = new Map<string, number>();
  const changes = results.flatMap((test): RateChange[] => {
    const { file, description, model, passes, runs } = test;
    const place = `${keyOf(test)}${model}`;
    const nth = seen.get(place) ?? 0;
    seen.set(place, nth + 1);
    const old = earlier.get(keyOf(test))?.filter((one) => !model || (one.model ?? model) === model)[nth];
    return old
      ? [{ file, description, model, before: { passes: old.passes, runs: old.runs }, after: { passes, runs } }]
      : [];
  });
  const gain = ({ before, after }: RateChange): number => after.passes * before.runs - before.passes * after.runs;
  return {
    better: changes.filter((change) => gain(change) > 0),
    worse: changes.filter((change) => gain(change) < 0),
    compared: changes.length,
    withinNoise: isWithinNoise(changes.map(({ before, after }) => [before, after])),
  };
}
