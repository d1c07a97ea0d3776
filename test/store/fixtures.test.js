import { copyFileSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Libsql from "libsql";
import { expect, test } from "vitest";
import { FORMAT } from "../../src/store/sql/schema.ts";
import { connectStdio, textOf } from "../support/mcp-clients.js";
import { workspace } from "../support/workspace.js";
import { FIXTURES, goOnWith } from "./fixtures.js";
import { finish } from "./jobs.js";
import { calling, startParrot } from "./parrot.js";
import { eventually } from "./records.js";

const FLAGS = ["--store=sqlite:store.db", "--retention=36500"];

/** Leaves a store in `folder`, from a server that was killed, and beside it the ids of what it holds. */
async function makeStore(folder) {
  const { args, options, cwd } = await startParrot();
  const shared = await connectStdio([...args, ...FLAGS], options);
  await shared.ask("parrot", "shared");
  await shared.close();
  const client = await connectStdio([...args, ...FLAGS, "--conversations", "--detach-after=0"], options);
  const say = async (message, conversation_id) =>
    finish(client, await client.call("parrot", { message, conversation_id }));
  const { conversation_id } = (await say(calling("write_file", { file_path: "note.txt", content: "naïve 😀" })))._meta;
  const { run_id: finished } = (await say("second", conversation_id))._meta;
  const message = calling("write_file", { file_path: "approved.txt", content: "yes" });
  const { run_id: waiting } = (await client.call("careful", { message }))._meta;
  await eventually(async () =>
    expect(textOf(await client.call("run_status", { run_id: waiting }))).toContain("approve"),
  );
  await client.server.stop("SIGKILL");

  mkdirSync(folder, { recursive: true });
  const database = new Libsql(join(cwd, "store.db"));
  database.exec("PRAGMA wal_checkpoint(TRUNCATE)");
  database.close();
  copyFileSync(join(cwd, "store.db"), join(folder, "store.db"));
  writeFileSync(join(folder, "ids.json"), `${JSON.stringify({ conversation_id, finished, waiting }, null, 2)}\n`);
}

test.each(readdirSync(FIXTURES))("the conversations, files and runs of the %s store go on", (name) =>
  goOnWith(join(FIXTURES, name)),
);

// NEW_STORE_FIXTURE=<name> keeps the store that this test makes.
test("so do those of a store made now, whose format has a fixture", async () => {
  const { NEW_STORE_FIXTURE: name } = process.env;
  const folder = name ? join(FIXTURES, name) : workspace();
  await makeStore(folder);
  await goOnWith(folder);
  expect(readdirSync(FIXTURES)).toContain(`format-${FORMAT}`);
});
