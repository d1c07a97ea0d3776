import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connectStdio, textOf } from "../support/mcp-clients.js";
import { agentServe } from "../support/serve.js";
import { answerOf, startParrot } from "./parrot.js";
import { eventually } from "./records.js";

async function parrot() {
  const { args, options, cwd, model } = await startParrot();
  const start = (...flags) => connectStdio([...args, ...flags], options);
  const command = (...words) => agentServe(words, options);
  return { start, command, args, cwd, model, home: join(cwd, ".agent-serve") };
}

test("shared history starts empty, --resume goes on with the last one, and the store holds no key", async () => {
  const { start, home, model } = await parrot();
  const answers = [];
  for (const [word, ...flags] of [["a"], ["b"], ["c", "--resume"]]) {
    const client = await start(...flags);
    answers.push(await client.ask("parrot", word));
    await client.server.stop("SIGKILL");
  }
  expect(answers).toEqual(["a", "b", "b|c"]);
  const files = readdirSync(home)
    .map((name) => join(home, name))
    .filter((file) => statSync(file).isFile());
  const stored = files.map((file) => readFileSync(file, "latin1")).join("");
  expect(stored).toContain("b|c");
  expect(stored).not.toContain(model.env.GENERIC_API_KEY);
});

test("two servers on one file take turns in one conversation", async () => {
  const { start } = await parrot();
  const clients = await Promise.all([start("--conversations"), start("--conversations")]);
  const { conversation_id } = (await clients[0].call("parrot", { message: "start" }))._meta;
  const results = await Promise.all(
    Array.from({ length: 10 }, (_, i) => clients[i % 2].call("parrot", { message: `${i}`, conversation_id })),
  );
  const histories = results.map(answerOf).sort((a, b) => a.length - b.length);
  const whole = histories.at(-1).split("|");
  expect(histories).toEqual(histories.map((_, i) => whole.slice(0, i + 2).join("|")));
});

test("--retention removes old conversations and runs", async () => {
  const { start, command } = await parrot();
  const before = await start("--conversations", "--retention", "1s");
  const { conversation_id } = (await before.call("parrot", { message: "old" }))._meta;
  await before.close();
  const storedRuns = async () => JSON.stringify(JSON.parse((await command("runs", "list", "--json")).stdout));
  expect(await storedRuns()).toContain(conversation_id);
  const after = await start("--conversations", "--retention", "1s");
  await eventually(async () => expect(await storedRuns()).not.toContain(conversation_id));
  expect((await after.call("parrot", { message: "new", conversation_id }))._meta.error_code).toBe(
    "unknown_conversation",
  );
});

test.each([
  ["request scope", "--instance-scope=request", "--detach-after=600"],
  ["--no-home", "--no-home", "--conversations"],
])("%s writes nothing", async (_, ...flags) => {
  const { start, home } = await parrot();
  const client = await start(...flags);
  expect(answerOf(await client.call("parrot", { message: "a" }))).toBe("a");
  await client.close();
  expect(existsSync(home)).toBe(false);
});

test("with a home that cannot be made, history is kept in memory and the operator is told once", async () => {
  const { start, cwd } = await parrot();
  writeFileSync(join(cwd, "file"), "");
  const client = await start("--home", "file/home");
  expect([await client.ask("parrot", "a"), await client.ask("parrot", "b")]).toEqual(["a", "a|b"]);
  await client.close();
  expect(client.server.stderr().match(/kept in memory/g)).toHaveLength(1);
});

test("a named store that is damaged stops the start, by name", async () => {
  const { command, args, cwd } = await parrot();
  writeFileSync(join(cwd, "notes.db"), "my notes");
  const { code, stderr } = await command(...args, "--port=0", "--store=sqlite:notes.db");
  expect([code, stderr]).toEqual([1, expect.stringMatching(/notes\.db: The store is damaged/)]);
  expect(readFileSync(join(cwd, "notes.db"), "utf8")).toBe("my notes");
});

test("a named store that cannot be made fails the call, not silently", async () => {
  const { start, cwd } = await parrot();
  writeFileSync(join(cwd, "file"), "");
  const result = await (await start("--store=sqlite:file/agents.db")).call("parrot", { message: "a" });
  expect([result._meta.error_code, textOf(result)]).toEqual(["store_failed", expect.stringContaining("agents.db")]);
});
