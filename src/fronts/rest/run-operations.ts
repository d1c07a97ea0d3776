import { AgentServeError } from "../../base/errors.ts";
import { asSent } from "../../documents/document.ts";
import type { Answer } from "../../harness/harness.ts";
import { Fold } from "../../run/view.ts";
import { askerOf } from "./admin-operations.ts";
import { hangUpSignal, openEventStream } from "./event-stream.ts";
import { eventJson, type Json, runJson, summaryJson, timeJson, wholeStepJson } from "./json.ts";
import { type Operation, operation, type RestCall } from "./operation.ts";
import * as schemas from "./schemas.ts";
import { followRun, runAsAccepted } from "./start-run.ts";

const RUNS_IN_BROWSERS = /html|[/+]xml$|xsl|(java|ecma)script|^multipart/;

export const RUN_OPERATIONS: readonly Operation[] = [
  operation({
    id: "listRuns",
    method: "get",
    path: "/api/runs",
    summary: "List the caller's runs from every front, newest first, a page at a time.",
    query: schemas.ListQuery,
    json: schemas.RunList,
    async handle({ harness, principal, query: { q, since, ...query } }): Promise<Json<"RunList">> {
      const filter = { ...query, text: q || undefined, since: since === undefined ? undefined : Date.parse(since) };
      const { principal: whose = principal.name } = query;
      const isOwn = whose === principal.name;
      const other = whose === "" || whose === "*" ? undefined : whose;
      if (!isOwn) harness.admin.authorize(principal, "list_runs", { subject: other });
      const { runs, nextCursor } = await harness.runs.list(isOwn ? principal : "operator", {
        ...filter,
        principal: other,
        shows: isOwn,
      });
      return {
        runs: runs.map((run) => ({ ...summaryJson(run), questions: [...run.questions] })),
        next_cursor: nextCursor,
      };
    },
  }),
  operation({
    id: "getRun",
    method: "get",
    path: "/api/runs/{id}",
    summary: "Show a run. With `wait_seconds`, first wait until it ends or needs a person.",
    query: schemas.WaitQuery,
    json: schemas.Run,
    async handle(call) {
      const {
        harness: { runs },
        target,
        query: { wait_seconds: seconds },
        response,
      } = call;
      const asker = await askerOf(call, "read_run");
      const run = await (seconds
        ? runs.wait(target, asker, { seconds, signal: hangUpSignal(response) })
        : runs.get(target, asker));
      const queue = runs.queueOf(target);
      return { ...runJson(run), queue: queue && { reason: queue.reason, run_id: queue.runId } };
    },
  }),
  operation({
    id: "getStep",
    method: "get",
    path: "/api/runs/{id}/steps/{step}",
    summary: "Show one step of a run, with its whole input and output.",
    json: schemas.WholeStep,
    handle: async (call) =>
      wholeStepJson(
        await call.harness.runs.step(call.target, String(call.request.params.step), await askerOf(call, "read_run")),
      ),
  }),
  operation({
    id: "getFile",
    method: "get",
    path: "/api/runs/{id}/files/{name}",
    summary: "Download a file of a run's result.",
    downloads: true,
    async handle(call) {
      const { harness, target, request, response } = call;
      const name = [request.params.name].flat().join("/");
      const file = await harness.runs.file(target, name, await askerOf(call, "read_run"));
      const { bytesOf } = await import("../../run/output-files.ts");
      // A model wrote it, and on this origin a page could act as the caller.
      response.attachment(file.name).set("Content-Security-Policy", "sandbox; default-src 'none'");
      const type = RUNS_IN_BROWSERS.test(file.mimeType) ? "application/octet-stream" : file.mimeType;
      response.setHeader("Content-Type", "text" in file && type === file.mimeType ? `${type}; charset=utf-8` : type);
      response.send(bytesOf(file));
    },
  }),
  operation({
    id: "followRun",
    method: "get",
    path: "/api/runs/{id}/events",
    summary: "Follow a run: its steps, plan and open questions so far, then the rest as it happens.",
    events: schemas.RunEvent,
    handle: async (call) => followRun(call, call.target, await askerOf(call, "read_run")),
  }),
  operation({
    id: "cancelRun",
    method: "post",
    path: "/api/runs/{id}/cancel",
    summary: "Stop a run. One that has ended stays as it is.",
    handle: async (call) => call.harness.runs.cancel(call.target, await askerOf(call, "cancel_run")),
  }),
  operation({
    id: "retryRun",
    method: "post",
    path: "/api/runs/{id}/retry",
    summary: "Start a new run with the input of one of the caller's own. It answers as starting a run does.",
    body: schemas.RetryRequest,
    json: schemas.Run,
    events: schemas.RunEvent,
    detaches: true,
    async handle(call) {
      const { started, result } = new Fold(await call.harness.runs.record(call.target, call.principal));
      if (started.dropsText && result) {
        const reason = `The input of run ${started.id} was not recorded.`;
        throw new AgentServeError("not_recorded", reason, { hint: "The setting is --record." });
      }
      const said = started.arguments ? { input: started.arguments } : { content: asSent(started.message.content) };
      return runAsAccepted(call, { ...call.body, ...said, agent: started.agent });
    },
  }),
  operation({
    id: "replyToRun",
    method: "post",
    path: "/api/runs/{id}/reply",
    summary: "Answer a question that the run asked. This cannot approve a tool call.",
    body: schemas.ReplyRequest,
    async handle({ harness, principal, target, body: { question_id, ...answer } }) {
      await harness.runs.answer(target, principal, { questionId: question_id, answer, by: "model" });
    },
  }),
  operation({
    id: "approveRun",
    method: "post",
    path: "/api/runs/{id}/approve",
    summary: "Let a tool call go ahead. For people only: do not hand this operation to a model.",
    body: schemas.VerdictRequest,
    handle: (call) => decide(call, "accept"),
  }),
  operation({
    id: "denyRun",
    method: "post",
    path: "/api/runs/{id}/deny",
    summary: "Refuse a tool call. The model is told, and the run goes on.",
    body: schemas.VerdictRequest,
    handle: (call) => decide(call, "decline"),
  }),
  operation({
    id: "listApprovals",
    method: "get",
    path: "/api/approvals",
    summary: "List the tool calls that wait for the caller's approval, oldest first.",
    json: schemas.ApprovalList,
    handle: async ({ harness, principal }): Promise<Json<"ApprovalList">> => ({
      approvals: (await harness.runs.approvals(principal)).map(({ run, question }) => ({
        ...{ run_id: run.id, question_id: question.id, agent: run.agent, principal: run.principal },
        ...{ updated_at: timeJson(run.updatedAt), question },
      })),
    }),
  }),
  operation({
    id: "watch",
    method: "get",
    path: "/api/events",
    summary: "Hear of each change to the caller's runs on this replica, and of each reload of the cards.",
    query: schemas.FeedQuery,
    events: schemas.FeedEvent,
    handle({ harness, principal, response, closing, query }) {
      if (response.destroyed) return;
      const send: (event: Json<"FeedEvent">) => void = openEventStream(response, closing).send;
      response.once(
        "close",
        harness.runs.watch(
          principal,
          (run) => send({ type: "run", run: summaryJson(run) }),
          (run_id, delta) => query.deltas === "true" && send({ type: "delta", run_id, event: eventJson(delta) }),
        ),
      );
      response.once(
        "close",
        harness.onReload(() => send({ type: "reload" })),
      );
    },
  }),
];

async function decide(call: RestCall<Json<"VerdictRequest">>, action: Answer["action"]): Promise<void> {
  const { harness, principal, target, body } = call;
  const which = { kind: "approval", questionId: body.question_id } as const;
  await harness.runs.answer(target, principal, { ...which, answer: { action }, by: "person" });
}
