import { expect, test } from "vitest";

const file = (path, ...texts) => ({
  ...{ path, stamp: "s", digest: "d", fault: null },
  passages: texts.map((given, at) => ({ heading: "", line: at + 1, ...(given.text ? given : { text: given }) })),
});

/** What the knowledge index of every store must do. `open()` gives an empty store. */
export function collectionContract(open) {
  async function filled(...files) {
    const store = await open();
    const collection = await store.collection("one");
    await collection.write(files);
    const find = async (query, limit = 10) =>
      (await collection.passages(await collection.search(query, limit))).map(({ path, place }) => `${path}${place}`);
    return { store, collection, find };
  }

  test("finds words by their stems, and ranks a rare word above a common one", async () => {
    const { find } = await filled(
      file("a", "the policy on policies", "travel policy", "policy notes", "policy index"),
      file("b", "reimbursed within days", "other things", "more things", "Ask IT", "Müller 年假天数"),
    );
    expect((await find("What is the reimbursement policy?"))[0]).toBe("b1");
    expect(await find("who runs IT")).toEqual(["b4"]);
    expect(await find("muller")).toEqual(["b5"]);
    expect(await find("年假")).toEqual(["b5"]);
    expect(await find(`'travel':* & !("\\ \0`)).toEqual(["a2"]);
    expect(await find("")).toEqual([]);
  });

  test("finds the best passage among more matches than are scored", async () => {
    const common = Array.from({ length: 1100 }, (_, at) => `${at % 2 ? "alpha beta" : "alpha gamma"} gamma delta`);
    const last = [{ heading: "Alpha", text: "alpha" }, "alpha with a zebra"];
    const { find } = await filled(file("a", ...common), file("b", ...Array(1200).fill("filler")), file("z", ...last));
    expect(await find("alpha", 1)).toEqual(["z1"]);
    expect(await find("alpha gamma zebra", 1)).toEqual(["z2"]);
  });

  test("replaces and removes a file's passages, and keeps collections apart", async () => {
    const { store, collection, find } = await filled(file("a", "old", "older\0\ud800"), file("b", "kept"));
    const other = await store.collection("two");
    await other.write([file("a", "new foreign")]);
    await collection.write([file("a", "new"), { path: "b", stamp: "later", digest: "d", fault: null }]);
    expect([await find("old older foreign"), await find("new"), await find("kept")]).toEqual([[], ["a1"], ["b1"]]);
    await collection.remove(["a"]);
    expect(await find("new")).toEqual([]);
    expect(await (await store.collection("one")).files()).toEqual([
      { path: "b", stamp: "later", digest: "d", fault: null },
    ]);
    expect(await other.read("a", { place: 1, page: 0 }, 5)).toMatchObject([{ text: "new foreign", line: 1 }]);
  });

  test("keeps a vector for as long as some passage has its text", async () => {
    const { collection } = await filled(file("a", "stays", "goes"));
    const update = (...files) => collection.update(new AbortController().signal, () => collection.write(files));
    const vectors = async (model) => (await collection.vectors(model, 0, 10)).map(({ text, vector }) => [text, vector]);
    const rows = await collection.vectors("m", 0, 10);
    await collection.saveVectors("m", new Map(rows.map(({ digest, text }) => [digest, `of ${text}`])));
    await update(file("a", "stays"));
    await update(file("b", "goes"));
    expect(await vectors("m")).toEqual([
      ["stays", "of stays"],
      ["goes", null],
    ]);
    expect(await vectors("another")).toEqual([
      ["stays", null],
      ["goes", null],
    ]);
    expect(await collection.ids()).toHaveLength(2);
  });
}
