import { randomUUID } from "node:crypto";
import type {
  CreateElicitationRequest,
  ElicitationSchema,
  PermissionOption,
  RequestPermissionRequest,
} from "@agentclientprotocol/sdk";
import { isJsonObject, propertiesOf } from "../../base/json.ts";
import type { Answer, Ask } from "../../harness/harness.ts";
import type { Question } from "../../run/record.ts";
import { fillIn, type ReadAnswer, YES } from "../typed-answers.ts";
import type { SessionContext } from "./context.ts";
import { until } from "./host.ts";
import type { RunUpdates } from "./run-updates.ts";

export interface QuestionContext {
  readonly session: SessionContext;
  readonly updates: RunUpdates;
  /** Fires when the question is no longer open. */
  readonly signal: AbortSignal;
  /** Ends the prompt with this text, and gives the text of the next. */
  readonly inChat: ReadAnswer;
  cancelTurn(): void;
}

const OPTIONS: readonly PermissionOption[] = [
  { optionId: "allow_once", kind: "allow_once", name: "Allow" },
  { optionId: "allow_always", kind: "allow_always", name: "Always allow" },
  { optionId: "reject_once", kind: "reject_once", name: "Reject" },
  { optionId: "reject_always", kind: "reject_always", name: "Always reject" },
];

export function ask(question: Question, asking: QuestionContext): Promise<Answer> {
  if (question.kind === "approval") return askPermission(question, asking);
  const hasDialog = asking.session.editor.capabilities.elicitation?.[question.kind];
  return hasDialog ? elicit(question, asking) : askInChat(question, asking);
}

async function askPermission(question: Question & { kind: "approval" }, asking: QuestionContext): Promise<Answer> {
  const { id: sessionId, permissions, editor } = asking.session;
  const { id, agent, tool: name, source, arguments: input, routine } = question;
  const remembered = await permissions.find(question);
  if (remembered === "reject_always") return { action: "decline" };
  if (remembered === "allow_always" && routine) return { action: "accept" };

  asking.signal.throwIfAborted();
  const toolCall = asking.updates.announce(id.replace(/\.approval$/, ""), agent, { name, source, input }, "pending");
  const options = OPTIONS.filter(({ kind }) => routine || kind !== "allow_always");
  const request: RequestPermissionRequest = { sessionId, toolCall, options };
  const { outcome } = await editor.client.request("session/request_permission", request, until(asking.signal));
  if (outcome.outcome === "cancelled") {
    asking.cancelTurn();
    return { action: "cancel" };
  }
  const kind = options.find(({ optionId }) => optionId === outcome.optionId)?.kind;
  if (kind === "allow_always" || kind === "reject_always") await permissions.remember(question, kind);
  return { action: kind?.startsWith("allow") ? "accept" : "decline" };
}

async function elicit(question: Ask, { session, signal }: QuestionContext): Promise<Answer> {
  const how =
    question.kind === "url"
      ? { mode: "url" as const, url: question.url, elicitationId: randomUUID() }
      : { mode: "form" as const, requestedSchema: question.schema as ElicitationSchema };
  const request: CreateElicitationRequest = { ...how, sessionId: session.id, message: question.message };
  const reply = await session.editor.client.request("elicitation/create", request, until(signal));
  if (reply.action !== "accept") return { action: reply.action === "decline" ? "decline" : "cancel" };
  return { action: "accept", content: "content" in reply && isJsonObject(reply.content) ? reply.content : {} };
}

async function askInChat(question: Ask, { inChat }: QuestionContext): Promise<Answer> {
  let opening = question.kind === "url" ? `${question.message}\n\n${question.url}\n\n` : `${question.message}\n\n`;
  const prompt: ReadAnswer = (label) => {
    const text = `${opening}${label}: reply here, or send /skip.`;
    opening = "";
    return inChat(text);
  };
  if (question.kind === "form" && Object.keys(propertiesOf(question.schema)).length > 0) {
    return fillIn(question.schema, prompt);
  }
  const reply = await prompt("Go on (y, n)");
  if (reply === undefined) return { action: "cancel" };
  return { action: YES.test(reply) ? "accept" : "decline" };
}
