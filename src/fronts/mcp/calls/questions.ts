import { AgentServeError } from "../../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../../base/json.ts";
import { visibleText } from "../../../base/text.ts";
import type { Answer, Principal, Runs } from "../../../harness/harness.ts";
import { needsApprover, type Question } from "../../../run/record.ts";
import type { ClientFeatures, ClientRequest } from "./call.ts";

/** Fields up to this length keep their order. */
const SHORT_FIELD = 60;

export function canAsk(client: ClientFeatures, question: Question): boolean {
  if (needsApprover(question)) return false;
  return question.kind === "url" ? client.urls : client.forms;
}

export function elicitationOf(question: Question, client: ClientFeatures): ClientRequest {
  const params =
    question.kind === "url"
      ? { mode: "url", url: question.url }
      : { mode: "form", requestedSchema: question.kind === "form" ? question.schema : approvalForm(client) };
  return { method: "elicitation/create", params: { ...params, message: wordingOf(question) } };
}

/**
 * Some clients accept a form with no fields without showing it, so approving takes a value. It starts as yes, except in
 * a client that would put that into an empty answer by itself.
 */
function approvalForm({ fillsDefaults }: ClientFeatures): JsonObject {
  const approve = { type: "boolean", title: "Approve this call", ...(!fillsDefaults && { default: true }) };
  return { type: "object", properties: { approve }, required: ["approve"] };
}

/** Claude Code shows three rows of it, so it is one line, in which a file's text cannot push its path out of sight. */
export function wordingOf(question: Question): string {
  if (question.kind !== "approval") return question.message;
  const fields = Object.entries(question.arguments)
    .map(([name, value]) => `${JSON.stringify(name)}: ${JSON.stringify(value)}`)
    .sort((a, b) => Math.max(a.length, SHORT_FIELD) - Math.max(b.length, SHORT_FIELD));
  return `Allow ${question.agent} to call ${question.tool}? ${visibleText(`{${fields.join(", ")}}`)}`;
}

/** Passes on what a person answered to an elicitation. Rejects like `Runs.answer`. */
export async function answerElicitation(
  runs: Runs,
  about: { readonly runId: string; readonly questionId: string; readonly principal: Principal },
  result: unknown,
): Promise<void> {
  const { runId, questionId, principal } = about;
  const question = await runs.question(runId, principal, { questionId });
  await runs.answer(runId, principal, {
    questionId,
    answer: answerOf(question, isJsonObject(result) ? result : {}),
    by: "person",
  });
}

function answerOf(question: Question, { action, content }: JsonObject): Answer {
  if (action === "decline" || action === "cancel") return { action };
  if (action !== "accept") throw new AgentServeError("invalid_input", '"action" must be accept, decline or cancel.');
  const values = isJsonObject(content) ? content : {};
  if (question.kind === "approval") return { action: values.approve === true ? "accept" : "decline" };
  return question.kind === "form" ? { action, content: values } : { action };
}
