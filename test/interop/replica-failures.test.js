import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { finish, isUnfinished, startJobs } from "../store/jobs.js";
import { eventually } from "../store/records.js";
import { connectHttp, textOf } from "../support/mcp-clients.js";
import { PASSWORD, sql, startPostgres } from "../support/postgres.js";
import { serveHttp } from "../support/serve.js";
import { startNginx } from "./nginx.js";

const RETRY_MS = 100;

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterEach(() => postgres.start());
afterAll(() => postgres?.close());

/** Two replicas on a new database. While `gate` is shut, their model and tool calls get no answer. */
async function startReplicas(detachAfter) {
  const gate = {
    shut() {
      gate.opened = new Promise((resolve) => {
        gate.open = resolve;
      });
    },
  };
  const jobs = await startJobs(() => gate.opened);
  const database = await postgres.createDatabase();
  const args = [...jobs.args, "--no-home", "--store", database, "--detach-after", detachAfter];
  const replicas = await Promise.all([serveHttp(args, jobs.options), serveHttp(args, jobs.options)]);
  const holders = async () =>
    (await sql(database, "SELECT count(DISTINCT holder)::int FROM agent_serve.open_runs"))[0].count;
  return { gate, jobs, database, replicas, holders };
}

test("under load, a replica is killed and the database restarted, and every acknowledged run completes once", async () => {
  const { gate, jobs, replicas, holders } = await startReplicas("0.2");
  const [victim, survivor] = replicas;
  const nginx = await startNginx(replicas.map(({ url }) => url));
  const client = await connectHttp(nginx.url, { client: "modern" });
  const conversations = await Promise.all(
    ["clerk", "clerk", "clerk", "clerk", "clerk", "office"].map(async (agent) => {
      const job = jobs.next();
      const { _meta } = await finish(client, await client.call(agent, { message: job }));
      return { agent, id: _meta.conversation_id, acknowledged: [job] };
    }),
  );

  const tally = { completed: 0, refusals: new Set(), failures: [] };
  /** Gives nothing if the call did not get through, which its caller cannot tell from a lost answer. */
  async function attempt(tool, args) {
    const result = await client.call(tool, args).catch(() => undefined);
    const isRefusal = result?.isError && !result._meta.run_state;
    if (isRefusal) tally.refusals.add(result._meta.error_code);
    if (result && !isRefusal) return result;
    await sleep(RETRY_MS);
  }
  let loading = true;
  async function caller({ agent, id, acknowledged }) {
    while (loading) {
      const job = jobs.next();
      let result = await attempt(agent, { message: job, conversation_id: id });
      if (!result) continue;
      acknowledged.push(job);
      while (isUnfinished(result)) result = (await attempt("run_status", { run_id: result._meta.run_id })) ?? result;
      if (textOf(result).includes(`did ${job}`)) tally.completed += 1;
      else tally.failures.push(`${job}: ${textOf(result)}`);
    }
  }
  async function moreAreDone() {
    const before = tally.completed;
    await expect.poll(() => tally.completed, { timeout: 120_000 }).toBeGreaterThan(before + 24);
  }

  // Two callers on each conversation, so that its turns queue across the replicas.
  const load = Promise.all([...conversations, ...conversations].map(caller));
  try {
    await moreAreDone();
    gate.shut();
    await eventually(async () => expect(await holders()).toBe(2));
    await victim.stop("SIGKILL");
    gate.open();
    await survivor.waitForStderr(/Taking up a run/);
    await moreAreDone();

    gate.shut();
    await eventually(async () => expect(await holders()).toBe(1));
    await postgres.stop("immediate");
    gate.open();
    expect((await fetch(`${survivor.url}/readyz`)).status).toBe(503);
    // The callers may all be waiting for runs that they already have.
    await eventually(async () => {
      await attempt("clerk", { message: jobs.next(), conversation_id: conversations[0].id });
      expect(tally.refusals).toContain("store_failed");
    });
    await postgres.start();
    await moreAreDone();
  } finally {
    loading = false;
  }
  await load;

  expect(tally.failures).toEqual([]);
  expect([...tally.refusals]).toEqual(["store_failed"]);
  expect((await fetch(`${nginx.url}/readyz`)).status).toBe(200);
  for (const { agent, id, acknowledged } of conversations) await jobs.audit(client, agent, id, acknowledged);
  expect(survivor.stderr()).not.toContain(PASSWORD);
});

test("a detached run that waits its turn behind another replica outlasts an outage of the database", async () => {
  const { gate, jobs, replicas } = await startReplicas("0");
  const [one, other] = await Promise.all(replicas.map(({ url }) => connectHttp(url, { client: "modern" })));
  const [first, second] = [jobs.next(), jobs.next()];
  gate.shut();
  const running = await one.call("clerk", { message: first });
  const { conversation_id } = running._meta;
  const queued = await other.call("clerk", { message: second, conversation_id });
  await postgres.stop();
  // Two refusals take longer than the store goes on trying by itself.
  for (const _ of [1, 2]) {
    expect((await other.call("clerk", { message: jobs.next(), conversation_id }))._meta.error_code).toBe(
      "store_failed",
    );
  }
  await postgres.start();
  gate.open();
  await Promise.all([finish(other, running), finish(one, queued)]);
  expect(await jobs.audit(one, "clerk", conversation_id, [first, second])).toEqual([first, second]);
});

test("a replica that only stalled cannot write over its successor, and then serves again", async () => {
  const { gate, jobs, replicas } = await startReplicas("0");
  const [stalled, successor] = replicas;
  const [atStalled, atSuccessor] = await Promise.all(replicas.map(({ url }) => connectHttp(url)));
  const done = [jobs.next(), jobs.next(), jobs.next()];
  gate.shut();
  const started = await atStalled.call("clerk", { message: done[0] });
  const { conversation_id } = started._meta;
  await eventually(() => expect(jobs.modelCalls()).toBe(1));
  stalled.child.kill("SIGSTOP");
  try {
    gate.open();
    await successor.waitForStderr(/Taking up a run/);
    await finish(atSuccessor, started);
    await finish(atSuccessor, await atSuccessor.call("clerk", { message: done[1], conversation_id }));
  } finally {
    stalled.child.kill("SIGCONT");
  }
  await finish(atStalled, await atStalled.call("clerk", { message: done[2], conversation_id }));
  expect(textOf(await finish(atStalled, started))).toContain(`did ${done[0]}`);
  expect(await jobs.audit(atStalled, "clerk", conversation_id, done)).toEqual(done);
});

test("a replica that is told to stop hands its runs to another", async () => {
  const { gate, jobs, replicas } = await startReplicas("0");
  const [leaving, staying] = await Promise.all(replicas.map(({ url }) => connectHttp(url)));
  const job = jobs.next();
  gate.shut();
  const started = await leaving.call("office", { message: job });
  await eventually(() => expect(jobs.modelCalls()).toBe(1));
  expect((await replicas[0].stop("SIGINT")).code).toBe(0);
  gate.open();
  await finish(staying, started);
  expect(await jobs.audit(staying, "office", started._meta.conversation_id, [job])).toEqual([job]);
});
