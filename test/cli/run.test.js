import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { describeQuestion } from "../../src/cli/terminal/ask-person.ts";
import { stdioUpstream } from "../support/mock-upstream.js";
import { expectToEnd } from "../support/processes.js";
import { agentServe, launch } from "../support/serve.js";
import { modelFor, project } from "./support.js";

const TOOLS = { "agents/tools.js": 'export function wipe() { console.log("wiping"); return "wiped"; }' };

test("steps go to stderr and only the answer to stdout, and with --record off nothing is stored", async () => {
  const model = await modelFor([{ text: "Let me see.", toolCalls: [{ name: "wipe" }] }, "All clean."]);
  const cwd = project({ a: { model: model.model, function_tools: ["tools.js:wipe"] } }, { files: TOOLS });
  const { code, stdout, stderr } = await agentServe(["run", "a", "clean", "up", "--record=off"], {
    cwd,
    env: model.env,
  });
  expect({ code, stdout }).toEqual({ code: 0, stdout: "All clean.\n" });
  expect(stderr).toMatch(/asking generic\.scripted[\s\S]*wipe: started[\s\S]*wiping[\s\S]*wipe: completed/);
  expect(model.requests[0].messages.at(-1)).toMatchObject({ role: "user", content: "clean up" });
  expect(existsSync(join(cwd, ".agent-serve"))).toBe(false);
});

test.each([
  ["stdin is the message", ["a"], "\uFEFFpiped\n", "piped\n"],
  ["a last - adds stdin to the message", ["a", "Fix:", "-"], "teh", "Fix:\n\nteh\n"],
  ["a message with no agent goes to the default one", ["hello there"], "", "hello there\n"],
  ["--input gets the schema's defaults", ["form", "--input", '{"city":"Oslo"}'], "", '{"city": "Oslo", "days": 2}\n'],
  ["--input - reads stdin", ["form", "--input", "-"], '{"city":"Rome","days":1}', '{"city": "Rome", "days": 1}\n'],
])("%s", async (_name, args, input, stdout) => {
  const properties = { city: { type: "string", description: "Where." }, days: { type: "integer", default: 2 } };
  const cwd = project({ a: {}, form: { tool_input_schema: { type: "object", properties, required: ["city"] } } });
  expect(await agentServe(["run", "-q", ...args], { cwd, input })).toMatchObject({ code: 0, stdout, stderr: "" });
});

test("a large answer reaches a pipe whole", async () => {
  const input = "x".repeat(1_000_000);
  const { stdout } = await agentServe(["run", "a"], { cwd: project({ a: {} }), input });
  expect(stdout.length).toBe(input.length + 1);
});

test.each([
  [["assistent", "hi"], 1, /Did you mean "assistant"/],
  [["assistant", "--input", "{}"], 1, /"message" is required/],
  [["assistant", "--input", "{city:"], 2, /--input: This is not JSON/],
  [["assistant"], 2, /no message/],
])("run %j is refused", async (args, code, message) => {
  const result = await agentServe(["run", ...args], { cwd: project({ assistant: {} }) });
  expect(result).toMatchObject({ code, stdout: "", stderr: expect.stringMatching(message) });
});

test("a failed run exits 1 with the cause on stderr, or in the JSON", async () => {
  const model = await modelFor(() => ({ status: 401 }));
  const options = { cwd: project({ a: { model: model.model } }), env: model.env };
  const plain = await agentServe(["run", "a", "hi"], options);
  expect(plain).toMatchObject({ code: 1, stdout: "", stderr: expect.stringMatching(/error: .*401/) });
  const json = await agentServe(["run", "a", "hi", "--json"], options);
  expect(json.code).toBe(1);
  expect(JSON.parse(json.stdout)).toMatchObject({ state: "failed", error: { code: "model_failed" } });
});

test("run does not warn of the models of agents that it was not asked to call", async () => {
  const cwd = project({ a: { model: "slow" }, keyless: { model: "sonnet" } });
  expect(await agentServe(["run", "-q", "a", "hi"], { cwd })).toMatchObject({ code: 0, stderr: "" });
});

test("with no terminal an approval is declined, whatever stdin says", async () => {
  const cwd = project({ a: { function_tools: ["tools.js:wipe"], approve: ["wipe"] } }, { files: TOOLS });
  const { stderr } = await agentServe(["run", "a", "***CALL_TOOL wipe"], { cwd, input: "y\n" });
  expect(stderr).toMatch(/Declined, as there is no terminal.*wipe/);
  expect(stderr).not.toContain("wiping");
});

test("an approval shows the characters that would hide part of its arguments", () => {
  const question = { kind: "approval", agent: "a", tool: "wipe", arguments: { path: "a\u200bb" } };
  expect(describeQuestion(question)).toContain("a\\u200bb");
});

test("--resume goes on with the last history", async () => {
  const model = await modelFor(["Noted.", "41."]);
  const options = { cwd: project({ a: { model: model.model } }), env: model.env };
  await agentServe(["run", "a", "My number is 41.", "--resume"], options);
  await agentServe(["run", "a", "Which number?", "--resume"], options);
  const sent = model.requests[1].messages.slice(1).map(({ content }) => content);
  expect(sent).toEqual(["My number is 41.", "Noted.", "Which number?"]);
});

test.runIf(process.platform !== "win32")("Ctrl-C exits 130 and leaves no upstream behind", async () => {
  const upstream = stdioUpstream({ tools: ["hang"], stubborn: true });
  const cwd = project({ a: { servers: ["up"] } }, { config: { mcp: { servers: { up: upstream.config } } } });
  const command = launch(["run", "a", "***CALL_TOOL up__hang"], { cwd });
  await command.waitForStderr(/up__hang: started/);
  expect(await command.stop("SIGINT")).toMatchObject({ code: 130, stdout: "" });
  await expectToEnd(...upstream.pids());
});

test("an error that a module throws in the background exits 1, with no stack trace", async () => {
  const bomb = 'export const tick = () => new Promise(() => setTimeout(() => { throw new Error("boom"); }));';
  const cwd = project({ a: { function_tools: ["t.js:tick"] } }, { files: { "agents/t.js": bomb } });
  const { code, stderr } = await agentServe(["run", "a", "***CALL_TOOL tick", "-q"], { cwd });
  expect(code).toBe(1);
  expect(stderr).toMatch(/^error: .*boom\n/);
  expect(stderr).not.toMatch(/^\s+at /m);
});

test("a glob that the shell expanded is refused, and not sent as the message", async () => {
  const args = ["run", "a", "Hi", "--agent-cards", "agents/a.md", "agents/b.md"];
  const result = await agentServe(args, { cwd: project({ a: {}, b: {} }) });
  expect(result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining("Put a glob in quotes") });
});
