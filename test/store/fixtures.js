import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { connectStdio } from "../support/mcp-clients.js";
import { agentServe } from "../support/serve.js";
import { finish } from "./jobs.js";
import { answerOf, calling, startParrot } from "./parrot.js";

/** Each folder is a store as a released version left it. None is ever changed or removed. */
export const FIXTURES = join(import.meta.dirname, "fixtures");

/** Goes on with all that the store in `folder` holds: in a copy of its file, or at `url` if its rows were copied there. */
export async function goOnWith(folder, url = "sqlite:store.db") {
  const flags = [`--store=${url}`, "--retention=36500"];
  const { args, options, cwd } = await startParrot();
  copyFileSync(join(folder, "store.db"), join(cwd, "store.db"));
  const { conversation_id, finished, waiting } = JSON.parse(readFileSync(join(folder, "ids.json"), "utf8"));
  const shared = await connectStdio([...args, ...flags, "--resume"], options);
  expect(await shared.ask("parrot", "again")).toBe("shared|again");
  await shared.close();

  const client = await connectStdio([...args, ...flags, "--conversations"], options);
  const say = async (message) => answerOf(await client.call("parrot", { message, conversation_id }));
  expect(await say("third")).toBe("write_file|second|third");
  expect(await say(calling("read_file", { file_path: "note.txt" }))).toContain("naïve 😀");
  expect(answerOf(await client.call("run_status", { run_id: finished }))).toBe("write_file|second");
  expect((await agentServe(["runs", "approve", waiting, flags[0]], options)).code).toBe(0);
  const approved = await finish(client, await client.call("run_status", { run_id: waiting }));
  expect(answerOf(approved)).toMatch(/^The tool said: .*approved\.txt/);
}
