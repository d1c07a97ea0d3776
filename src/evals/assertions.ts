import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { AgentServeError, messageOf } from "../base/errors.ts";
import { isJsonObject, type JsonObject, parseJson } from "../base/json.ts";
import { clip } from "../base/text.ts";
import { withinTime } from "../base/time-limit.ts";
import { readLooseJson } from "../models/mending/loose-json.ts";
import { anyMap, text } from "../project/files/fields.ts";
import { SourceFiles } from "../project/files/files.ts";
import type { RunResult, RunUsage } from "../run/record.ts";
import { compileAnswerSchema } from "./answer-schema.ts";
import { FAILURE_STATUS } from "./failure-status.ts";
import { SECRET_MARK } from "./portable.ts";
import { named, nearestTool } from "./tool-names.ts";

/** A test's conversation as far as it has come. The answer is the last turn's; the rest covers all turns. */
export interface TestOutcome {
  readonly input: unknown;
  readonly output: string;
  readonly result: RunResult;
  /** The text of each file that came with the answer, by its name. */
  readonly files: Readonly<Record<string, string>>;
  /** Those that were made, by any agent, in order. */
  readonly calls: readonly { readonly name: string; readonly arguments: JsonObject; readonly result: string }[];
  /** The names of the tools that any model was offered. */
  readonly offered: readonly string[];
  readonly usage: RunUsage;
  /** Unset in a replay, which says nothing of speed. */
  readonly latencyMs: number | undefined;
  judge(rubric: string): Promise<{ pass: boolean; reason: string; model: string }>;
}

interface Finding {
  /** Unset if it cannot be known in this mode. */
  readonly holds: boolean | undefined;
  /** The answer, if unset. */
  readonly got?: string;
  readonly reason?: string | undefined;
  readonly score?: number | undefined;
  /** The model, for a verdict that is model-judged. */
  readonly judge?: string;
}

/** Throws when it cannot tell, which is neither a pass nor, with `not-`, the opposite. */
type AssertionCheck = (outcome: TestOutcome) => Finding | Promise<Finding>;

export interface Assertion {
  /** As written, with its `not-`. */
  readonly type: string;
  readonly expected: string;
  readonly weight: number;
  readonly metric: string | undefined;
  /** The assertions of a set. */
  readonly members: readonly Assertion[];
  readonly check: AssertionCheck;
}

interface AssertionOptions {
  readonly threshold: number | undefined;
  /** The test file's. */
  readonly folder: string;
  readonly isNegated: boolean;
}

interface AssertionType<Value> {
  readonly value: z.ZodType<Value>;
  /** Throws if the value will not do. */
  prepare(value: Value, options: AssertionOptions): AssertionCheck | Promise<AssertionCheck>;
}

function type<Value>(value: z.ZodType<Value>, prepare: AssertionType<Value>["prepare"]): AssertionType<unknown> {
  return { value, prepare };
}

const NOT_MEASURED = "not measured in a replay";

/** promptfoo would read such a file, and we would look for its name. */
const isNoFile = [
  (value: string): boolean => !/^file:\/\/[^/\s]\S*\.\w+$/.test(value),
  "cannot come from a file",
] as const;
/** The line end that a YAML block has is no part of it. */
const phrase = z
  .string()
  .overwrite((value) => value.replace(/(?<=[^\n])\n$/, ""))
  .min(1)
  .refine(...isNoFile);
const phrases = z.union([phrase.regex(/[^\s,]/, "must not be empty"), z.array(phrase).min(1)], {
  error: "must be a list of texts",
});
const present = z.unknown().refine((value) => value !== undefined);
const amount = z.number().min(0).optional();
const range = { min: z.number().int().min(0).optional(), max: z.number().int().min(0).optional() };
const toolChoice = { name: text.optional(), pattern: text.optional() };
const toolRule = z.strictObject({ ...toolChoice, ...range });
type ToolRule = z.output<typeof toolRule>;
const hasName = [({ name, pattern }: JsonObject): boolean => Boolean(name ?? pattern), 'needs a "name"'] as const;

function containing(fold: (text: string) => string): (wanted: string) => AssertionCheck {
  return (wanted) => containingList(fold, "every")([wanted]);
}

/** One text is a list with commas. */
function containingList(
  fold: (text: string) => string,
  how: "some" | "every",
): (wanted: string | string[]) => AssertionCheck {
  return (wanted) => {
    const list = Array.isArray(wanted) ? wanted : wanted.split(",").flatMap((one) => one.trim() || []);
    return ({ output }) => ({ holds: list[how]((one) => fold(output).includes(fold(one))) });
  };
}
const exact = (text: string): string => text.normalize();
const anyCase = (text: string): string => text.normalize().toLowerCase();

/** The names and values are promptfoo's, where it has the type. */
export const ASSERTION_TYPES: Readonly<Record<string, AssertionType<unknown>>> = {
  equals: type(
    z.union([z.string(), anyMap, z.array(z.unknown())], { error: "must be text or JSON" }),
    (wanted) => (outcome) => ({
      holds:
        typeof wanted === "string"
          ? exact(outcome.output.trim()) === exact(wanted.trim())
          : isDeepStrictEqual(jsonOf(outcome), wanted),
    }),
  ),
  contains: type(phrase, containing(exact)),
  "contains-all": type(phrases, containingList(exact, "every")),
  "contains-any": type(phrases, containingList(exact, "some")),
  icontains: type(phrase, containing(anyCase)),
  "icontains-all": type(phrases, containingList(anyCase, "every")),
  "icontains-any": type(phrases, containingList(anyCase, "some")),
  "starts-with": type(phrase, (wanted) => ({ output }) => ({
    holds: exact(output.trimStart()).startsWith(exact(wanted)),
  })),
  regex: type(phrase, (source) => {
    const pattern = patternOf(source);
    return ({ output }) => ({ holds: inTime(() => pattern.test(output)) });
  }),

  "is-json": type(anyMap.optional(), (schema) => jsonCheck(schema, (output) => [output])),
  "contains-json": type(anyMap.optional(), (schema) =>
    jsonCheck(schema, (output) => inTime(() => jsonTextsIn(output))),
  ),
  "json-subset": type(present, (wanted) => (outcome) => ({ holds: isSubset(wanted, jsonOf(outcome)) })),

  "trajectory:tool-used": type(
    z.union([z.array(text).min(1), toolRule.refine(...hasName)], {
      error: "must be a tool's name, a list of names, or { name, min, max }",
    }),
    (wanted, { isNegated }) =>
      ({ calls, offered }) => {
        const rules: ToolRule[] = Array.isArray(wanted) ? wanted.map((name) => ({ name })) : [wanted];
        const met = rules.map(({ name, pattern, max, min = max === undefined ? 1 : 0 }) =>
          isWithin(calls.filter(callOf(name ?? pattern, offered)).length, { min, max }),
        );
        // With `not-`, a list forbids each of its tools, and not only all of them together.
        return { holds: isNegated ? met.includes(true) : !met.includes(false), got: namesOf(calls) };
      },
  ),
  "trajectory:tool-args-match": type(
    z.strictObject({ ...toolChoice, args: anyMap, mode: z.enum(["partial", "exact"]).optional() }).refine(...hasName),
    ({ name, pattern, args, mode }) =>
      ({ calls, offered }) => {
        const given = calls.filter(callOf(name ?? pattern, offered)).map((call) => call.arguments);
        const fits = mode === "exact" ? isDeepStrictEqual : isSubset;
        const got = given.map((one) => JSON.stringify(one)).join(", ") || namesOf(calls);
        return { holds: given.some((one) => fits(args, one)), got };
      },
  ),
  "trajectory:tool-sequence": type(
    z.union(
      [
        z.array(text).min(1),
        z.strictObject({ steps: z.array(text).min(1), mode: z.enum(["in_order", "exact"]).optional() }),
      ],
      {
        error: "must be a list of tools' names",
      },
    ),
    (wanted) =>
      ({ calls, offered }) => {
        const { steps, mode } = Array.isArray(wanted) ? { steps: wanted, mode: undefined } : wanted;
        const fits = steps.map((step) => callOf(step, offered));
        const found = calls.reduce((next, call) => next + Number(fits[next]?.(call) ?? false), 0);
        return { holds: found === steps.length && (mode !== "exact" || calls.length === found), got: namesOf(calls) };
      },
  ),
  "trajectory:step-count": type(
    z
      .strictObject({ type: z.enum(["tool", "model"]).optional(), ...range })
      .refine(({ min, max }) => (min ?? max) !== undefined, 'needs "min" or "max"'),
    (wanted) =>
      ({ usage, calls }) => {
        const counts = { tool: calls.length, model: usage.modelCalls };
        const count = wanted.type ? counts[wanted.type] : counts.tool + counts.model;
        return { holds: isWithin(count, wanted), got: String(count) };
      },
  ),

  cost: type(amount, (value, { threshold = value }) => {
    const most = required(threshold, "dollars");
    return ({ usage: { costUsd } }) => {
      if (costUsd === undefined) throw new Error('The price of the model is not known. Add it to "prices" in config.');
      return { holds: costUsd <= most, got: `$${costUsd}` };
    };
  }),
  latency: type(amount, (value, { threshold = value }) => {
    const most = required(threshold, "milliseconds");
    return ({ latencyMs }) =>
      latencyMs === undefined
        ? { holds: undefined, got: NOT_MEASURED }
        : { holds: latencyMs <= most, got: `${Math.ceil(latencyMs)} ms` };
  }),
  "error-code": type(z.enum(Object.keys(FAILURE_STATUS)), (code) => ({ result: { error } }) => ({
    holds: error?.code === code,
    got: error ? `${error.code}: ${error.message}` : "no failure",
  })),

  "llm-rubric": type(text.refine(...isNoFile), (rubric) => async ({ judge }) => {
    const { pass, reason, model } = await judge(rubric);
    return { holds: pass, reason, judge: model };
  }),
  javascript: type(text, ownCheck),
  typescript: type(text, ownCheck),
};

/** A pattern, or `/pattern/flags`. */
function patternOf(written: string): RegExp {
  const [, source, flags] = /^\/(.+)\/([gimsu]*)$/s.exec(written) ?? [];
  if (source === undefined) return new RegExp(written);
  if (!flags) throw new Error(`Leave out the slashes, or write \\${written} if the answer should have them`);
  return new RegExp(source, flags.replace("g", ""));
}

function required(threshold: number | undefined, unit: string): number {
  if (threshold === undefined) throw new Error(`It needs a "threshold", in ${unit}`);
  return threshold;
}

function isWithin(
  count: number,
  { min = 0, max = count }: { min?: number | undefined; max?: number | undefined },
): boolean {
  return count >= min && count <= max;
}

/** With a slip in its name, a tool that a test forbids would never be seen. */
function callOf(glob = "*", offered: readonly string[]): ReturnType<typeof named> {
  const fits = named(glob);
  const meant = /^[\w.-]+$/.test(glob) && !offered.some((name) => fits({ name })) && nearestTool(glob, offered);
  if (meant) throw new Error(`There is no tool "${glob}". Did you mean "${meant}"?`);
  return fits;
}

function namesOf(calls: TestOutcome["calls"]): string {
  return calls.map(({ name }) => name).join(", ") || "no tool call";
}

function jsonOf({ result, output }: TestOutcome): unknown {
  return result.structured ?? parseJson(output);
}

/** An object may have more fields. A list may have more items, but has the wanted ones in their order. */
function isSubset(wanted: unknown, found: unknown): boolean {
  if (Array.isArray(wanted)) {
    if (!Array.isArray(found) || (wanted.length === 0 && found.length > 0)) return false;
    return (
      found.reduce((next, item) => next + Number(next < wanted.length && isSubset(wanted[next], item)), 0) ===
      wanted.length
    );
  }
  if (!isJsonObject(wanted)) return wanted === found;
  return isJsonObject(found) && Object.entries(wanted).every(([key, value]) => isSubset(value, found[key]));
}

async function jsonCheck(
  schema: JsonObject | undefined,
  candidates: (output: string) => string[],
): Promise<AssertionCheck> {
  const check = schema && (await compileAnswerSchema(schema));
  return async ({ output }) => {
    const values = candidates(output)
      .map(parseJson)
      .filter((value) => value !== undefined);
    const faults = await Promise.all(values.map((value) => check?.(value)));
    return { holds: faults.includes(undefined), reason: values.length === 0 ? "It is not JSON." : faults[0] };
  };
}

/** The outermost objects and lists in a text. */
function jsonTextsIn(output: string): string[] {
  const found: string[] = [];
  const opening = /[[{]/g;
  for (let open = opening.exec(output); open; open = opening.exec(output)) {
    const text = output.slice(open.index, readLooseJson(output, open.index)?.end ?? open.index);
    if (!text || parseJson(text) === undefined) continue;
    found.push(text);
    opening.lastIndex = open.index + text.length;
  }
  return found;
}

const SEARCH_MS = 5000;

/** A search may take for ever on what a model wrote. */
function inTime<T>(search: () => T): T {
  const done = withinTime(SEARCH_MS, search);
  if (!done) throw new Error(`The search of this answer did not finish in ${SEARCH_MS / 1000} s.`);
  return done.result;
}

/** `file://check.ts:name`, or an expression. It gives true or false, a score, or `{ pass, score, reason }`. */
function ownCheck(code: string, { threshold, folder }: AssertionOptions): AssertionCheck {
  const [, file, exportName = "default"] =
    /^(?:file:\/\/|(?=[\w./-]+(?::\w+)?$))(.+\.[cm]?[jt]s)(?::([\w$]+))?$/.exec(code) ?? [];
  const path = file && resolve(folder, file);
  if (path && !new SourceFiles().isFile(path)) throw new Error(`There is no file "${file}"`);
  const inline = path ? undefined : inlineFunction(code);

  return async ({ output, input, result: { structured, error }, files, calls, usage }) => {
    const run = path ? await (await import("../tools/load-export.ts")).loadExport({ path, exportName }) : inline;
    if (typeof run !== "function")
      throw new AgentServeError("invalid_input", `"${exportName}" is not a function.`, { place: file });
    let verdict: unknown;
    try {
      verdict = await run(output, structuredClone({ vars: input, structured, error, files, calls, usage }));
    } catch (cause) {
      throw new Error(`The function threw: ${messageOf(cause)}`, { cause });
    }
    if (typeof verdict === "boolean") return { holds: verdict };
    if (typeof verdict === "number" && Number.isFinite(verdict)) {
      const holds = threshold === undefined ? verdict > 0 : verdict >= threshold;
      return { holds, score: verdict, reason: `Its score is ${verdict}.` };
    }
    if (isJsonObject(verdict) && typeof verdict.pass === "boolean") {
      const { pass, score, reason } = verdict;
      return { holds: pass, score: typeof score === "number" ? score : undefined, reason: reason?.toString() };
    }
    throw new Error(
      `The function gave ${clip(String(JSON.stringify(verdict)), 100)}, and not true, false, a score or { pass }.`,
    );
  };
}

/** An expression, or else the body of a function. */
function inlineFunction(code: string): unknown {
  try {
    return new Function("output", "context", `return (${code.replace(/;$/, "")}\n)`);
  } catch {
    return new Function("output", "context", code);
  }
}

/** One line of a report. */
export interface AssertionResult extends Pick<Assertion, "type" | "expected" | "metric"> {
  readonly status: "passed" | "failed" | "error" | "skipped";
  readonly got: string;
  readonly reason?: string | undefined;
  /** Set for a verdict that is model-judged. */
  readonly judge?: string | undefined;
  readonly score: number;
  readonly weight: number;
}

const FORBIDS_TEXT = /^not-(i?contains(-a..)?|starts-with|regex)$/;

export async function applyAssertion(assertion: Assertion, outcome: TestOutcome): Promise<AssertionResult> {
  const { type, expected, metric, weight } = assertion;
  const line = { type, expected, metric, weight };
  try {
    const { holds, got = outcome.output, score, ...more } = await assertion.check(outcome);
    if (holds === undefined) return { ...line, status: "skipped", got, score: 1, weight: 0 };
    const isNegated = type.startsWith("not-");
    const passes = holds !== isNegated;
    if (passes && FORBIDS_TEXT.test(type) && outcome.output.includes(SECRET_MARK)) {
      throw new Error("The recorded answer had a secret in it, which may be what this forbids.");
    }
    // A score off the scale, such as a length, would outweigh every other assertion.
    const points = isNegated || score === undefined || score < 0 || score > 1 ? Number(passes) : score;
    return { ...line, status: passes ? "passed" : "failed", got, ...more, score: points };
  } catch (error) {
    return { ...line, status: "error", got: outcome.output, reason: messageOf(error), score: 0 };
  }
}

/** Every assertion must pass, unless there is a threshold: then their weighted mean decides. */
export function passTogether(results: readonly AssertionResult[], threshold: number | undefined): boolean {
  if (threshold === undefined || !results.some(({ weight }) => weight > 0))
    return results.every(({ status }) => status !== "failed");
  return meanScore(results) >= threshold - 1e-9;
}

export function meanScore(results: readonly AssertionResult[]): number {
  const weights = results.reduce((sum, { weight }) => sum + weight, 0);
  return results.reduce((sum, { score, weight }) => sum + (score * weight) / (weights || 1), 0);
}

export function withMembers(assertion: Assertion): Assertion[] {
  return [assertion, ...assertion.members];
}

export function setCheck(members: readonly Assertion[], threshold: number | undefined): AssertionCheck {
  return async (outcome) => {
    const results: AssertionResult[] = [];
    for (const member of members) results.push(await applyAssertion(member, outcome));
    const broken = results.find(({ status }) => status === "error");
    if (broken) throw new Error(broken.reason);
    if (results.every(({ status }) => status === "skipped")) return { holds: undefined, got: NOT_MEASURED };
    const reason = results.map(({ type, expected, status }) => `${type} ${expected}: ${status}`).join("; ");
    const judge = results.find((result) => result.judge)?.judge;
    return { holds: passTogether(results, threshold), reason, ...(judge && { judge }) };
  };
}
