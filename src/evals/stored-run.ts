import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { stringify } from "yaml";
import { bringsFiles, sortedJson } from "../agents/agent-input.ts";
import { AgentServeError, unknownAgent } from "../base/errors.ts";
import { isJsonObject, type JsonObject, parseJson } from "../base/json.ts";
import type { Log } from "../base/log.ts";
import { clip } from "../base/text.ts";
import { asSent } from "../documents/document.ts";
import { type Message, textOf } from "../messages/messages.ts";
import { callerNamesOf, claimsNamed } from "../project/cards/caller-values.ts";
import { usesHistory } from "../project/cards/card.ts";
import { formatProblem, noProblems } from "../project/files/problem.ts";
import type { Project } from "../project/project.ts";
import type { Began, Entry, RunResult, Started } from "../run/record.ts";
import { Fold, type RunView } from "../run/view.ts";
import { DEFAULT_FOLDER, readFile } from "./read-tests.ts";
import { type RecordedMessage, type Recording, recordedSteps, type StepRequest, saidOf } from "./recording.ts";
import { recordingText } from "./recording-file.ts";
import type { Test } from "./test.ts";
import { TestRunner } from "./test-runner.ts";

export interface StoredRun {
  /** From `harness.runs.record`. */
  readonly record: readonly Entry[];
  readonly project: Project;
  readonly log: Log;
  readonly signal?: AbortSignal | undefined;
}

export interface TestFiles {
  /** The test file, then its recording. Paths start at the workspace. Nothing is written. */
  readonly files: readonly { readonly path: string; readonly text: string }[];
  /** Why the test does not replay on today's cards, if it does not. */
  readonly stale: string | undefined;
}

/** A stored run as a test, with its recording and assertions to start from. No model or tool is called. */
export async function testFromRun(run: StoredRun): Promise<TestFiles> {
  const { started, state } = new Fold(run.record);
  if (state !== "completed" && state !== "failed") {
    throw new AgentServeError("not_recorded", `Run ${started.id} is ${state}, so it has no answer to test.`);
  }
  return withTest(run, async ({ runner, test, stored, path, text }) => {
    // Only a run shows which lists of tools and which resources the cards read.
    const attempt = await runner.attempt(test, { mode: "replay", stored, signal: run.signal });
    const replayed = attempt.runs.length > 0 ? attempt.recording() : stored;
    const recording = attempt.fault ? { ...replayed, steps: stored.steps } : replayed;
    const recordingPath = `${path.replace(/\.yaml$/, "")}.recordings/${basename(test.recording)}.json`;
    return {
      files: [
        { path, text },
        { path: recordingPath, text: recordingText(recording, runner.setting.portable) },
      ],
      stale: attempt.fault?.message,
    };
  });
}

export interface Rerun {
  readonly before: RunView;
  /** It is not stored. */
  readonly after: RunView;
  /** The calls that the stored run did not make. They were not made now either. */
  readonly unrecorded: readonly StepRequest[];
}

/** Runs a stored run's input again on today's cards, with a real model and the recorded results of tools. */
export function rerun(run: StoredRun): Promise<Rerun> {
  return withTest(run, async ({ runner, test, stored }) => {
    const { runs, unrecorded, fault } = await runner.attempt(test, {
      mode: "replay-tools",
      stored,
      signal: run.signal,
    });
    if (!runs[0] || runs[0].state === "cancelled")
      throw new AgentServeError("invalid_input", fault?.message ?? "The run did not begin.");
    return { before: new Fold(run.record).view(), after: runs[0], unrecorded };
  });
}

async function withTest<T>(
  { record, project, log }: StoredRun,
  use: (made: { runner: TestRunner; test: Test; stored: Recording; path: string; text: string }) => Promise<T>,
): Promise<T> {
  const { started } = new Fold(record);
  const refusal = (reason: string, hint?: string): Error =>
    new AgentServeError("not_recorded", `Run ${started.id} ${reason}`, { hint });
  if (started.dropsText || record.some((entry) => entry.type === "ended" && entry.clipped)) {
    throw refusal("was stored without its whole text.", "The setting is --record.");
  }
  const names = project.cards.map(({ name }) => name);
  if (!project.config.harnessApp && !names.includes(started.agent)) throw unknownAgent(started.agent, names);

  const runner = new TestRunner(project, log);
  try {
    const fields = testFields(runner.setting.portable.withoutSecrets(record), project);
    const stem = `${DEFAULT_FOLDER}/${started.agent}-${started.id.replace(/^run_/, "").slice(0, 8).toLowerCase()}`;
    let path = `${stem}.yaml`;
    for (let again = 2; existsSync(join(project.workspace, path)); again++) path = `${stem}-${again}.yaml`;
    const yaml = stringify({ agent: started.agent, tests: [fields] }, { lineWidth: 0, aliasDuplicateObjects: false });
    const text = `# From run ${started.id}. The assertions say what it did: change them to what it should do.\n${yaml}`;
    const problems = noProblems();
    const [test] = await readFile(join(project.workspace, path), text, project, problems);
    if (!test || problems.errors.length > 0)
      throw refusal(`cannot be a test: ${problems.errors.map(formatProblem).join(" ")}`);
    const steps = recordedSteps([record], runner.setting);
    const stored = { steps, answers: test.answers, listings: [], resources: [], verdicts: [] };
    return await use({ runner, test, stored, path, text });
  } finally {
    await runner.close();
  }
}

function testFields(record: readonly Entry[], project: Project): JsonObject {
  const { started, result } = new Fold(record);
  const { content } = started.message;
  const text = textOf(content);
  const card = project.cards.find(({ name }) => name === started.agent);
  const json = card?.inputSchema && parseJson(text);
  // Files are taken out of the arguments before those become text, so a text that names some was never arguments.
  const wasArguments =
    card && isJsonObject(json) && sortedJson(json) === text && !bringsFiles(card, { arguments: json });
  const input = started.arguments ?? (wasArguments ? json : undefined);
  const isPlain = content.length === 1 && text !== "";

  const questions = new Map(
    record.flatMap((entry) => (entry.type === "asked" ? [[entry.question.id, entry.question] as const] : [])),
  );
  const [approve, answers] = [new Set<string>(), [] as unknown[]];
  for (const entry of record) {
    const question = entry.type === "answered" && questions.get(entry.questionId);
    if (!question) continue;
    const isYes = entry.answer?.action === "accept";
    if (question.kind !== "approval") answers.push(isYes ? (entry.answer?.content ?? true) : null);
    else if (isYes) approve.add(question.tool);
  }

  const steps = record.filter((entry) => entry.type === "began");
  const tools = new Set(
    steps.filter(({ kind, refused, source }) => kind === "tool" && source && !refused).map(({ name }) => name),
  );
  const memories = record.flatMap((entry) =>
    entry.type === "recalled" && entry.content.length > 0
      ? [[entry.memory.agent, Object.fromEntries(entry.content.map(({ path, text }) => [path, text]))]]
      : [],
  );
  const named = project.cards.filter(({ name }) => steps.some(({ agent }) => agent === name)).flatMap(callerNamesOf);
  const history = historyIn(steps, project, started.inConversation);
  return {
    description: clip(text.replace(/\s+/g, " ").trim(), 80) || "a message with no text",
    ...(named.length > 0 && { caller: callerOf(started, named, result) }),
    ...(memories.length > 0 && { memory: Object.fromEntries(memories) }),
    ...(Object.keys(history).length > 0 && { history }),
    ...(input && content.length === 1 ? { input } : isPlain ? { message: text } : { content: asSent(content) }),
    ...(approve.size > 0 && { approve: [...approve] }),
    ...(answers.length > 0 && { answers }),
    assert: [answerAssertion(result), ...[...tools].map((value) => ({ type: "trajectory:tool-used", value }))],
  };
}

/** No more of the caller than the cards name. */
function callerOf(started: Started, named: readonly string[], result: RunResult | undefined): JsonObject {
  const known = { ...started.quotedClaims, ...started.claims };
  const missing = named.find((name) => name !== "caller.name" && !claimsNamed([name], known));
  // A run that failed for want of the claim is made again as it was.
  if (missing && result?.error?.code !== "forbidden") {
    const reason = `Run ${started.id} was recorded without the claim for {{${missing}}}, which its cards now need.`;
    const hint = 'Use a newer run, or write a test that gives "caller".';
    throw new AgentServeError("not_recorded", reason, { hint });
  }
  const claims = claimsNamed(named, known);
  return { name: started.principal, ...(claims && { claims }) };
}

function answerAssertion({ error, structured, content = [] }: Partial<RunResult> = {}): JsonObject {
  if (error) return { type: "error-code", value: error.code };
  if (structured !== undefined && structured !== null) return { type: "json-subset", value: structured };
  const [line = ""] = textOf(content)
    .trim()
    .split(/\n|\{\{/, 1);
  // Whole words, and none with a path in it, which another machine would spell otherwise.
  const start = /^[^/\\]{1,80}(?=\s|$)/u.exec(line)?.[0] ?? /^[^/\\]{1,80}/u.exec(line)?.[0];
  return start?.trim()
    ? { type: "contains", value: start.trim() }
    : { type: "trajectory:step-count", value: { min: 1 } };
}

/** What each agent's first request held of earlier turns. */
function historyIn(
  steps: readonly Began[],
  { cards }: Project,
  inConversation = false,
): Record<string, RecordedMessage[]> {
  const messagesIn = (step: Began | undefined): Message[] => (step?.input?.messages ?? []) as Message[];
  const entries = cards.flatMap((card) => {
    if (!("seedMessages" in card && usesHistory(card, inConversation))) return [];
    const turn = steps.find(({ kind, agent }) => kind === "agent" && agent === card.name);
    const sent = messagesIn(
      steps.find(({ kind, id, parentId }) => kind === "model" && parentId === turn?.id && id.endsWith(".m0")),
    );
    const earlier = sent.slice(card.seedMessages.length, Math.max(sent.length - messagesIn(turn).length, 0));
    return earlier.length > 0 ? [[card.name, earlier.map(saidOf)] as const] : [];
  });
  return Object.fromEntries(entries);
}
