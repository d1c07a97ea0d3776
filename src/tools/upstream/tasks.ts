import { setTimeout as sleep } from "node:timers/promises";
import { type CallToolResult, specTypeSchemas } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { JsonObject } from "../../base/json.ts";
import type { Exchange } from "./exchange.ts";
import { answerInputRequests } from "./server-requests.ts";

const POLL_MS = { least: 50, usual: 1000, most: 30_000 };

/** Follows a task of the 2026 extension to its result. */
export function awaitTask(exchange: Exchange, taskId: string): Promise<CallToolResult> {
  const { tasks } = exchange.peer;
  const { signal, timeout } = exchange.options;
  const answered = new Set<string>();
  return follow(exchange, {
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
        const responses = await answerInputRequests(exchange, Object.fromEntries(fresh));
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
export async function callAsLegacyTask(exchange: Exchange, call: JsonObject): Promise<CallToolResult> {
  const { client } = exchange.peer;
  const { signal, timeout } = exchange.options;
  const request = { method: "tools/call", params: { ...call, task: {} } };
  const params = { taskId: (await client.request(request, LegacyTaskCreated, exchange.options)).task.taskId };
  return follow(exchange, {
    cancel: () => client.request({ method: "tasks/cancel", params }, z.unknown()),
    async poll() {
      const task = await client.request({ method: "tasks/get", params }, LegacyTask, { signal, timeout });
      if (task.status === "working") return { message: task.statusMessage, waitMs: task.pollInterval };
      // This request also carries the task's questions, and is answered when the task ends.
      const ending = { method: "tasks/result", params };
      return { result: await client.request(ending, specTypeSchemas.CallToolResult, exchange.options) };
    },
  });
}

interface Task {
  poll(): Promise<{ result?: CallToolResult; message?: string | undefined; waitMs?: number | undefined }>;
  cancel(): Promise<unknown>;
}

async function follow(exchange: Exchange, task: Task): Promise<CallToolResult> {
  let shown: string | undefined;
  try {
    for (;;) {
      const { result, message, waitMs = POLL_MS.usual } = await task.poll();
      if (result) return result;
      exchange.progress(message === shown ? undefined : message);
      shown = message;
      const ms = Math.min(Math.max(waitMs, POLL_MS.least), POLL_MS.most);
      await exchange.paused(() => sleep(ms, undefined, { signal: exchange.options.signal }));
    }
  } catch (error) {
    task.cancel().catch(() => {});
    throw error;
  }
}
