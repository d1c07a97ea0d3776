import type { CallToolResult } from "@modelcontextprotocol/server";
import type { AgentServeError } from "../../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../../base/json.ts";
import { textBlocks } from "../../../messages/messages.ts";
import { type Question, type RunResult, retryAfterSecondsOf } from "../../../run/record.ts";
import { describeEvent, describeSources, type RunView } from "../../../run/view.ts";
import { usageJson } from "../../usage-json.ts";
import type { ResultFields } from "../result-fields.ts";
import { wordingOf } from "./questions.ts";

/** The names that the calling model must use, which give way to those of the cards. */
export interface Vocabulary {
  /** Unset if the tools are not published. */
  readonly runTools?: { readonly status: string; readonly cancel: string; readonly reply: string } | undefined;
  conversationField(agent: string): string;
  /** Unset if the tool's output schema is not ours to publish. */
  resultFields?(agent: string): ResultFields;
  runsCommand(words: string): string;
}

type RunIdentity = Pick<RunView, "id" | "agent" | "conversationId">;

const MOST_STEPS_SHOWN = 20;

export function finishedResult(run: RunIdentity, result: RunResult, words: Vocabulary): CallToolResult {
  const structured = structuredOf(run, result, words);
  const retryAfterSeconds = retryAfterSecondsOf(result);
  const sources = describeSources(result);
  return {
    content: [
      ...result.content,
      ...(sources ? textBlocks(sources) : []),
      ...pathBlocks(result),
      ...conversationBlocks(run, words),
    ],
    ...(structured !== undefined && { structuredContent: structured }),
    ...(result.error && { isError: true }),
    _meta: {
      ...metaOf(run, result),
      ...(sources && { sources: result.sources }),
      ...(result.error && { error_code: result.error.code }),
      ...(retryAfterSeconds !== undefined && { retry_after_seconds: retryAfterSeconds }),
    },
  };
}

/** Some clients show their model only the structured form, and others only the text. */
function structuredOf(run: RunIdentity, { structured, sources, files }: RunResult, words: Vocabulary): unknown {
  if (!isJsonObject(structured)) return structured;
  const whole = { ...structured };
  const fields = (sources || files) && words.resultFields?.(run.agent);
  if (fields?.sources && sources) whole[fields.sources] ??= sources;
  if (fields?.files && files) {
    whole[fields.files] ??= files.map(({ mimeType, path, ...file }) => ({
      ...file,
      mime_type: mimeType,
      ...(path && { path }),
    }));
  }
  if (run.conversationId !== undefined) whole[words.conversationField(run.agent)] = run.conversationId;
  return whole;
}

/** The final result of a run, or what it has done so far and what to do next. */
export function viewResult(view: RunView, words: Vocabulary): CallToolResult {
  if (view.result) return finishedResult(view, view.result, words);
  return { content: unfinishedContent(view, words), _meta: metaOf(view, view) };
}

export function refusalResult({ message, code, retryAfterSeconds }: AgentServeError): CallToolResult {
  return {
    content: textBlocks(message),
    isError: true,
    _meta: { error_code: code, ...(retryAfterSeconds !== undefined && { retry_after_seconds: retryAfterSeconds }) },
  };
}

export function stepLines({ steps }: RunView): string[] {
  return steps.flatMap((step) => describeEvent({ type: "step", step }) ?? []).slice(-MOST_STEPS_SHOWN);
}

export function waitingText(question: Question, runId: string, words: Vocabulary): string {
  if (question.kind === "approval" && question.approvers) {
    return `${wordingOf(question)}\nOnly somebody else, with the scope ${question.approvers.join(" or ")}, can decide. Tell the user.`;
  }
  if (question.kind === "approval") {
    const [approve, deny] = ["approve", "deny"].map((verb) => words.runsCommand(`${verb} ${runId} ${question.id}`));
    return `${wordingOf(question)}\nOnly a person can decide, by running one of these lines themselves. Tell the user.\n${approve}\n${deny}`;
  }
  const reply = `${words.runTools?.reply ?? "the REST API"} (run_id "${runId}", question_id "${question.id}")`;
  return question.kind === "url"
    ? `${question.message}\nAsk the user to open ${question.url}, then confirm with ${reply}.`
    : `${question.message}\nAnswer with ${reply}. The answer must fit: ${JSON.stringify(question.schema)}`;
}

function unfinishedContent(view: RunView, words: Vocabulary): CallToolResult["content"] {
  const { id, agent, questions } = view;
  const { runTools } = words;
  const steps = stepLines(view);
  const paragraphs = [
    `${agent} ${questions.length > 0 ? "is waiting for a person" : "is still running"}, so there is no answer yet. It has not failed: do not call it again for this.\nrun_id: ${id}`,
    ...questions.map((question) => waitingText(question, id, words)),
    steps.length > 0 && `Steps so far:\n${steps.map((line) => `- ${line}`).join("\n")}`,
    runTools && `Call ${runTools.status} with this run_id to get the answer, or ${runTools.cancel} to stop it.`,
  ];
  return [...textBlocks(paragraphs.filter(Boolean).join("\n\n")), ...conversationBlocks(view, words)];
}

/** Many clients follow no links, and their models can read a file on their own machine. */
function pathBlocks({ files = [] }: RunResult): CallToolResult["content"] {
  const paths = files.flatMap(({ path }) => path ?? []);
  return paths.length > 0 ? textBlocks(`Saved as:\n${paths.join("\n")}`) : [];
}

function conversationBlocks({ agent, conversationId }: RunIdentity, words: Vocabulary): CallToolResult["content"] {
  if (conversationId === undefined) return [];
  return textBlocks(`${words.conversationField(agent)}: ${conversationId} (pass it to continue this conversation)`);
}

function metaOf({ id, conversationId }: RunIdentity, { state, usage }: Pick<RunView, "state" | "usage">): JsonObject {
  return {
    run_id: id,
    run_state: state,
    ...(conversationId !== undefined && { conversation_id: conversationId }),
    usage: { ...usageJson(usage), cached_tokens: usage.cachedTokens ?? 0 },
  };
}
