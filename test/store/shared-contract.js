import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { append, change, eventually, instance, never, openStore, run, texts, watch } from "./records.js";

/** A store in a process of its own, whose methods are called by name. */
export function storeProcess(url, options = {}) {
  const outfile = join(import.meta.dirname, `../../.cache/store-process-${process.pid}.js`);
  const entry = fileURLToPath(new URL("store-process.js", import.meta.url));
  buildSync({ entryPoints: [entry], outfile, bundle: true, packages: "external", format: "esm", platform: "node" });
  const child = fork(outfile, [url], { execArgv: [], ...options });
  const exited = once(child, "exit");
  const kill = () => child.kill("SIGKILL") && exited;
  onTestFinished(kill);
  async function call(method, ...args) {
    child.send({ method, args });
    const [{ result, error }] = await once(child, "message");
    if (error) throw Object.assign(new Error(error.message), error);
    return result;
  }
  return { child, call, kill, exited };
}

/** What a store that processes share does. `countLocks` gives the number of places taken in its queues. */
export function sharedContract(newUrl, countLocks) {
  const openMany = async (count) => {
    const url = await newUrl();
    return [url, ...(await Promise.all(Array.from({ length: count }, () => openStore(url))))];
  };
  const queued = (url, count) => eventually(async () => expect(await countLocks(url)).toBe(count));

  test("processes that start together on an empty store all open it, and see each other's turns", async () => {
    const url = await newUrl();
    const processes = [0, 1, 2].map(() => storeProcess(url));
    await Promise.all(
      processes.map(async ({ call }, p) => {
        for (let i = 0; i < 30; i++)
          await call("commit", { id: `${p}.${i}`, instance: instance(), change: change(`${p}.${i}`) });
      }),
    );
    expect(new Set(await texts(await openStore(url))).size).toBe(90);
  });

  test("a conversation is given in order of arrival, and others are not held up", async () => {
    const [url, first, ...others] = await openMany(4);
    const unlock = await first.lock(["a"], never);
    const order = [];
    const waits = [];
    for (const [i, store] of others.entries()) {
      waits.push(store.lock(["a"], never).then((release) => order.push(i) && release()));
      await queued(url, i + 2);
    }
    await (await others[2].lock(["b"], never))();
    expect(order).toEqual([]);
    await unlock();
    await Promise.all(waits);
    expect(order).toEqual([0, 1, 2]);
    expect(await countLocks(url)).toBe(0);
  });

  test("locks on several conversations, named in any order, exclude each other and never deadlock", async () => {
    const [, ...stores] = await openMany(3);
    const wanted = [
      ["a", "b"],
      ["b", "c", "b"],
      ["c", "a"],
    ];
    await Promise.all(
      stores.map(async (store, s) => {
        for (let i = 0; i < 15; i++) {
          const unlock = await store.lock(wanted[s], never);
          await append(store, `${(await texts(store)).length}`, { locks: wanted[s] });
          await unlock();
        }
      }),
    );
    expect(await texts(stores[0])).toEqual(Array.from({ length: 45 }, (_, i) => `${i}`));
  });

  test("a waiter that gives up leaves the queue", async () => {
    const [url, holder, waiter] = await openMany(2);
    await holder.lock(["a"], never);
    const controller = new AbortController();
    const waiting = waiter.lock(["a", "b"], controller.signal);
    await queued(url, 3);
    controller.abort(new Error("gave up"));
    await expect(waiting).rejects.toThrow("gave up");
    await queued(url, 1);
  });

  test("signals reach the holder in order, and its runs are handed over when it closes", async () => {
    const [, holder, other] = await openMany(2);
    const [atHolder, atOther] = [watch(holder), watch(other)];
    await holder.createRun(run());
    await holder.lock(["a"], never);
    const signals = [{ type: "answer", questionId: "q", answer: { action: "accept" } }, { type: "cancel" }];
    for (const signal of signals) await other.signalRun("run", signal);
    await eventually(() => expect(atHolder.signals).toMatchObject(signals));
    expect(atOther).toEqual({ adopted: [], signals: [], lost: [] });
    await holder.close();
    await other.lock(["a"], never);
    await eventually(() => expect(atOther.signals).toMatchObject(signals));
    expect(atOther.adopted).toMatchObject([{ record: run().record }]);
    await expect(holder.readRun("run")).rejects.toMatchObject({ code: "store_failed" });
  });

  test("after SIGKILL its commits are there, its locks are free and each of its runs is adopted once", async () => {
    const [url, ...survivors] = await openMany(2);
    const seen = survivors.map((store) => watch(store));
    const victim = storeProcess(url);
    const ids = Array.from({ length: 40 }, (_, i) => `run ${i}`);
    await victim.call("lock", ["a"]);
    for (const id of ids) await victim.call("createRun", run({ id }));
    await victim.call("commit", { id: "last", instance: instance(), change: change("acknowledged") });
    const adopted = () => seen.flatMap((watcher) => watcher.adopted.map(({ lease }) => lease.runId));
    expect(adopted()).toEqual([]);
    await victim.kill();
    await survivors[0].lock(["a"], never);
    expect(await texts(survivors[0])).toEqual(["acknowledged"]);
    await eventually(() => expect(adopted().sort()).toEqual(ids.toSorted()));
  });

  test("an open store that watches and holds runs keeps no process alive", async () => {
    const { child, call, exited } = storeProcess(await newUrl());
    await call("watchRuns");
    await call("createRun", run());
    child.disconnect();
    expect(await exited).toEqual([0, null]);
  });
}
