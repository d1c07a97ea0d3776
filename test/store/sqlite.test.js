import {
  copyFileSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import Libsql from "libsql";
import { describe, expect, test } from "vitest";
import { workspace } from "../support/workspace.js";
import { storeContract } from "./contract.js";
import { append, change, eventually, instance, never, openStore, run, texts, watch } from "./records.js";
import { sharedContract, storeProcess } from "./shared-contract.js";

const newFile = () => join(workspace(), "store.db");
const newUrl = () => `sqlite:${newFile()}`;

function countLocks(url) {
  const database = new Libsql(url.slice("sqlite:".length), { timeout: 5000 });
  const [{ count }] = database.prepare("SELECT count(*) AS count FROM locks").all();
  database.close();
  return count;
}

function execute(file, sql) {
  const database = new Libsql(file);
  database.exec(sql);
  database.close();
}

/** A store with some turns in it, as one file that no process has open. */
async function filledFile() {
  const file = newFile();
  const { call, kill } = storeProcess(`sqlite:${file}`);
  await call("commit", { id: "a", instance: instance(), change: change("x".repeat(100_000)) });
  await kill();
  execute(file, "PRAGMA wal_checkpoint(TRUNCATE)");
  return file;
}

describe("as any store", () => storeContract(newUrl));
describe("shared by processes", () => sharedContract(newUrl, countLocks));

test.each([
  ["a newer store", /format 99, from a newer/, (file) => execute(file, "UPDATE agent_serve_format SET version = 99")],
  ["another program's database", /not an agent-serve store/, (file) => execute(file, "DROP TABLE agent_serve_format")],
  ["a text file", /damaged/, (file) => writeFileSync(file, "my notes\n".repeat(500))],
  ["a file of one byte", /damaged/, (file) => writeFileSync(file, "\n")],
  ["a store that was cut short", /damaged/, (file) => truncateSync(file, 20_000)],
  ["a store with a hole", /damaged/, (file) => writeFileSync(file, readFileSync(file).fill(7, 8192, 20_000))],
])("%s is refused by name and left as it is", async (_, reason, spoil) => {
  const file = await filledFile();
  spoil(file);
  const before = readFileSync(file);
  const error = await openStore(`sqlite:${file}`).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "store_failed", place: file, reason: expect.stringMatching(reason) });
  expect(readFileSync(file).equals(before)).toBe(true);
});

test.runIf(process.platform !== "win32")("only the owner can read any of its files", async () => {
  const folder = workspace({ "store.db": "" });
  const store = await openStore(`sqlite:${join(folder, "store.db")}`);
  await store.lock(["a"], never);
  const files = readdirSync(folder, { recursive: true });
  expect(files).toEqual(expect.arrayContaining(["store.db", "store.db-wal", "store.db-shm"]));
  expect(files.filter((name) => statSync(join(folder, name)).mode & 0o077)).toEqual([]);
});

test("once a store is closed, a copy of its one file has everything", async () => {
  const [file, copy] = [newFile(), newFile()];
  const store = await openStore(`sqlite:${file}`);
  await append(store, "kept");
  await store.close();
  copyFileSync(file, copy);
  expect(await texts(await openStore(`sqlite:${copy}`))).toEqual(["kept"]);
});

test.runIf(process.platform !== "win32").for([
  ["is deleted with its folder", (file) => rmSync(dirname(file), { recursive: true })],
  ["is moved", (file) => renameSync(file, `${file}.old`)],
  ["is replaced", (file) => renameSync(join(workspace({ other: "" }), "other"), file)],
])("a store whose file %s acknowledges no more writes", async ([, remove]) => {
  const file = newFile();
  const store = await openStore(`sqlite:${file}`);
  await append(store, "before");
  remove(file);
  const refusal = { code: "store_failed", place: file, reason: expect.stringContaining("deleted, moved or replaced") };
  await eventually(() => expect(store.ping()).rejects.toMatchObject(refusal));
  await expect(append(store, "after")).rejects.toMatchObject(refusal);
});

test("while another program holds the file, writes wait in order and reads go on", async () => {
  const file = newFile();
  const store = await openStore(`sqlite:${file}`);
  await append(store, "before");
  const other = new Libsql(file);
  other.exec("BEGIN IMMEDIATE");
  const writes = Promise.all([append(store, "first"), append(store, "second")]);
  await setImmediate();
  expect(await texts(store)).toEqual(["before"]);
  other.exec("COMMIT");
  other.close();
  await writes;
  expect(await texts(store)).toEqual(["before", "first", "second"]);
});

test("a turn writes no more after a thousand turns than after ten", async () => {
  const file = newFile();
  const store = await openStore(`sqlite:${file}`);
  const turns = async (count) => {
    for (let i = 0; i < count; i++) await append(store, "x".repeat(400));
  };
  const bytesOfTwenty = async () => {
    execute(file, "PRAGMA wal_checkpoint(TRUNCATE)");
    await turns(20);
    return statSync(`${file}-wal`).size;
  };
  await turns(10);
  const early = await bytesOfTwenty();
  await turns(1000);
  expect(await bytesOfTwenty()).toBeLessThan(early * 1.25);
});

test.runIf(process.platform !== "win32")("a process that is only asleep keeps its runs", async () => {
  const url = newUrl();
  const sleeper = storeProcess(url);
  const lease = await sleeper.call("createRun", run());
  await sleeper.call("releaseRun", await sleeper.call("createRun", run({ id: "released" })));
  sleeper.child.kill("SIGSTOP");
  const seen = watch(await openStore(url));
  await eventually(() => expect(seen.adopted.map((run) => run.record[0].id)).toEqual(["released"]));
  sleeper.child.kill("SIGCONT");
  await expect(sleeper.call("appendRun", lease, run())).resolves.toBeUndefined();
});
