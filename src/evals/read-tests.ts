import { basename, dirname, extname, join, relative, resolve } from "node:path";
import * as z from "zod";
import { digest } from "../base/digest.ts";
import { AgentServeError, choiceHint, messageOf } from "../base/errors.ts";
import { clip } from "../base/text.ts";
import { holdsLongInteger } from "../messages/call-arguments.ts";
import { type Block, textBlocks, textOf } from "../messages/messages.ts";
import { parseFields } from "../project/files/fields.ts";
import { resolvePath, SourceFiles } from "../project/files/files.ts";
import {
  noProblems,
  type Path,
  type Problem,
  type Problems,
  type Report,
  reportThrown,
  reportTo,
  reportUnder,
} from "../project/files/problem.ts";
import { parseYaml } from "../project/files/yaml-document.ts";
import type { Project } from "../project/project.ts";
import { ASSERTION_TYPES, type Assertion, setCheck, withMembers } from "./assertions.ts";
import { readTable, TABLE } from "./read-table.ts";
import { type AssertionFields, type FileFields, fileSchema, type TestFields, testSchema } from "./suite-schema.ts";
import type { Test } from "./test.ts";

export const DEFAULT_FOLDER = "evals";

const TEST_FILE = /^[^.].*\.ya?ml$/i;
const LIMIT = { bytes: 32 * 2 ** 20 };

/** A place in a file. */
interface FilePlace {
  readonly report: Report;
  readonly folder: string;
  written(path: Path): string | undefined;
}

/** What the tests of one file share. */
interface Suite extends Omit<FileFields, "tests"> {
  readonly path: string;
  readonly project: Project;
  readonly assert: readonly Assertion[];
  /** The names that recordings have taken. */
  readonly names: Map<string, number>;
}

/** The tests to run. It rejects with every mistake at once, and if there is no test, since none is not a success. */
export async function chosenTests(
  sources: readonly string[],
  project: Project,
  filter: string | undefined,
  describe: (problem: Problem) => string,
): Promise<Test[]> {
  const { tests, errors } = await readTests(sources, project);
  if (errors.length > 0) throw new AgentServeError("invalid_input", errors.map(describe).join("\n"));
  if (tests.length === 0) {
    const hint = "Write one, or make one of a stored run with: agent-serve eval add <run id>";
    throw new AgentServeError(
      "invalid_input",
      `There are no tests in ${sources.join(", ") || `${DEFAULT_FOLDER}/*.yaml`}.`,
      { hint },
    );
  }
  if (filter === undefined) return tests;
  const described = tests.filter(({ description }) => description.toLowerCase().includes(filter.toLowerCase()));
  const chosen =
    described.length > 0 ? described : tests.filter(({ description }) => patternOf(filter)?.test(description));
  if (chosen.length > 0) return chosen;
  throw new AgentServeError("invalid_input", `No test has "${filter}" in its description.`);
}

function patternOf(filter: string): RegExp | undefined {
  try {
    return new RegExp(filter, "i");
  } catch {
    return undefined;
  }
}

/** What is wrong with the tests in `evals`, which may also hold the files of another tool, such as promptfoo. */
export async function testProblems(project: Project): Promise<Problem[]> {
  const files = new SourceFiles();
  const ours: string[] = [];
  for (const path of files.list(join(project.workspace, DEFAULT_FOLDER), TEST_FILE)) {
    const text = await files.text(path, LIMIT).catch(() => "agent:");
    if (/^(agent|tests):/im.test(text) && !/^(prompts|providers|targets):/m.test(text)) ours.push(path);
  }
  return ours.length > 0 ? (await readTests(ours, project)).errors : [];
}

/** Reads these files, and the YAML files in these folders, or else in `evals`. Paths start at the workspace. */
async function readTests(sources: readonly string[], project: Project): Promise<{ tests: Test[] } & Problems> {
  const files = new SourceFiles();
  const problems = noProblems();
  const usual = [join(project.workspace, DEFAULT_FOLDER)].filter((folder) => files.isFolder(folder));
  const paths = sources.length > 0 ? sources.map((source) => resolvePath(project.workspace, source)) : usual;
  const tests: Test[] = [];
  for (const path of new Set(paths.flatMap((one) => (files.isFolder(one) ? files.list(one, TEST_FILE) : one)))) {
    const report = reportTo(problems, () => ({ file: path }));
    const text = await files.text(path, LIMIT).catch((error) => reportThrown(report, [], "missing_file", error));
    if (typeof text === "string") for (const test of await readFile(path, text, project, problems)) tests.push(test);
  }
  return { tests, ...problems };
}

export async function readFile(path: string, text: string, project: Project, problems: Problems): Promise<Test[]> {
  const names = new Map<string, number>();
  if (TABLE.test(path)) return readRows(path, text, { path, project, assert: [], names }, problems);
  const document = parseYaml(text);
  if (!("data" in document)) {
    problems.errors.push({ file: path, ...document });
    return [];
  }
  const report = reportTo(problems, (at) => ({ file: path, line: document.lineOf(at) }));
  const source: FilePlace = { report, folder: dirname(path), written: document.written };
  refuseRounded(document.data, [], source);
  const fields = parseFields(fileSchema, document.data, source);
  if (!fields) return [];
  checkAgent(fields.agent, project, reportUnder(report, "agent"));
  checkAgent(fields.defaultTest?.agent, project, reportUnder(report, "defaultTest", "agent"));
  const assert = await readAssertions(fields.defaultTest?.assert, under(source, "defaultTest", "assert"));
  const suite: Suite = { ...fields, path, project, assert, names };

  const tests: Test[] = [];
  for (const [at, item] of fields.tests.entries()) {
    const place = under(source, "tests", at);
    if (typeof item !== "string") {
      tests.push(...(await readTest(item, { file: path, line: document.lineOf(["tests", at]) }, place, suite)));
    } else if (TABLE.test(item)) {
      const table = resolve(source.folder, item.replace(/^file:\/\//, ""));
      const rows = await new SourceFiles()
        .text(table, LIMIT)
        .catch((error) => reportThrown(place.report, [], "missing_file", error, item));
      if (typeof rows === "string") for (const test of await readRows(table, rows, suite, problems)) tests.push(test);
    } else
      place.report.error(
        [],
        "invalid_field",
        "This is neither a test nor a CSV or JSONL file.",
        "Write file://cases.csv.",
      );
  }
  return tests;
}

async function readRows(file: string, text: string, suite: Suite, problems: Problems): Promise<Test[]> {
  const agent = suite.defaultTest?.agent ?? suite.agent;
  const card = suite.project.cards.find(({ name, isDefault }) => (agent === undefined ? isDefault : name === agent));
  let line = 1;
  const report = reportTo(problems, () => ({ file, line }));
  const known = problems.errors.length;
  const rows = readTable(file, text, card, report);
  if (rows.length === 0 && problems.errors.length === known)
    report.error([], "invalid_field", "The file has no tests.");
  const tests: Test[] = [];
  for (const row of rows) {
    line = row.line;
    tests.push(
      ...(await readTest(
        row.fields,
        { file, line },
        { report, folder: dirname(file), written: () => undefined },
        suite,
      )),
    );
  }
  return tests;
}

/** YAML rounds an integer past 2^53, and the test would then send or expect another number. */
function refuseRounded(value: unknown, path: Path, source: FilePlace): void {
  if (typeof value === "object" && value !== null) {
    for (const [key, inner] of Object.entries(value)) refuseRounded(inner, [...path, key], source);
  } else if (
    holdsLongInteger(value) &&
    path.at(-1) !== "value" &&
    !/^(exclusive)?(min|max)imum$/i.test(String(path.at(-1)))
  ) {
    const message = `${source.written(path) ?? value} has too many digits to be kept exactly.`;
    source.report.error(path, "invalid_field", message, "Put it in quotes.");
  }
}

async function readTest(
  data: unknown,
  at: { file: string; line: number },
  source: FilePlace,
  suite: Suite,
): Promise<Test[]> {
  const { report } = source;
  const { project, defaultTest: shared = {} } = suite;
  const fields = parseFields(testSchema, data, source);
  if (!fields) return [];
  checkAgent(fields.agent, project, reportUnder(report, "agent"));
  for (const field of ["history", "memory"] as const) {
    for (const agent of Object.keys(fields[field] ?? {})) checkAgent(agent, project, reportUnder(report, field), true);
  }

  const turns: Test["turns"][number][] = [];
  const written = fields.turns?.map(
    (turn): Exclude<typeof turn, string> => (typeof turn === "string" ? { message: turn } : turn),
  );
  if (written && (fields.attachments || inputsOf(fields).length > 0)) {
    report.error(["turns"], "invalid_field", 'A test with "turns" has its messages there, and none beside them.');
  }
  for (const [number, turn] of (written ?? [{ ...fields, assert: [] }]).entries()) {
    const place = written ? under(source, "turns", number) : source;
    const [input, another] = inputsOf(turn);
    if (!input || another) {
      const hint = 'Give it "message", or "input" with the arguments of the agent.';
      place.report.error(
        [],
        "invalid_field",
        `This ${written ? "turn" : "test"} has ${input ? "more than one" : "no"} input.`,
        hint,
      );
      return [];
    }
    turns.push({
      input,
      attachments: turn.attachments,
      assert: await readAssertions(turn.assert, under(place, "assert")),
    });
  }
  const own = await readAssertions(fields.assert, under(source, "assert"));
  if (![fields, shared, ...(written ?? [])].some((part) => "assert" in part && part.assert?.length)) {
    const hint = TABLE.test(at.file)
      ? 'Fill in its "__expected" column.'
      : 'Add "assert", such as [{ type: contains, value: … }].';
    report.error([], "invalid_field", "This test has no assertion, so it could not fail.", hint);
  }

  const inputs = turns.map(({ input }) => input);
  const variable = variableIn([...turns.flatMap(({ assert }) => assert), ...suite.assert, ...own], inputs);
  if (variable !== undefined) {
    const hint = `Write the value, or use a javascript assertion with context.vars.${variable}.`;
    report.error([], "invalid_field", `An assertion has {{${variable}}}, which is not filled in.`, hint);
  }
  const description = fields.description ?? clip(inputs.map(describeInput).join(" / ").replace(/\s+/g, " "), 80);
  const name = recordingName(description, fields.description === undefined ? digest(inputs) : "", suite.names);
  const caller = fields.caller ?? shared.caller;
  const test: Test = {
    description,
    file: relative(project.workspace, at.file).replaceAll("\\", "/"),
    line: at.line,
    recording: join(dirname(suite.path), `${basename(suite.path, extname(suite.path))}.recordings`, name),
    agent: fields.agent ?? shared.agent ?? suite.agent,
    turns: turns.map((turn) =>
      turn === turns.at(-1) ? { ...turn, assert: [...turn.assert, ...suite.assert, ...own] } : turn,
    ),
    threshold: fields.threshold ?? shared.threshold,
    tools: { ...shared.tools, ...fields.tools },
    approve: fields.approve ?? shared.approve ?? [],
    answers: fields.answers ?? shared.answers ?? [],
    history: (fields.history ?? {}) as Test["history"],
    memory: fields.memory ?? {},
    caller: { name: caller?.name ?? "eval", claims: caller?.claims },
    judge: suite.judge,
  };
  return [test];
}

function inputsOf({
  message,
  input,
  vars,
  content,
}: Pick<TestFields, "message" | "input" | "vars" | "content">): Test["turns"][number]["input"][] {
  const blocks = [message === undefined ? undefined : textBlocks(message), content as Block[] | undefined];
  return [
    ...blocks.flatMap((one) => (one ? { content: one } : [])),
    ...[input, vars].flatMap((one) => (one ? { arguments: one } : [])),
  ];
}

/** promptfoo fills a test's arguments into its assertions. Taken as text, `not-contains` would always hold. */
function variableIn(
  assertions: readonly Assertion[],
  inputs: readonly Test["turns"][number]["input"][],
): string | undefined {
  const names = inputs.flatMap((input) => ("arguments" in input ? Object.keys(input.arguments) : "message"));
  return assertions
    .flatMap(withMembers)
    .flatMap(({ expected }) => [...expected.matchAll(/\{\{ *(\w+) *\}\}/g)].map(([, name = ""]) => name))
    .find((name) => names.includes(name));
}

function describeInput(input: Test["turns"][number]["input"]): string {
  if ("content" in input) return textOf(input.content);
  return Object.values(input.arguments)
    .map((value) => (typeof value === "string" ? value : JSON.stringify(value)))
    .join(", ");
}

async function readAssertions(list: readonly AssertionFields[] = [], source: FilePlace): Promise<Assertion[]> {
  const assertions: Assertion[] = [];
  for (const [at, { type, value, threshold, weight = 1, metric, assert }] of list.entries()) {
    const place = under(source, at);
    const kind = ASSERTION_TYPES[type.replace(/^not-/, "")];
    const members = await readAssertions(assert, under(place, "assert"));
    const parsed = kind && parseFields(valueSchemaOf(kind.value), { value }, place);
    try {
      if (Boolean(kind) === Boolean(assert?.length))
        throw new Error('An assert-set has "assert", and no other type has');
      if (kind && !parsed) continue;
      const check = kind
        ? await kind.prepare(parsed?.value, { threshold, folder: source.folder, isNegated: type.startsWith("not-") })
        : setCheck(members, threshold);
      const shown = parsed?.value ?? threshold;
      assertions.push({ type, expected: JSON.stringify(shown) ?? "", weight, metric, members, check });
    } catch (error) {
      const reason = error instanceof AgentServeError ? error.reason : messageOf(error);
      place.report.error(
        value === undefined ? [] : ["value"],
        "invalid_field",
        `${type}: ${reason.replace(/(?<![.?])$/, ".")}`,
      );
    }
  }
  return assertions;
}

const VALUE_SCHEMAS = new Map<z.ZodType, z.ZodType<{ value?: unknown }>>();

function valueSchemaOf(value: z.ZodType): z.ZodType<{ value?: unknown }> {
  const schema = VALUE_SCHEMAS.get(value) ?? z.object({ value });
  VALUE_SCHEMAS.set(value, schema);
  return schema;
}

function checkAgent(name: string | undefined, { cards, config }: Project, report: Report, evenTools = false): void {
  const names = cards.filter(({ toolOnly }) => evenTools || !toolOnly).map((card) => card.name);
  // The agents of an app are known only once it has loaded.
  if (name === undefined || config.harnessApp || names.includes(name)) return;
  report.error([], "unknown_agent", `There is no agent "${name}".`, choiceHint(name, names));
}

/** A name that any file system takes, and that stays when other tests come and go. */
export function recordingName(description: string, hash: string, taken = new Map<string, number>()): string {
  const words = [
    ...description
      .normalize()
      .toLowerCase()
      .replace(/[^\p{L}\p{N}]+/gu, "-"),
  ]
    .slice(0, 50)
    .join("");
  const isCut = words.length >= 50 || !/[^-]/.test(words);
  const mark = (hash || (isCut ? digest(description) : "")).replace(/[\W_]/g, "").slice(0, 8).toLowerCase();
  const name = `${words}-${mark}`.replace(/-+/g, "-").replace(/^-|-$/g, "");
  const uses = (taken.get(name) ?? 0) + 1;
  taken.set(name, uses);
  return uses > 1 ? `${name}_${uses}` : name;
}

function under(source: FilePlace, ...prefix: Path): FilePlace {
  return {
    ...source,
    report: reportUnder(source.report, ...prefix),
    written: (path) => source.written([...prefix, ...path]),
  };
}
