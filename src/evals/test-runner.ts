import { relative } from "node:path";
import { AgentServeError, type ErrorCode, hasCode, messageOf } from "../base/errors.ts";
import { isJsonObject, propertiesOf } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import { once } from "../base/once.ts";
import { createHarness } from "../harness/create-harness.ts";
import type { Answer, Harness } from "../harness/harness.ts";
import { textBlocks, textOf } from "../messages/messages.ts";
import { createModels } from "../models/create-models.ts";
import type { Model, Models } from "../models/model.ts";
import { type AgentCard, membersOf } from "../project/cards/card.ts";
import type { Project } from "../project/project.ts";
import { embeddedFile } from "../run/output-files.ts";
import { type Began, contentOf, type Entry, type Question, type RunResult, type RunUsage } from "../run/record.ts";
import { addUsage, Fold, type RunView } from "../run/view.ts";
import {
  type AssertionResult,
  applyAssertion,
  meanScore,
  passTogether,
  type TestOutcome,
  withMembers,
} from "./assertions.ts";
import { FAILURE_STATUS } from "./failure-status.ts";
import { askJudge, evidenceHash, evidenceOf } from "./judge.ts";
import type { Mode } from "./modes.ts";
import { Player, type TestFault } from "./player.ts";
import { Portable } from "./portable.ts";
import type { RecordedVerdict, Recording, RecordingContext, StepRequest } from "./recording.ts";
import { RECORD_AGAIN, readRecording, recordingText } from "./recording-file.ts";
import type { Spend } from "./spend.ts";
import type { Test } from "./test.ts";
import { named } from "./tool-names.ts";

export interface AttemptOptions {
  readonly mode: Mode;
  /** Replaces the test file's. */
  readonly judge?: string | undefined;
  readonly spend?: Spend | undefined;
  readonly signal?: AbortSignal | undefined;
  /** Tells the recordings of one test apart, where it is tried on several models. */
  readonly variant?: string | undefined;
  /** Whether, in `record` mode, to leave the file alone. */
  readonly keepsFile?: boolean | undefined;
  /** What a stored run gives, in place of the file. */
  readonly stored?: Recording | undefined;
}

/** One try of one test. */
export interface TestAttempt {
  readonly status: "passed" | "failed" | "error";
  /** Why it did not pass, if that is not in the assertions. */
  readonly fault: Omit<TestFault, "status"> | undefined;
  readonly assertions: readonly AssertionResult[];
  readonly output: string;
  /** One for each turn that began. */
  readonly runs: readonly RunView[];
  readonly unrecorded: readonly StepRequest[];
  readonly usage: RunUsage;
  readonly latencyMs: number | undefined;
  recording(): Recording;
}

const OUTAGES: readonly ErrorCode[] = ["model_failed", "missing_key", "no_model"];
const NO_USAGE: RunUsage = { inputTokens: 0, outputTokens: 0, costUsd: 0, modelCalls: 0, toolCalls: 0 };

/** Runs tests on a project's cards, each in an instance of its own, with a store that is only in memory. */
export class TestRunner {
  readonly setting: RecordingContext;
  readonly #project: Project;
  readonly #log: Log;
  readonly #models: Models;
  /** By the model that is given to cards which name none. */
  readonly #harnesses = new Map<
    string | undefined,
    { harness: Harness; setting: RecordingContext; start(): Promise<void> }
  >();

  constructor(project: Project, log: Log) {
    this.#project = project;
    this.#log = log;
    this.#models = createModels({ ...project, log });
    this.setting = { cards: new Map(project.cards.map((card) => [card.name, card])), portable: new Portable(project) };
  }

  /** Never rejects. */
  async attempt(test: Test, options: AttemptOptions): Promise<TestAttempt> {
    try {
      return await this.#attempt(test, options);
    } catch (error) {
      const recording = (): never => {
        throw error;
      };
      const empty = { assertions: [], output: "", runs: [], unrecorded: [], usage: NO_USAGE, latencyMs: undefined };
      return { status: "error", fault: { message: messageOf(error) }, ...empty, recording };
    }
  }

  /** The models that these tests may call, and whose cost could not be counted. */
  async unpriced(tests: readonly Test[], judge: string | undefined): Promise<string[]> {
    const { cards } = this.setting;
    const reached = new Set(
      tests.map(({ agent }) => agent ?? this.#project.cards.find((card) => card.isDefault)?.name),
    );
    for (const name of reached) for (const member of membersIn(cards.get(name ?? ""))) reached.add(member);
    const choices = this.#project.cards
      .filter((card) => "fallbackModels" in card)
      .filter(({ name }) => reached.has(name));
    const judges = new Set(tests.filter(usesJudge).flatMap((test) => judge ?? test.judge ?? []));
    const models = [...choices.map((card) => this.#models.get(card)), ...[...judges].map((one) => this.#model(one))];
    return [...new Set((await Promise.all(models.map(async (model) => (await model).unpriced()))).flat())];
  }

  async close(): Promise<void> {
    await Promise.all([this.#models.close(), ...[...this.#harnesses.values()].map(({ harness }) => harness.close())]);
  }

  async #attempt(test: Test, options: AttemptOptions): Promise<TestAttempt> {
    const { mode, spend, stored, signal = new AbortController().signal } = options;
    const { portable } = this.setting;
    const judge = options.judge ?? test.judge;
    if (mode !== "replay" && !judge && usesJudge(test)) {
      throw new AgentServeError("usage", "llm-rubric needs a model to ask.", { hint: "Name one with --judge." });
    }
    if (spend?.isUsedUp) throw new AgentServeError("limit_reached", spend.reason);
    const file = `${test.recording}${options.variant ? `.${options.variant.replace(/[^\w.-]+/g, "_")}` : ""}.json`;
    const replays = mode === "replay" || mode === "replay-tools";
    const recording =
      stored ?? (replays ? readRecording(file, relative(this.#project.workspace, file), portable) : undefined);
    const { harness, setting, start } = this.#harnessFor(mode === "replay" ? recording : undefined);
    await start();

    const player = new Player({
      ...setting,
      test,
      mode,
      recording,
      spend,
      project: this.#project,
      asksUpstreams: Boolean(stored),
    });
    const verdicts: RecordedVerdict[] = [];
    const verdictOn = async (outcome: Omit<TestOutcome, "judge">, rubric: string): Promise<RecordedVerdict> => {
      const of = evidenceHash(outcome, (text) => portable.text(text));
      const model = judge === undefined ? undefined : await this.#model(judge);
      const name = model && `${model.provider}.${model.name}`;
      if (mode !== "replay" && model && name) {
        const said = await askJudge(model, rubric, evidenceOf(outcome), { signal, spend });
        verdicts.push({ rubric, of, model: name, ...said });
        return { rubric, of, model: name, ...said };
      }
      const isSame = (one: RecordedVerdict): boolean =>
        one.of === of && portable.text(one.rubric) === portable.text(rubric);
      const found = recording?.verdicts.find((one) => isSame(one) && one.model === (name ?? one.model));
      if (found) return found;
      const message = `The recording has no verdict${name ? ` of ${name}` : ""} on this answer for the rubric "${rubric}". ${RECORD_AGAIN}`;
      throw player.stop({ status: "failed", message });
    };

    const principal = test.caller;
    const session = await harness.sessions.open(principal, {});
    const instance = { session, isChat: test.turns.length > 1 || Object.keys(test.history).length > 0 };
    const assertions: AssertionResult[] = [];
    let [usage, elapsed, output] = [NO_USAGE, 0, ""];
    try {
      for (const [at, { input, attachments, assert }] of test.turns.entries()) {
        const began = performance.now();
        // The input of a stored run may be any caller's, who must not gain the operator's reach into the workspace.
        const request = { input, attachments, principal, instance, signal, isLocal: !stored };
        const result = await takeTurn(harness, player, test, request);
        elapsed += performance.now() - began;
        usage = sum(usage, result.usage);
        output = textOf(result.content);
        if (!assert.flatMap(withMembers).some(({ type }) => type === "error-code")) {
          const fault = faultOf(result, mode === "replay" ? [] : (player.records[at] ?? []));
          if (fault) player.stop(fault);
        }
        if (player.fault) break;
        const inputs = test.turns
          .slice(0, at + 1)
          .map((turn) => ("content" in turn.input ? { message: textOf(turn.input.content) } : turn.input.arguments));
        const latencyMs = mode === "replay" ? undefined : elapsed;
        const seen = {
          input: at === 0 ? inputs[0] : inputs,
          output,
          result,
          files: filesOf(result),
          usage,
          latencyMs,
          calls: player.records.flatMap(callsIn),
          offered: [...player.offered],
        };
        const outcome: TestOutcome = { ...seen, judge: (rubric) => verdictOn(seen, rubric) };
        for (const assertion of assert) assertions.push(await applyAssertion(assertion, outcome));
      }
    } finally {
      await harness.sessions.close(session, principal);
    }
    player.finish();

    const fault = player.fault ?? shortfallOf(assertions, test.threshold);
    const isBroken = !player.fault && assertions.some(({ status }) => status === "error");
    const passes = !fault && passTogether(assertions, test.threshold);
    const status = isBroken ? "error" : passes ? "passed" : (fault?.status ?? "failed");
    const recorded = (): Recording => ({ ...player.recording(), verdicts });
    // A missing key or a judge that is down must not cost the recording that is there.
    if (mode === "record" && status !== "error" && !options.keepsFile) {
      await (await import("atomically")).writeFile(file, recordingText(recorded(), portable));
    }
    return {
      ...{ status, assertions, output, usage, unrecorded: player.unrecorded, recording: recorded },
      fault: fault && { message: fault.message, difference: fault.difference },
      runs: player.records.map((record) => new Fold(record).view()),
      latencyMs: mode === "replay" ? undefined : elapsed,
    };
  }

  #model(model: string): Promise<Model> {
    return this.#models.get({ model, fallbackModels: [], requestParams: {} });
  }

  /** In a replay, a card that names no model has the recorded one: choosing needs a key, or the network. */
  #harnessFor(replayed: Recording | undefined): {
    harness: Harness;
    setting: RecordingContext;
    start(): Promise<void>;
  } {
    const lacksModel = (card: AgentCard | undefined): boolean =>
      card !== undefined && "fallbackModels" in card && !card.model;
    const step = replayed?.steps.find(
      ({ kind, agent }) => kind === "model" && lacksModel(this.setting.cards.get(agent)),
    );
    const model = replayed && (step?.request.model ?? "passthrough");
    let made = this.#harnesses.get(model);
    if (!made) {
      const cards = this.#project.cards.map((card) => (model && lacksModel(card) ? { ...card, model } : card));
      const project = { ...this.#project, cards };
      const harness = createHarness({
        project,
        log: this.#log,
        scope: "connection",
        store: "memory",
        record: "off",
        attended: true,
        isTest: true,
      });
      const setting = { ...this.setting, cards: new Map(cards.map((card) => [card.name, card])) };
      made = { harness, setting, start: once(() => harness.start()) };
      this.#harnesses.set(model, made);
    }
    return made;
  }
}

type TurnRequest = Pick<
  Parameters<Harness["run"]>[0],
  "input" | "attachments" | "principal" | "instance" | "signal" | "isLocal"
>;

/** A refusal is a failure like any other, which a test may expect. */
async function takeTurn(harness: Harness, player: Player, test: Test, request: TurnRequest): Promise<RunResult> {
  try {
    const run = await harness.run({
      ...request,
      agent: test.agent,
      front: "eval",
      embedsFiles: true,
      interceptor: player,
      onEvent(event) {
        if (event.type !== "question") return;
        const { question } = event;
        const reply = { questionId: question.id, answer: answerTo(question, test, player), by: "person" } as const;
        harness.runs.answer(run.id, "operator", reply).catch((error) => {
          if (!hasCode(error, "not_waiting"))
            player.stop({ status: "error", message: `"${question.message}": ${messageOf(error)}` });
        });
      },
    });
    return await run.result;
  } catch (error) {
    if (!(error instanceof AgentServeError)) throw error;
    const { code, message } = error;
    return { state: "failed", content: textBlocks(message), error: { code, message }, usage: NO_USAGE };
  }
}

function answerTo(question: Question, { approve }: Test, player: Player): Answer {
  if (question.kind === "approval") {
    return { action: approve.some((glob) => named(glob)({ name: question.tool })) ? "accept" : "decline" };
  }
  const given = player.nextAnswer();
  if (given === undefined || given === null) return { action: "decline" };
  if (question.kind === "url") return { action: given === false ? "decline" : "accept" };
  if (isJsonObject(given)) return { action: "accept", content: given };
  const [[field = "answer", schema] = []] = Object.entries(propertiesOf(question.schema));
  return { action: "accept", content: { [field]: Object(schema).type === "string" ? String(given) : given } };
}

/** A run may get over a child whose provider is down, but then the cards have had no fair try. */
function faultOf({ error }: RunResult, record: readonly Entry[]): TestFault | undefined {
  const failure = error && {
    status: FAILURE_STATUS[error.code],
    message: `The run failed with ${error.code}: ${error.message}`,
  };
  if (failure?.status === "error") return failure;
  for (const entry of record) {
    if (entry.type !== "ended" || !entry.error || !OUTAGES.includes(entry.error.code)) continue;
    return { status: "error", message: `Step ${entry.id} failed with ${entry.error.code}: ${entry.error.message}` };
  }
  return failure;
}

function callsIn(record: readonly Entry[]): TestOutcome["calls"] {
  const outputs = new Map(
    record.flatMap((entry) => (entry.type === "ended" ? [[entry.id, entry.output] as const] : [])),
  );
  return record
    .filter((entry): entry is Began => entry.type === "began" && entry.kind === "tool" && !entry.refused)
    .map(({ id, name, input }) => ({
      name,
      arguments: Object(input?.arguments),
      result: textOf(contentOf(outputs.get(id) ?? {})),
    }));
}

function shortfallOf(assertions: readonly AssertionResult[], threshold: number | undefined): TestFault | undefined {
  if (threshold === undefined || passTogether(assertions, threshold)) return undefined;
  const mean = Number(meanScore(assertions).toFixed(3));
  return {
    status: "failed",
    message: `The weighted mean of the assertions is ${mean}, and the threshold ${threshold}.`,
  };
}

function filesOf(result: RunResult): TestOutcome["files"] {
  const files = (result.files ?? []).flatMap(({ name }) => embeddedFile(result, name) ?? []);
  return Object.fromEntries(files.map((file) => [file.name, "text" in file ? file.text : `(${file.mimeType})`]));
}

function sum(a: RunUsage, b: RunUsage): RunUsage {
  const isFree = b.inputTokens + b.outputTokens === 0;
  const counts = { modelCalls: a.modelCalls + b.modelCalls, toolCalls: a.toolCalls + b.toolCalls };
  return { ...addUsage(a, isFree ? { costUsd: 0, ...b } : b), ...counts };
}

function membersIn(card: AgentCard | undefined): readonly string[] {
  return card ? membersOf(card) : [];
}

function usesJudge({ turns }: Test): boolean {
  return turns.some(({ assert }) => assert.flatMap(withMembers).some(({ type }) => type.endsWith("llm-rubric")));
}
