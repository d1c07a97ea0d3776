import { setTimeout as sleep } from "node:timers/promises";
import {
  type CallToolResult,
  type GetPromptResult,
  isInputRequiredResult,
  type Tool as McpTool,
  type ReadResourceResult,
  specTypeSchemas,
  UrlElicitationRequiredError,
} from "@modelcontextprotocol/client";
import * as z from "zod";
import { untilAborted } from "../../base/abort.ts";
import type { JsonObject } from "../../base/json.ts";
import { marked, unmarked } from "./big-integers.ts";
import { answerInputRequests, elicit } from "./server-requests.ts";
import type { UpstreamCall } from "./upstream-call.ts";

const MOST_ROUNDS = 20;
const RETRY_PAUSE_MS = 250;

export async function callTool(call: UpstreamCall, tool: McpTool, args: JsonObject): Promise<CallToolResult> {
  const { client, tasks } = call.peer;
  const result = await inRounds(call, async (round): Promise<CallToolResult> => {
    const params = { name: tool.name, arguments: marked(args), ...round };
    if (tool.execution?.taskSupport === "required" && client.getProtocolEra() === "legacy") {
      return callAsLegacyTask(call, params);
    }
    const outcome = await tasks.callTool(params, {
      ...call.options,
      toolDefinition: tool,
      allowInputRequired: true,
    });
    return outcome.kind === "task" ? awaitTask(call, outcome.task.taskId) : outcome.result;
  });
  return { ...result, structuredContent: unmarked(result.structuredContent) };
}

export function readResource(call: UpstreamCall, uri: string): Promise<ReadResourceResult> {
  const options = { ...call.options, allowInputRequired: true };
  return inRounds(call, (round) =>
    call.peer.client.request({ method: "resources/read", params: { uri, ...round } }, options),
  );
}

export function getPrompt(call: UpstreamCall, name: string, args: Record<string, string>): Promise<GetPromptResult> {
  const options = { ...call.options, allowInputRequired: true };
  return inRounds(call, (round) => call.peer.client.getPrompt({ name, arguments: args, ...round }, options));
}

/** Sends a request again for as long as the server answers that it needs something first. */
async function inRounds<T>(call: UpstreamCall, send: (round: JsonObject) => Promise<T>): Promise<T> {
  const { signal } = call.options;
  let carried: JsonObject = {};
  for (let round = 0; round < MOST_ROUNDS; round++) {
    let result: unknown;
    try {
      result = await send({ ...carried, _meta: call.meta });
    } catch (error) {
      if (!(error instanceof UrlElicitationRequiredError)) throw error;
      await call.paused(() => untilAborted(sendToPages(call, error), signal));
      continue;
    }
    if (!isInputRequiredResult(result)) return result as T;
    const { inputRequests = {}, requestState } = result;
    carried = requestState === undefined ? {} : { requestState };
    if (Object.keys(inputRequests).length > 0) carried.inputResponses = await answerInputRequests(call, inputRequests);
    else await sleep(RETRY_PAUSE_MS, undefined, { signal });
  }
  throw new Error(`The server still asked for input after ${MOST_ROUNDS} rounds.`);
}

async function sendToPages({ peer, context }: UpstreamCall, demand: UrlElicitationRequiredError): Promise<void> {
  if (demand.elicitations.length === 0) throw demand;
  for (const page of demand.elicitations) {
    const { action } = await elicit(peer.setup, page, context);
    if (action !== "accept")
      throw new Error(`It needs a person to visit a page first, and nobody did: ${page.message}`);
  }
}

const POLL_MS = { least: 50, usual: 1000, most: 30_000 };

/** Follows a task of the 2026 extension to its result. */
function awaitTask(call: UpstreamCall, taskId: string): Promise<CallToolResult> {
  const { tasks } = call.peer;
  const { signal, timeout } = call.options;
  const answered = new Set<string>();
  return follow(call, {
    cancel: () => tasks.cancel(taskId),
    async poll() {
      const task = await tasks.get(taskId, { signal, timeout });
      if (task.status === "completed") return { result: task.result as CallToolResult };
      if (task.status === "failed") throw new Error(task.error.message);
      if (task.status === "cancelled") throw new Error("The server cancelled the task.");
      const asked = task.status === "input_required" ? Object.entries(task.inputRequests) : [];
      const fresh = asked.filter(([key]) => !answered.has(key));
      if (fresh.length > 0) {
        for (const [key] of fresh) answered.add(key);
        const responses = await answerInputRequests(call, Object.fromEntries(fresh));
        await tasks.update(taskId, responses as Parameters<typeof tasks.update>[1], { signal, timeout });
      }
      return { message: task.statusMessage, waitMs: task.pollIntervalMs };
    },
  });
}

const LegacyTask = z.looseObject({
  taskId: z.string(),
  status: z.string(),
  statusMessage: z.string().optional(),
  pollInterval: z.number().optional(),
});
const LegacyTaskCreated = z.looseObject({ task: LegacyTask });

/** Calls a tool of the 2025-11-25 revision that runs only as a task. */
async function callAsLegacyTask(call: UpstreamCall, given: JsonObject): Promise<CallToolResult> {
  const { client } = call.peer;
  const { signal, timeout } = call.options;
  const request = { method: "tools/call", params: { ...given, task: {} } };
  const params = { taskId: (await client.request(request, LegacyTaskCreated, call.options)).task.taskId };
  return follow(call, {
    cancel: () => client.request({ method: "tasks/cancel", params }, z.unknown()),
    async poll() {
      const task = await client.request({ method: "tasks/get", params }, LegacyTask, { signal, timeout });
      if (task.status === "working") return { message: task.statusMessage, waitMs: task.pollInterval };
      // This request also carries the task's questions, and is answered when the task ends.
      const ending = { method: "tasks/result", params };
      return { result: await client.request(ending, specTypeSchemas.CallToolResult, call.options) };
    },
  });
}

interface RunningTask {
  poll(): Promise<{ result?: CallToolResult; message?: string | undefined; waitMs?: number | undefined }>;
  cancel(): Promise<unknown>;
}

async function follow(call: UpstreamCall, task: RunningTask): Promise<CallToolResult> {
  let shown: string | undefined;
  try {
    for (;;) {
      const { result, message, waitMs = POLL_MS.usual } = await task.poll();
      if (result) return result;
      call.progress(message === shown ? undefined : message);
      shown = message;
      const ms = Math.min(Math.max(waitMs, POLL_MS.least), POLL_MS.most);
      await call.paused(() => sleep(ms, undefined, { signal: call.options.signal }));
    }
  } catch (error) {
    task.cancel().catch(() => {});
    throw error;
  }
}
