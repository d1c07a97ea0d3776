import { expect, test } from "vitest";
import { MemoryStore } from "../../src/store/memory-store.ts";
import { storeContract } from "./contract.js";
import { append, instance, run, texts } from "./records.js";

storeContract(() => "memory");

test("a full memory store forgets what was used longest ago, but no unfinished run", async () => {
  const store = new MemoryStore(50_000);
  await store.createRun(run());
  await store.addRuns(Array.from({ length: 100 }, (_, i) => run({ id: `finished ${i}`, state: "completed" })));
  for (let i = 0; i < 100; i++) {
    await append(store, "x".repeat(1000), { instance: instance({ id: `${i}` }) });
    if (i % 10 === 0) await append(store, `${i}`);
  }
  expect(await store.getInstance("0")).toBeUndefined();
  expect(await store.getInstance("99")).toBeDefined();
  expect(await texts(store)).toHaveLength(10);
  expect(await store.readRun("finished 0")).toEqual([]);
  expect(await store.listRuns({ limit: 200 })).toContainEqual(run().summary);
});

test("a full memory store keeps the conversation that a run has just read", async () => {
  const store = new MemoryStore(50_000);
  await append(store, "first");
  for (let i = 0; i < 50; i++) {
    await append(store, "x".repeat(1000), { instance: instance({ id: `${i}` }) });
    if (i === 25) await texts(store);
  }
  await append(store, "second");
  expect(await texts(store)).toEqual(["first", "second"]);
});
