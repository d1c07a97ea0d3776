import { beforeAll, describe, expect, test } from "vitest";
import { CLIENTS, connectHttp, textOf } from "../../support/mcp-clients.js";
import { serveHttp } from "../../support/serve.js";
import { card } from "../../support/workspace.js";
import { stage } from "./stage.js";

const TOTAL = { type: "object", properties: { total: { type: "integer" } }, required: ["total"] };
const set = stage({
  "agents/slow.md": card({ use_history: false }),
  "agents/sum.md": card({ use_history: false, tool_output_schema: TOTAL }),
});
const TOKENS = ["--token", "ann:ann-secret-0123456789", "--token", "bob:bob-secret-0123456789"];
const ANN = { token: "ann-secret-0123456789" };
const BOB = { token: "bob-secret-0123456789" };

let plain;
let detaching;
beforeAll(async () => {
  [plain, detaching] = await Promise.all([
    set.serve("--instance-scope", "request", "--retention", "1h", ...TOKENS),
    set.serve("--instance-scope", "request", "--detach-after", "0.5", ...TOKENS),
  ]);
  // The first call loads the runtime, which on a busy machine can take longer than the time-out below.
  for (const { url } of [plain, detaching]) {
    const mcp = await connectHttp(url, { ...ANN, keep: true });
    await finish(mcp, "slow", "hi").finally(mcp.close);
  }
});

async function finish(mcp, name, message, options) {
  let result = await mcp.call(name, { message }, options);
  const { run_id } = result._meta;
  while (["queued", "running"].includes(result._meta.run_state)) {
    result = await mcp.call("run_status", { run_id }, options);
  }
  return result;
}

async function startTask(mcp, message, name = "slow") {
  const { kind, task } = await mcp.tasks.callTool({ name, arguments: { message } }, { timeout: 2000 });
  expect(kind).toBe("task");
  return task;
}

test("with a time-out of 2 s, a 10 s agent answers by progress, as a task and as a detached run", async () => {
  const message = "sleep 10000";
  const timeout = 2000;
  const byProgress = CLIENTS.map(async (client) => {
    const mcp = await connectHttp(plain.url, { ...ANN, client });
    return mcp.call("slow", { message }, { timeout, resetTimeoutOnProgress: true, onprogress() {} });
  });
  const detached = CLIENTS.map(async (client) => {
    return finish(await connectHttp(detaching.url, { ...ANN, client }), "slow", message, { timeout });
  });
  const asTask = connectHttp(plain.url, { ...ANN, client: "modern", tasks: true }).then(async (mcp) => {
    return (await mcp.tasks.waitFor((await startTask(mcp, message)).taskId)).result;
  });
  const unaided = connectHttp(plain.url, ANN).then((mcp) => mcp.call("slow", { message }, { timeout }));
  await expect(unaided).rejects.toThrow(/timed out/);
  const results = await Promise.all([...byProgress, asTask, ...detached]);
  expect(results.map(textOf)).toEqual(Array(7).fill("slept"));
});

describe("a detached run", () => {
  test("has its tools published only with the flag", async () => {
    const namesAt = async ({ url }) => (await (await connectHttp(url, ANN)).tools()).map(({ name }) => name);
    expect(await namesAt(plain)).toEqual(["slow", "sum"]);
    expect(await namesAt(detaching)).toEqual(["slow", "sum", "run_status", "run_cancel", "run_reply"]);
  });

  test("is announced by a normal result, shows its steps, and can be cancelled by its owner only", async () => {
    const mcp = await connectHttp(detaching.url, ANN);
    const first = await mcp.call("slow", { message: "hold owned" });
    const { run_id } = first._meta;
    const { hungUp, signal } = await set.held("owned");
    expect([first.isError, textOf(first)]).toEqual([undefined, expect.stringContaining(run_id)]);
    expect(textOf(await mcp.call("run_status", { run_id, wait_seconds: 0 }))).toContain("slow: asking");

    const bob = await connectHttp(detaching.url, BOB);
    for (const tool of ["run_status", "run_cancel", "run_reply"]) {
      expect(await bob.call(tool, { run_id })).toMatchObject({ isError: true, _meta: { error_code: "unknown_run" } });
    }
    expect(signal.aborted).toBe(false);
    expect((await mcp.call("run_cancel", { run_id }))._meta.run_state).toBe("cancelled");
    await hungUp;
    expect(await mcp.call("run_status", { run_id })).toMatchObject({
      isError: true,
      _meta: { run_state: "cancelled" },
    });
  });

  test.each(CLIENTS)("of a tool with an output schema is accepted by the strict %s client", async (client) => {
    const mcp = await connectHttp(detaching.url, { ...ANN, client });
    await mcp.tools();
    const first = await mcp.call("sum", { message: `hold strict-${client}` });
    expect([first.isError, textOf(first)]).toEqual([true, expect.stringContaining("has not failed")]);
    (await set.held(`strict-${client}`)).release('{"total":3}');
    const status = () => mcp.call("run_status", { run_id: first._meta.run_id });
    await expect.poll(async () => (await status()).structuredContent, { timeout: 20_000 }).toEqual({ total: 3 });
  });

  test("names the argument of run_status that is wrong", async () => {
    const result = await (await connectHttp(detaching.url, ANN)).call("run_status", { wait_seconds: -1 });
    expect([result.isError, textOf(result)]).toEqual([true, expect.stringMatching(/"run_id".*"wait_seconds"/)]);
  });
});

describe("a task", () => {
  const TASKS = { client: "modern", tasks: true };

  test("says when it expires, does not exist for another principal, and can be cancelled", async () => {
    const [ann, bob] = await Promise.all([ANN, BOB].map((who) => connectHttp(plain.url, { ...who, ...TASKS })));
    const { taskId, ttlMs } = await startTask(ann, "hold task");
    const { hungUp } = await set.held("task");
    expect(Math.floor(ttlMs / 60_000)).toBe(60);
    for (const attempt of [
      () => bob.tasks.get(taskId),
      () => bob.tasks.cancel(taskId),
      () => bob.tasks.update(taskId, {}),
    ]) {
      await expect(attempt()).rejects.toMatchObject({ code: -32602 });
    }
    expect((await ann.tasks.get(taskId)).status).toBe("working");
    await ann.tasks.cancel(taskId);
    await hungUp;
    expect((await ann.tasks.get(taskId)).status).toBe("cancelled");
  });

  test("whose run fails completes with an error result, and bad arguments make none", async () => {
    const { tasks } = await connectHttp(plain.url, { ...ANN, ...TASKS });
    const { taskId } = await startTask({ tasks }, "fail");
    expect(await tasks.waitFor(taskId)).toMatchObject({ status: "completed", result: { isError: true } });
    expect(await tasks.callTool({ name: "slow", arguments: {} })).toMatchObject({ result: { isError: true } });
  });

  test("is finished by the next server after its own is killed", async () => {
    const flags = set.flags("--instance-scope", "request", "--home", "killed");
    const doomed = await serveHttp(flags, set.options());
    const { taskId } = await startTask(await connectHttp(doomed.url, TASKS), "hold crash", "sum");
    const { release } = await set.held("crash");
    await doomed.stop("SIGKILL");
    release('{"total":8}');
    const { tasks } = await connectHttp((await serveHttp(flags, set.options())).url, TASKS);
    expect((await tasks.waitFor(taskId)).result.structuredContent).toEqual({ total: 8 });
  });
});
