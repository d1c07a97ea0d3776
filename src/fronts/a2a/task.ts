import { type Artifact, type Message, type Part, Role, type Task, TaskState, type TaskStatus } from "@a2a-js/sdk";
import { AgentServeError, hasCode } from "../../base/errors.ts";
import { dataPart, partOf, textPart } from "../../messages/a2a-parts.ts";
import type { Block } from "../../messages/messages.ts";
import type { Question, RunResult } from "../../run/record.ts";
import { describeSources, type RunState, type RunSummary, type RunView } from "../../run/view.ts";
import type { A2aRequest } from "./a2a-request.ts";

export const FRONT = "a2a";

export const STATES: Readonly<Record<RunState, TaskState>> = {
  queued: TaskState.TASK_STATE_SUBMITTED,
  running: TaskState.TASK_STATE_WORKING,
  waiting: TaskState.TASK_STATE_INPUT_REQUIRED,
  completed: TaskState.TASK_STATE_COMPLETED,
  failed: TaskState.TASK_STATE_FAILED,
  cancelled: TaskState.TASK_STATE_CANCELED,
};

/** The runs of other fronts have no context, and are no tasks. */
export async function findRun(
  { harness, principal }: A2aRequest,
  id: string,
  how: "get" | "peek" = "get",
): Promise<RunView> {
  const run = await harness.runs[how](id, principal).catch((error) =>
    hasCode(error, "unknown_run") ? undefined : Promise.reject(error),
  );
  if (run?.front === FRONT) return run;
  const hint = "It may have expired.";
  throw new AgentServeError("unknown_run", `There is no task ${JSON.stringify(id.slice(0, 100))}.`, { hint });
}

export function contextOf(run: RunSummary): string {
  return String(run.data?.contextId);
}

export function taskOf(call: A2aRequest, run: RunView, historyLength?: number): Task {
  const asked = { ...messageIn(run, String(run.data?.messageId), [textPart(run.input)]), role: Role.ROLE_USER };
  return {
    id: run.id,
    contextId: contextOf(run),
    status: statusOf(call, run),
    artifacts: run.result && !run.result.error ? [...artifactsOf(run.result), ...sourcesOf(run.result)] : [],
    history: historyLength === 0 ? [] : [asked],
    metadata: { agent: run.agent },
  };
}

export function statusOf(call: A2aRequest, run: RunView): TaskStatus {
  return { state: STATES[run.state], message: remarkOn(call, run), timestamp: new Date(run.updatedAt).toISOString() };
}

export function responseOf(parts: Part[]): Artifact {
  return { artifactId: "response", name: "response", description: "", parts, metadata: undefined, extensions: [] };
}

export function messageIn(run: RunView, messageId: string, parts: Part[], metadata?: Message["metadata"]): Message {
  const place = { taskId: run.id, contextId: contextOf(run) };
  return { ...place, messageId, role: Role.ROLE_AGENT, parts, metadata, extensions: [], referenceTaskIds: [] };
}

/** The answer, then each file under its own name. */
function artifactsOf(result: RunResult): Artifact[] {
  const names = new Map(result.files?.map(({ uri, name }) => [uri, name]));
  const nameOf = (block: Block): string | undefined =>
    block.type === "resource" ? names.get(block.resource.uri) : undefined;
  const files = result.content.flatMap((block) => {
    const name = nameOf(block);
    return name ? { ...responseOf([{ ...partOf(block), filename: name }]), artifactId: `files/${name}`, name } : [];
  });
  return [responseOf(answerParts({ ...result, content: result.content.filter((block) => !nameOf(block)) })), ...files];
}

function answerParts({ content, structured }: RunResult): Part[] {
  if (structured === undefined) return content.length > 0 ? content.map(partOf) : [textPart("")];
  return [dataPart(structured), ...content.filter(({ type }) => type !== "text").map(partOf)];
}

/** An artifact of their own, so that they are not taken for a part of the answer. */
function sourcesOf(result: RunResult): Artifact[] {
  const text = describeSources(result);
  const metadata = { sources: result.sources };
  return text ? [{ ...responseOf([textPart(text)]), artifactId: "sources", name: "sources", metadata }] : [];
}

function remarkOn(call: A2aRequest, run: RunView): Message | undefined {
  const { id, result, questions } = run;
  const [question] = questions;
  if (question)
    return messageIn(run, `${id}.${question.id}`, [textPart(wording(call, question, id)), dataPart({ question })]);
  return result?.error && messageIn(run, `${id}.end`, result.content.map(partOf), { code: result.error.code });
}

function wording({ harness }: A2aRequest, question: Question, id: string): string {
  if (question.kind === "form") return question.message;
  if (question.kind === "url") return `${question.message}\nHave a person visit ${question.url}, then reply.`;
  return `${question.message}\nOnly a person can approve, with: ${harness.runsCommand(`approve ${id} ${question.id}`)}\nTo refuse, reply "deny".`;
}
