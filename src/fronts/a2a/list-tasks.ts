import { type ListTasksRequest, type ListTasksResponse, type Task, TaskState } from "@a2a-js/sdk";
import { AgentServeError } from "../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import type { RunSummary } from "../../run/view.ts";
import type { A2aRequest } from "./a2a-request.ts";
import { contextOf, FRONT, STATES, taskOf } from "./task.ts";

const RUNS_SEARCHED = 1000;
const PAGE = 50;
const LARGEST_PAGE = 100;
const CURSOR = /^\d{15}\.\w+$/;

/** Most recently changed first. A page's token is the place of its last task in that order. */
export async function listTasks(call: A2aRequest, request: ListTasksRequest): Promise<ListTasksResponse> {
  const { harness, principal, response } = call;
  const { contextId, status, pageSize = PAGE, pageToken, statusTimestampAfter, historyLength } = request;
  const since = statusTimestampAfter ? Date.parse(statusTimestampAfter) : 0;
  const faults = [
    !(pageSize >= 1 && pageSize <= LARGEST_PAGE) && `"pageSize" must be from 1 to ${LARGEST_PAGE}.`,
    pageToken && !CURSOR.test(pageToken) && '"pageToken" is not one that this server gave.',
    Number.isNaN(since) && '"statusTimestampAfter" must be an ISO 8601 time.',
    status === TaskState.UNRECOGNIZED && '"status" must be a state, such as TASK_STATE_WORKING.',
  ].filter(Boolean);
  if (faults.length > 0) throw new AgentServeError("invalid_input", faults.join(" "));

  const matching = (await harness.runs.list(principal, { key: FRONT, limit: RUNS_SEARCHED })).runs
    .filter((run) => run.updatedAt >= since)
    .filter((run) => (!contextId || contextOf(run) === contextId) && (!status || STATES[run.state] === status))
    .map((run) => ({ run, cursor: cursorOf(run) }))
    .sort((a, b) => (a.cursor < b.cursor ? 1 : -1));
  const rest = pageToken ? matching.filter(({ cursor }) => cursor < pageToken) : matching;
  const page = rest.slice(0, pageSize);
  const tasks: Task[] = [];
  for (const { run } of page) {
    // A task's status tells why it failed, which only the whole run says.
    const isBare = run.state === "completed" && !request.includeArtifacts;
    const view = isBare ? { ...run, steps: [] } : await harness.runs.get(run.id, principal);
    tasks.push({ ...taskOf(call, view, historyLength), ...(!request.includeArtifacts && { artifacts: [] }) });
  }
  keepEmptyFields(response);
  return {
    tasks,
    nextPageToken: rest.length > pageSize ? (page.at(-1)?.cursor ?? "") : "",
    pageSize,
    totalSize: matching.length,
  };
}

/** The protocol demands these fields on every page, and the SDK leaves out each one that is empty. */
function keepEmptyFields(response: A2aRequest["response"]): void {
  const send = response.json.bind(response);
  const whole = (page: unknown): JsonObject => ({ tasks: [], nextPageToken: "", totalSize: 0, ...Object(page) });
  response.json = (body) =>
    send(isJsonObject(body) && body.jsonrpc ? { ...body, result: whole(body.result) } : whole(body));
}

function cursorOf({ updatedAt, id }: RunSummary): string {
  return `${String(updatedAt).padStart(15, "0")}.${id}`;
}
