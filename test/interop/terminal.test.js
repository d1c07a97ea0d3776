import { spawn } from "node:child_process";
import { once } from "node:events";
import { stripVTControlCharacters } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { modelFor, project } from "../cli/support.js";
import { cleanEnvironment, LAUNCHER } from "../support/serve.js";

const ON_A_TERMINAL = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

/** Runs the command on a pseudo-terminal. `see` waits for text after what was last seen. */
function terminal(args, { cwd, env }) {
  const clean = cleanEnvironment({ TERM: "xterm", ...env });
  const child = spawn("python3", ["-c", ON_A_TERMINAL, process.execPath, LAUNCHER, ...args], { cwd, env: clean.env });
  onTestFinished(() => {
    child.kill();
    clean.remove();
  });
  let raw = "";
  let seen = 0;
  child.stdout.setEncoding("utf8").on("data", (chunk) => {
    raw += chunk;
  });
  const unseen = () => stripVTControlCharacters(raw).slice(seen);
  return {
    raw: () => raw,
    type: (keys) => child.stdin.write(keys),
    exitCode: once(child, "close").then(([code]) => code),
    async see(text) {
      await expect.poll(unseen, { timeout: 60_000 }).toContain(text);
      seen += unseen().indexOf(text) + text.length;
    },
  };
}

test.each([
  ["a card of ours", {}],
  ["another product's agent", { tools: "Read" }],
])("%s chats: history is kept, a paste is one message, and Ctrl-C stops only the answer", async (_, fields) => {
  const replies = ["Noted \x1b[2J.", new Promise(() => {}), "It is 41."];
  const model = await modelFor(() => replies.shift());
  const { see, type, exitCode, raw } = terminal(["run"], {
    cwd: project({ a: { model: model.model, ...fields } }),
    env: model.env,
  });
  await see("> ");
  type("My number\ris 41\r");
  await see("Noted \\u001b[2J.");
  await see("> ");
  type("Think for ever\r");
  await expect.poll(() => model.requests, { timeout: 60_000 }).toHaveLength(2);
  type("\x03");
  await see("cancelled");
  await see("> ");
  type("Which?\r");
  await see("It is 41.");
  await see("> ");
  type("\x04");
  expect(await exitCode).toBe(0);
  expect(model.requests[2].messages[1]).toMatchObject({ role: "user", content: "My number\nis 41" });
  expect(raw().split("It is 41.")).toHaveLength(2);
});

test("approvals and questions are asked one at a time, and Enter alone approves nothing", async () => {
  const pay = (to) => ({ name: "pay", arguments: { to } });
  const ask = { name: "__human_input", arguments: { question: "Which colour?", choices: ["red", "blue"] } };
  const model = await modelFor([{ toolCalls: [pay("rent"), pay("fine")] }, { toolCalls: [ask] }, "Done."]);
  const cwd = project(
    { a: { model: model.model, function_tools: ["t.js:pay"], approve: ["pay"], human_input: true } },
    { files: { "agents/t.js": 'export function pay({ to }) { return "paid " + to; }' } },
  );
  const { see, type, exitCode } = terminal(["run", "a", "go"], { cwd, env: model.env });
  for (const [shown, prompt, keys] of [
    ['"rent"', "[y/N] ", "y\r"],
    ['"fine"', "[y/N] ", "\r"],
    ["Which colour?", "(red, blue): ", "green\r"],
    ["does not fit", "(red, blue): ", "blue\r"],
  ]) {
    await see(shown);
    await see(prompt);
    type(keys);
  }
  await see("Done.");
  expect(await exitCode).toBe(0);
  const results = model.requests[2].messages.filter(({ role }) => role === "tool").map(({ content }) => content);
  expect(results).toEqual(["paid rent", expect.not.stringContaining("paid"), expect.stringContaining("blue")]);
});

test("a server's log is text on a terminal, and Ctrl-C ends it", async () => {
  const { see, type, exitCode, raw } = terminal(["--port", "0"], { cwd: project({ a: {} }) });
  await see("Listening on http://127.0.0.1:");
  type("\x03");
  expect(await exitCode).toBe(0);
  expect(raw()).not.toContain('"msg"');
});
