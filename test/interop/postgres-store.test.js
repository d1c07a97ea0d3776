import { once } from "node:events";
import { connect, createServer } from "node:net";
import { inspect } from "node:util";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { storeContract } from "../store/contract.js";
import { append, change, eventually, instance, never, openStore, run, texts, watch } from "../store/records.js";
import { sharedContract, storeProcess } from "../store/shared-contract.js";
import { freePort } from "../support/loopback.js";
import { PASSWORD, sql, startPostgres } from "../support/postgres.js";

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres?.close());

const newUrl = () => postgres.createDatabase();
const countOf = async (url, rows) => (await sql(url, `SELECT count(*)::int AS count FROM ${rows}`))[0].count;
const countLocks = (url) => countOf(url, "agent_serve.locks");
const STORE_FAILED = { code: "store_failed" };

/** A network between a store and the database. It can fall silent, or break just as a commit has gone through. */
async function unreliableLink(url) {
  const link = { silent: false, losesCommitReplies: 0 };
  const sockets = [];
  const server = createServer((near) => {
    const far = connect(postgres.port, "127.0.0.1");
    let committing = false;
    sockets.push(near, far);
    for (const socket of [near, far]) socket.on("error", () => {});
    near.on("close", () => far.destroy());
    far.on("close", () => near.destroy());
    near.on("data", (data) => {
      // A chain of writes is one statement, which commits by itself.
      committing = data.includes("COMMIT\0") || data.includes("\0WITH ");
      if (!link.silent) far.write(data);
    });
    far.on("data", (data) => {
      if (committing && link.losesCommitReplies-- > 0) near.destroy();
      else if (!link.silent) near.write(data);
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return Object.assign(link, { url: url.replace(`:${postgres.port}/`, `:${server.address().port}/`) });
}

describe("as any store", () => storeContract(newUrl));
describe("shared by processes", () => sharedContract(newUrl, countLocks));

test("a newer store is refused by name and left as it is", async () => {
  const url = await newUrl();
  await openStore(url);
  await sql(url, "UPDATE agent_serve.agent_serve_format SET version = 99");
  await expect(openStore(url)).rejects.toThrow(/^postgres:\/\/127\.0\.0\.1:\d+\/test_\d+: .*format 99, from a newer/);
  expect(await sql(url, "SELECT version FROM agent_serve.agent_serve_format")).toEqual([{ version: 99 }]);
});

test.each([
  [
    "a wrong password",
    /password authentication failed/,
    async () => (await newUrl()).replace(PASSWORD, `${PASSWORD}x`),
  ],
  ["a missing database", /does not exist/, async () => `${await newUrl()}_missing?password=${PASSWORD}`],
  ["a closed port", /cannot be reached/, async () => `postgres://me:${PASSWORD}@127.0.0.1:${await freePort()}/db`],
  ["a narrow encoding", /LATIN1/, () => postgres.createDatabase("ENCODING LATIN1 TEMPLATE template0")],
])("%s is named, and the password is not", async (_, reason, makeUrl) => {
  const error = await openStore(await makeUrl()).catch((thrown) => thrown);
  expect(error).toMatchObject({ ...STORE_FAILED, reason: expect.stringMatching(reason) });
  expect(inspect(error, { depth: 9 })).not.toContain(PASSWORD);
});

test("it needs no more than the right to create schemas, and leaves other tables alone", async () => {
  const url = await newUrl();
  await sql(url, "CREATE TABLE runs (mine int); CREATE USER plain PASSWORD 'plain'");
  await sql(url, `GRANT CREATE ON DATABASE ${new URL(url).pathname.slice(1)} TO plain`);
  const store = await openStore(url.replace(`agents:${PASSWORD}`, "plain:plain"));
  const seen = watch(store);
  await store.releaseRun(await store.createRun(run()));
  await eventually(() => expect(seen.adopted).toHaveLength(1));
  expect(await countOf(url, "public.runs")).toBe(0);
});

test("hundreds of waiters share a few connections", async () => {
  const url = await newUrl();
  const [holder, waiter] = [await openStore(url), await openStore(url)];
  const keys = Array.from({ length: 300 }, (_, i) => `conversation ${i}`);
  const unlock = await holder.lock(keys, never);
  const waits = Promise.all(keys.map((key) => waiter.lock([key], new AbortController().signal)));
  await eventually(async () => expect(await countLocks(url)).toBe(600));
  expect(await countOf(url, "pg_stat_activity WHERE datname = current_database()")).toBeLessThanOrEqual(23);
  await unlock();
  expect(await waits).toHaveLength(300);
});

test("a replica that only stalled cannot write over its successor, and then works on", async () => {
  const url = await newUrl();
  const stalled = storeProcess(url);
  await stalled.call("watchRuns");
  await stalled.call("lock", ["a"]);
  const lease = await stalled.call("createRun", run());
  stalled.child.kill("SIGSTOP");
  const successor = await openStore(url);
  const seen = watch(successor);
  await successor.lock(["a"], never);
  await eventually(() => expect(seen.adopted).toHaveLength(1));
  await append(successor, "successor", { locks: ["a"] });

  stalled.child.kill("SIGCONT");
  const stale = { id: "stale", instance: instance(), change: change("stale") };
  const lost = { code: "lease_lost" };
  await eventually(async () => expect(await stalled.call("lost")).toEqual(["run"]));
  await expect(stalled.call("commit", { ...stale, locks: ["a"] })).rejects.toMatchObject(lost);
  await expect(stalled.call("commit", { ...stale, lease, run: run({ state: "failed" }) })).rejects.toMatchObject(lost);
  await expect(stalled.call("appendRun", lease, run())).rejects.toMatchObject(lost);
  await stalled.call("lock", ["b"]);
  await stalled.call("commit", { id: "next", instance: instance(), change: change("next"), locks: ["b"] });
  expect(await texts(successor)).toEqual(["successor", "next"]);
});

test.each(["fast", "immediate"])(
  "calls fail while the database is down (%s stop), and then all is as it was",
  async (mode) => {
    const url = await newUrl();
    const [holder, other] = [await openStore(url), await openStore(url)];
    const seen = [watch(holder), watch(other)];
    const lease = await holder.createRun(run());
    await holder.lock(["kept"], never);
    const unlock = await holder.lock(["dropped"], never);
    const waiting = other.lock(["kept"], never).catch((error) => error);
    await append(holder, "before");

    await postgres.stop(mode);
    try {
      await expect(holder.ping()).rejects.toThrow(/cannot be reached/);
      await expect(append(holder, "during")).rejects.toMatchObject(STORE_FAILED);
      expect(await waiting).toMatchObject(STORE_FAILED);
      await unlock();
    } finally {
      await postgres.start();
    }

    await other.lock(["dropped"], never);
    await other.signalRun("run", { type: "cancel" });
    await eventually(() => expect(seen[0].signals).toHaveLength(1));
    await append(holder, "after", { lease, locks: ["kept"], run: run({ state: "completed" }) });
    await holder.ping();
    expect(await texts(other)).toEqual(["before", "after"]);
    expect(seen.flatMap(({ adopted, lost }) => [...adopted, ...lost])).toEqual([]);
  },
);

test("a database that falls silent gives an error, not a hang", async () => {
  const link = await unreliableLink(await newUrl());
  const store = await openStore(link.url);
  await Promise.all([store.ping(), store.ping()]);
  link.silent = true;
  const calls = await Promise.allSettled([store.ping(), append(store, "lost"), store.lock(["a"], never)]);
  expect(calls).toMatchObject(Array(3).fill({ reason: STORE_FAILED }));
  link.silent = false;
  await append(store, "back");
  expect(await texts(store)).toEqual(["back"]);
});

test("a commit whose reply is lost succeeds, once", async () => {
  const link = await unreliableLink(await newUrl());
  const store = await openStore(link.url);
  link.losesCommitReplies = 2;
  await append(store, "once");
  expect(link.losesCommitReplies).toBeLessThan(0);
  expect(await texts(store)).toEqual(["once"]);
});

test("a run or lock that was reported as not stored does not stay behind", async () => {
  const url = await newUrl();
  const link = await unreliableLink(url);
  const store = await openStore(link.url);
  link.losesCommitReplies = Number.POSITIVE_INFINITY;
  const calls = await Promise.allSettled([store.createRun(run()), store.lock(["a"], never)]);
  expect(calls).toMatchObject(Array(2).fill({ reason: STORE_FAILED }));
  link.losesCommitReplies = 0;
  await eventually(async () => expect([await store.readRun("run"), await countLocks(url)]).toEqual([[], 0]));
});

test("an adoption whose reply is lost is made again", async () => {
  const link = await unreliableLink(await newUrl());
  const store = await openStore(link.url);
  await store.releaseRun(await store.createRun(run()));
  link.losesCommitReplies = 1;
  const seen = watch(store);
  await eventually(() => expect(seen.adopted).toHaveLength(1));
  await expect(store.appendRun(seen.adopted[0].lease, run())).resolves.toBeUndefined();
});

test("a queue that cannot be read is reported, not taken for an empty one", async () => {
  const url = await newUrl();
  const warnings = [];
  const store = await openStore(url, { debug() {}, info() {}, error() {}, warn: (text) => warnings.push(text) });
  await sql(url, "ALTER TABLE agent_serve_jobs.job RENAME TO moved");
  watch(store);
  await eventually(() => expect(warnings).toEqual([expect.stringMatching(/job" does not exist/)]));
});
