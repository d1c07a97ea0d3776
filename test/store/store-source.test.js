import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../../src/base/log.ts";
import { storeSource } from "../../src/store/store-source.ts";
import { workspace } from "../support/workspace.js";
import { append, texts } from "./records.js";

function source(options) {
  const made = storeSource({ log: silentLog, ...options });
  onTestFinished(() => made.close());
  return made;
}

test.each([
  [{}, "memory"],
  [{ home: "home" }, "sqlite"],
  [{ home: "home", url: "memory" }, "memory"],
  [{ url: "sqlite:some.db" }, "sqlite"],
  [{ url: "postgresql://user:pw@127.0.0.1:1/db" }, "postgres"],
  [{ url: "postgres://user@/db?host=/some/folder" }, "postgres"],
])("%j is a %s store", (options, kind) => {
  expect(source(options).kind).toBe(kind);
});

test.each(["", "sqlite:", "sqlite::memory:", "store.db", "mysql://me:hunter2@db/x", "postgres://me:hunter2/x@db/x"])(
  "%j is refused at once, and no password is shown",
  (url) => {
    const message = expect.not.stringContaining("hunter2");
    expect(() => source({ url })).toThrow(expect.objectContaining({ code: "usage", place: "--store", message }));
  },
);

test("home is made at the first open, and kept out of git", async () => {
  const home = join(workspace(), "deep", "home");
  const made = source({ home });
  expect([made.exists(), existsSync(home)]).toEqual([false, false]);
  expect(await made.open()).toBe(await made.open());
  expect(source({ home }).exists()).toBe(true);
  expect(readFileSync(join(home, ".gitignore"), "utf8")).toBe("*\n");
});

test.each([
  [{ "agent-cards/a.md": "Hi." }, "/store.db*\n"],
  [{ ".gitignore": "mine\n" }, "mine\n"],
])("in a home that holds %j, the user's files stay in git", async (files, ignored) => {
  const home = workspace(files);
  await source({ home }).open();
  expect(readFileSync(join(home, ".gitignore"), "utf8")).toBe(ignored);
});

test("a home that cannot be made gives way to memory, with one warning", async () => {
  const home = join(workspace({ file: "" }), "file", "home");
  const warn = vi.fn();
  const made = source({ home, log: { ...silentLog, warn } });
  await append(await made.open(), "kept");
  expect(await texts(await made.open())).toEqual(["kept"]);
  expect(made.kind).toBe("memory");
  expect(warn.mock.calls).toEqual([[expect.stringContaining(`${home} cannot be written`)]]);
});

test("a damaged store in home does not give way to memory", async () => {
  await expect(source({ home: workspace({ "store.db": "notes" }) }).open()).rejects.toThrow(/store\.db: .*damaged/);
});

test("a store that was named fails if it cannot be made, and opens once it can", async () => {
  const obstacle = join(workspace({ data: "" }), "data");
  const file = join(obstacle, "agents.db");
  const made = source({ url: `sqlite:${file}` });
  await expect(made.open()).rejects.toMatchObject({ code: "store_failed", place: file });
  rmSync(obstacle);
  await (await made.open()).ping();
  expect(existsSync(file)).toBe(true);
});
