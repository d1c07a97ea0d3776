import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { openHarness } from "../support/harness.js";
import { connectStdio } from "../support/mcp-clients.js";
import { card, workspace } from "../support/workspace.js";

const [major, minor] = process.versions.node.split(".").map(Number);
const hasOwnSqlite = major > 22 || (major === 22 && minor >= 16);
const FLAGS = ["--agent-cards", "agents", "--model", "passthrough"];
const folder = () => workspace({ "agents/echo.md": card({}) });

describe("where native modules are forbidden", () => {
  const env = { NODE_OPTIONS: `--no-addons ${hasOwnSqlite ? "--no-experimental-sqlite" : ""}` };

  test("the default store falls back to memory, with one warning", async () => {
    const cwd = folder();
    const { ask, server } = await connectStdio(FLAGS, { cwd, env });
    for (const word of ["one", "two"]) expect(await ask("echo", word)).toBe(word);
    const { stderr } = await server.stop();
    expect(stderr.match(/SQLite cannot be loaded.*kept in memory/g)).toHaveLength(1);
    expect(existsSync(join(cwd, ".agent-serve", "store.db"))).toBe(false);
  });

  test("a store that was named stops the start", async () => {
    const starting = connectStdio([...FLAGS, "--store", "sqlite:new.db"], { cwd: folder(), env });
    await expect(starting).rejects.toThrow(/new\.db.*SQLite cannot be loaded.*--store memory/s);
  });

  test.runIf(hasOwnSqlite)("Node's own SQLite keeps a store that libsql then reads", async () => {
    const cwd = folder();
    const flags = [...FLAGS, "--store", "sqlite:kept.db", "--resume"];
    const first = await connectStdio(flags, { cwd, env: { NODE_OPTIONS: "--no-addons" } });
    expect(await first.ask("echo", "Zürich")).toBe("Zürich");
    await first.server.stop();
    const { default: Libsql } = await import("libsql");
    const database = new Libsql(join(cwd, "kept.db"));
    expect(database.prepare("SELECT agent, state FROM runs").all()).toEqual([{ agent: "echo", state: "completed" }]);
    database.close();
  });
});

test("a named store that cannot be made fails a call before the model is asked", async () => {
  const store = `sqlite:${join(workspace({ file: "" }), "file", "store.db")}`;
  const { call, model } = await openHarness({ cards: { a: {} }, script: ["Hello."], store });
  expect((await call("a", "Hi")).error.code).toBe("store_failed");
  expect(model.requests).toEqual([]);
});
