import { expect, test } from "vitest";
import { keptContract } from "./kept-contract.js";
import { ledgerContract } from "./ledger-contract.js";
import { append, change, eventually, instance, never, note, openStore, run, texts, watch } from "./records.js";

const ODD_TEXT = "nul \0 lone \ud800 pair 😀 quote ' \" \\u0000 $1 ?1\r\n";
const LEASE_LOST = { code: "lease_lost" };

/** What every store does. `newUrl` names an empty one. */
export function storeContract(newUrl) {
  const open = async () => openStore(await newUrl());
  keptContract(newUrl);
  ledgerContract(newUrl);

  test("an instance is created once, and later only its time moves, forwards", async () => {
    const store = await open();
    expect(await store.getInstance("one")).toBeUndefined();
    await store.commit({ id: "a", instance: instance({ data: { client: "first" } }) });
    await store.commit({ id: "b", instance: instance({ principal: "eve", updatedAt: 1_800_000_000_000 }) });
    await store.commit({ id: "c", instance: instance({ updatedAt: 2000 }) });
    expect(await store.getInstance("one")).toEqual(
      instance({ data: { client: "first" }, updatedAt: 1_800_000_000_000 }),
    );
    expect(await store.readChanges("one", 0)).toEqual([]);
  });

  test("an instance's data is replaced on request, and its log stays", async () => {
    const store = await open();
    await append(store, "first");
    await store.commit({ id: "b", instance: instance({ data: { mode: "second" } }), hasNewData: true });
    expect((await store.getInstance("one")).data).toEqual({ mode: "second" });
    expect(await texts(store)).toEqual(["first"]);
  });

  test("instances are listed newest first, by kind and principal", async () => {
    const store = await open();
    const all = [
      { id: "old", updatedAt: 1 },
      { id: "new", updatedAt: 3 },
      { id: "middle", updatedAt: 2 },
      { id: "theirs", updatedAt: 9, principal: "eve" },
      { id: "session", updatedAt: 9, kind: "session" },
    ];
    for (const fields of all) await store.commit({ id: fields.id, instance: instance(fields) });
    const listed = await store.listInstances({ kind: "conversation", principal: "ada", limit: 2 });
    expect(listed).toEqual([instance(all[1]), instance(all[2])]);
  });

  test("a log is read in order from any place, and goes with its instance", async () => {
    const store = await open();
    const written = Array.from({ length: 120 }, (_, i) => `turn ${i}`);
    for (const text of written) await append(store, text);
    expect(await texts(store)).toEqual(written);
    expect(await texts(store, "one", 118)).toEqual(written.slice(118));
    expect(await texts(store, "one", 500)).toEqual([]);
    await store.deleteInstance("one");
    expect(await store.getInstance("one")).toBeUndefined();
    await append(store, "afresh");
    expect(await texts(store)).toEqual(["afresh"]);
  });

  test("commits made at once all land, and one sent again changes nothing", async () => {
    const store = await open();
    const ids = Array.from({ length: 20 }, (_, i) => `commit ${i}`);
    await Promise.all([...ids, ...ids].map((id) => append(store, id, { id })));
    expect((await texts(store)).sort()).toEqual(ids.toSorted());
  });

  test.each([
    ["NUL and lone surrogates", ODD_TEXT],
    ["great length", Array.from({ length: 20_000 }, (_, i) => i.toString(36)).join("")],
    ["the name of a prototype", "__proto__"],
  ])("text with %s comes back as it was, from every field", async (_, text) => {
    const store = await open();
    const record = instance({ id: text, principal: text, data: { [text]: text } });
    const entry = { ...change(text), files: { [text]: text, gone: null }, call: { runId: text, agent: text } };
    const unlock = await store.lock([text], never);
    await store.commit({ id: text, instance: record, change: entry, locks: [text] });
    await unlock();
    expect(await store.listInstances({ kind: "conversation", principal: text, limit: 5 })).toEqual([record]);
    expect(await store.readChanges(text, 0)).toEqual([entry]);
    expect(await store.getInstance(`${text}\0`)).toBeUndefined();

    const write = run({ id: text, agent: text, principal: text, key: text, input: text, more: [note(text, text)] });
    await store.releaseRun(await store.createRun(write));
    await store.signalRun(text, { type: "answer", questionId: text, answer: { action: "accept" } });
    const seen = watch(store, (agent) => agent === text);
    await eventually(() => expect(seen.signals[0]).toMatchObject({ runId: text, questionId: text }));
    expect(seen.adopted).toMatchObject([{ record: write.record }]);
    const filter = { principal: text, agent: text, key: text, text: text.slice(0, 500), limit: 5 };
    expect(await store.listRuns(filter)).toEqual([write.summary]);
  });

  test("runs, finished or not, are listed newest first, for one principal or all", async () => {
    const store = await open();
    await store.commit({ id: "a", run: run({ id: "a", createdAt: 1, state: "completed" }) });
    await store.createRun(run({ id: "c", createdAt: 3 }));
    await store.commit({ id: "b", run: run({ id: "b", createdAt: 2, state: "failed", principal: "eve" }) });
    const ids = async (filter) => (await store.listRuns(filter)).map(({ id }) => id);
    expect(await ids({ limit: 2 })).toEqual(["c", "b"]);
    expect(await ids({ principal: "ada", limit: 9 })).toEqual(["c", "a"]);
    expect(await store.readRun("none")).toEqual([]);
  });

  test("a released run is adopted with its record and signals, and the old lease writes nothing", async () => {
    const store = await open();
    const more = Array.from({ length: 42 }, (_, i) => note(`step ${i}`));
    const old = await store.createRun(run({ more: more.slice(0, 1) }));
    await store.appendRun(old, run({ more: more.slice(0, 2), from: 2 }));
    await store.appendRun(old, run({ more, from: 3 }));
    await store.appendRun(old, run({ more, from: 3 }));
    await store.signalRun("run", { type: "cancel" });
    await store.releaseRun(old);
    const seen = watch(store);
    await eventually(() => expect(seen.signals).toContainEqual({ runId: "run", type: "cancel" }));
    const [{ lease, ...adopted }] = seen.adopted;
    expect(adopted).toEqual({ record: run({ more }).record, cancelled: true });
    expect(lease.epoch).toBeGreaterThan(old.epoch);

    const finished = run({ state: "completed", more, from: 43 });
    await expect(store.appendRun(old, run())).rejects.toMatchObject(LEASE_LOST);
    await expect(store.releaseRun(old)).rejects.toMatchObject(LEASE_LOST);
    await expect(append(store, "stale", { id: "end", run: finished, lease: old })).rejects.toMatchObject(LEASE_LOST);
    expect(await store.getInstance("one")).toBeUndefined();
    expect(await store.readRun("run", { inputs: true })).toEqual(run({ more }).record);

    await append(store, "fresh", { id: "end", run: finished, lease });
    await append(store, "fresh", { id: "end", run: finished, lease });
    expect(await texts(store)).toEqual(["fresh"]);
    expect(await store.readRun("run", { from: 41, inputs: true })).toEqual(finished.record.slice(41));
    await expect(store.appendRun(lease, run())).rejects.toMatchObject(LEASE_LOST);
    expect(seen.lost).toEqual([]);
  });

  test("runs of agents that this process lacks are left, and hold up no others", async () => {
    const store = await open();
    for (let i = 0; i < 40; i++) {
      await store.releaseRun(await store.createRun(run({ id: `other ${i}`, agent: "other" })));
    }
    await store.releaseRun(await store.createRun(run()));
    const seen = watch(store, (agent) => agent === "helper");
    await eventually(() => expect(seen.adopted.map(({ lease }) => lease.runId)).toEqual(["run"]));
  });

  test("a signal for an unknown or finished run is dropped", async () => {
    const store = await open();
    const seen = watch(store);
    const lease = await store.createRun(run({ id: "done" }));
    await store.commit({ id: "end", run: run({ id: "done", state: "completed" }), lease });
    await store.createRun(run());
    for (const id of ["none", "done", "run"]) await store.signalRun(id, { type: "cancel" });
    await eventually(() => expect(new Set(seen.signals.map(({ runId }) => runId))).toEqual(new Set(["run"])));
  });

  test("pruning removes what is old, and keeps what is recent or held", async () => {
    const store = await open();
    const instances = { old: 10, recent: 30, "old session": 30, "recent session": 50 };
    for (const [id, updatedAt] of Object.entries(instances)) {
      await append(store, id, { instance: instance({ id, updatedAt, kind: id.split(" ")[1] ?? "conversation" }) });
    }
    const old = { createdAt: 5, updatedAt: 10 };
    for (let i = 0; i < 210; i++) await store.commit({ id: `${i}`, run: run({ id: `${i}`, ...old, state: "failed" }) });
    await store.commit({ id: "recent", run: run({ id: "recent", createdAt: 6, updatedAt: 30, state: "completed" }) });
    await store.createRun(run({ id: "held", ...old }));
    await store.releaseRun(await store.createRun(run({ id: "abandoned", ...old })));
    await store.prune({ before: 20.5, sessionsBefore: 40 });
    const left = await Promise.all(Object.keys(instances).map((id) => texts(store, id)));
    expect(left.flat()).toEqual(["recent", "recent session"]);
    expect((await store.listRuns({ limit: 500 })).map(({ id }) => id)).toEqual(["recent", "held"]);
  });

  test("a lock is refused to a caller that has given up", async () => {
    const store = await open();
    await expect(store.lock(["a"], AbortSignal.abort(new Error("too late")))).rejects.toThrow("too late");
  });
}
