import { expect, test } from "vitest";
import { append, instance, openStore, run } from "./records.js";

const ODD = "nul \0 lone \ud800 pair 😀 quote ' \"";

async function all(store, filter = {}) {
  const found = [];
  for await (const memory of store.readMemories(filter)) found.push(memory);
  return found;
}

/** What every store does with scratch files, output files and memories. `newUrl` names an empty one. */
export function keptContract(newUrl) {
  const open = async () => openStore(await newUrl());
  const memory = (fields) => ({
    ...{ principal: "ada", agent: "helper", workspace: "", version: 1, updatedAt: 1000 },
    files: { "/memories/a.md": ODD },
    ...fields,
  });

  test("a credential is its principal's until it expires, and one that is gone or newer is not replaced", async () => {
    const { credentials } = await open();
    const key = { principal: ODD, name: ODD };
    await credentials.write(key, "first");
    await credentials.write(key, "second", { replaces: "first" });
    await credentials.write(key, "late", { replaces: "first" });
    expect([await credentials.read(key), await credentials.read({ ...key, principal: "eve" })]).toEqual([
      "second",
      undefined,
    ]);
    await credentials.delete(key);
    await credentials.write(key, "late", { replaces: "second" });
    expect(await credentials.read(key)).toBeUndefined();
    await credentials.write(key, "old", { expiresAt: 1000 });
    expect(await credentials.read(key)).toBeUndefined();
    await credentials.write(key, "new", { expiresAt: Date.now() + 60_000 });
    expect(await credentials.read(key)).toBe("new");
  });

  test("instances of several kinds are listed a page at a time, also when their times are the same", async () => {
    const store = await open();
    const kinds = { a: "conversation", b: "connection", c: "conversation", d: "session" };
    for (const [id, kind] of Object.entries(kinds)) await store.commit({ id, instance: instance({ id, kind }) });
    const filter = { kind: ["conversation", "connection"], principal: instance().principal, limit: 2 };
    const page = await store.listInstances(filter);
    const rest = await store.listInstances({ ...filter, before: page.at(-1) });
    expect([...page, ...rest].map(({ id }) => id)).toEqual(["c", "b", "a"]);
  });

  test("only the last version of a scratch file is read, in the entry that wrote it", async () => {
    const store = await open();
    const written = [{ "/a": "1", "/b": "1", [`/${ODD}`]: ODD }, { "/a": "2" }, {}, { "/a": "3", "/b": null }];
    for (const files of written) await append(store, "", { change: { turns: [], files } });
    const filesFrom = async (skip) => (await store.readChanges("one", skip)).map(({ files }) => files);
    expect(await filesFrom(0)).toEqual([{ [`/${ODD}`]: ODD }, {}, {}, { "/a": "3", "/b": null }]);
    expect(await filesFrom(2)).toEqual([{}, { "/a": "3", "/b": null }]);
    await store.deleteInstance("one");
    await store.commit({ id: "anew", instance: instance(), change: { turns: [], files: {} } });
    expect(await filesFrom(0)).toEqual([{}]);
  });

  test("a run's files go when it is pruned, and memories stay", async () => {
    const store = await open();
    const files = [
      { name: ODD, mimeType: "text/plain", size: 3, text: ODD },
      { name: "a.bin", mimeType: "application/zip", size: 2, blob: "AAE=" },
    ];
    await store.commit({ id: "a", run: { ...run({ state: "completed" }), files }, memories: [memory()] });
    for (const file of files) expect(await store.readRunFile("run", file.name)).toEqual(file);
    expect(await store.readRunFile("other", "a.bin")).toBeUndefined();
    await store.prune({ before: Date.now(), sessionsBefore: 0 });
    expect(await store.readRunFile("run", "a.bin")).toBeUndefined();
    expect(await all(store)).toEqual([memory()]);
  });

  test("memories are apart by principal, agent and workspace, and one that was cleared is not written back", async () => {
    const store = await open();
    const others = [memory({ principal: ODD }), memory({ agent: "other" }), memory({ workspace: "/w" })];
    await store.commit({ id: "a", memories: [memory(), ...others] });
    const second = memory({ version: 2, files: {} });
    await store.commit({ id: "b", memories: [second] });
    expect(await all(store, { principal: "ada", agent: "helper", workspace: "" })).toEqual([second]);
    expect(await all(store, { principal: ODD })).toEqual([others[0]]);
    expect(await all(store, { agent: "helper" })).toHaveLength(3);

    await store.deleteMemory(second);
    await store.commit({ id: "c", memories: [memory({ version: 3 })] });
    expect(await all(store)).toHaveLength(3);
  });
}
