import { type Message, Role, type SendMessageRequest } from "@a2a-js/sdk";
import { PushNotificationNotSupportedError } from "@a2a-js/sdk/errors";
import { AgentServeError } from "../../base/errors.ts";
import { isJsonObject, propertiesOf } from "../../base/json.ts";
import type { AgentInfo, Answer, RunRequest } from "../../harness/harness.ts";
import { blocksOf, dataIn } from "../../messages/a2a-parts.ts";
import { textOf } from "../../messages/messages.ts";
import type { Question } from "../../run/record.ts";
import { fillIn } from "../typed-answers.ts";

const LONGEST_ID = 256;
const REFUSALS = /^(deny|decline|no)\.?$/i;

function invalid(reason: string): AgentServeError {
  return new AgentServeError("invalid_input", reason);
}

/** The SDK fills in what a request lacks, and checks nothing. */
export function checkedMessage({ message, configuration }: SendMessageRequest): Message {
  if (configuration?.taskPushNotificationConfig) throw new PushNotificationNotSupportedError();
  if (!message?.messageId) throw invalid('The request needs a "message" with a "messageId".');
  if (message.role !== Role.ROLE_USER) throw invalid("The message's role must be that of the user.");
  if (message.parts.length === 0) throw invalid("The message has no parts.");
  for (const name of ["messageId", "contextId"] as const) {
    if (message[name].length > LONGEST_ID) throw invalid(`"${name}" is longer than ${LONGEST_ID} characters.`);
  }
  for (const [index, { content }] of message.parts.entries()) {
    if (content?.value === undefined || (content.$case === "text" && typeof content.value !== "string")) {
      throw invalid(`Part ${index + 1} needs one of "text", "data", "raw" and "url".`);
    }
    if (content.$case === "url" && (!URL.canParse(content.value) || new URL(content.value).protocol === "file:")) {
      throw invalid(`The URL of part ${index + 1} must be absolute, and not a file: URL. Send a file as bytes.`);
    }
  }
  return message;
}

/** Unset for the default agent. Callers of fast-agent use the longer key. */
export function agentNamed({ tenant, message, metadata }: SendMessageRequest): string | undefined {
  const name = tenant || (message?.metadata?.agent ?? message?.metadata?.fast_agent_agent ?? metadata?.agent);
  if (name === undefined || name === null || typeof name === "string") return name || undefined;
  throw invalid('"agent" in the metadata must be the id of a skill.');
}

export function takesArguments({ inputSchema, takesAttachments }: AgentInfo): boolean {
  return Object.keys(Object(inputSchema.properties)).join() !== (takesAttachments ? "message,attachments" : "message");
}

export function inputOf({ parts }: Message, agent: AgentInfo | undefined): RunRequest["input"] {
  const meant = parts.filter(({ content }) => content?.$case !== "text" || content.value.trim() !== "");
  const data =
    meant.length === 1 && agent && (takesArguments(agent) || namesAttachments(agent, dataIn(meant)))
      ? dataIn(meant)
      : undefined;
  if (data === undefined) return { content: blocksOf(parts) };
  if (isJsonObject(data)) return { arguments: data };
  throw invalid(`The data for ${agent?.name} must be an object.`);
}

function namesAttachments({ takesAttachments }: AgentInfo, data: unknown): boolean {
  return takesAttachments && isJsonObject(data) && "attachments" in data;
}

/** What a message says to an open question. It is the harness that refuses a yes to an approval. */
export async function answerOf({ parts, metadata }: Message, question: Question): Promise<Answer> {
  const text = textOf(blocksOf(parts)).trim();
  if (metadata?.action === "decline" || (question.kind !== "form" && REFUSALS.test(text))) return { action: "decline" };
  if (question.kind !== "form") return { action: "accept" };
  const data = dataIn(parts);
  if (isJsonObject(data)) return { action: "accept", content: data };
  if (Object.keys(propertiesOf(question.schema)).length <= 1) return fillIn(question.schema, async () => text);
  throw invalid(`Answer with a data part that fits: ${JSON.stringify(question.schema)}`);
}
