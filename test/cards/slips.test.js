import { expect, test } from "vitest";
import { choiceHint } from "../../src/base/errors.ts";
import { formatProblem } from "../../src/project/files/problem.ts";
import { load, loadCard, places, wording } from "../support/project.js";
import { card } from "../support/workspace.js";

const written = (fields, body = "Help.") => load({ "agents/a.md": `---\n${fields}\n---\n${body}` });
const withProperties = (lines) => written(`tool_input_schema:\n  type: object\n  properties:\n    ${lines}`);

test.each([
  ["temperature: 0.2", 'under "request_params"'],
  ["sequence: [a, b]", '"type": chain'],
  ["system_prompt: Help.", "as the body"],
  ["mcp_servers: [a]", '"mcp_connect"'],
  ["tool_input_schema: { type: object, propertes: {} }", 'Did you mean "properties"'],
  ["tool_input_schema: { type: object, city: { type: string } }", 'under "properties"'],
])("%s is warned of, with where it belongs", async (line, words) => {
  const project = await written(line);
  expect([places(project, "warnings"), project.errors]).toEqual([["agents/a.md:2 unknown_field"], []]);
  expect(wording(project.warnings)).toContain(words);
});

test.each([
  ["city: { type: string, required: true }", '"required: [city]"'],
  ["required: [city]", 'Indent it as far as "properties"'],
  ["tags: { type: array, items: { type: strng } }", 'Did you mean "string"'],
  ["at: { type: object, properties: { city: string } }", '"city: { type: string }"'],
  ["zip: { type: string, enum: [10115, 10117] }", "in quotes"],
  ["version: { type: string, default: 1.0 }", "in quotes"],
])("the property %s is refused at its line", async (line, words) => {
  const project = await withProperties(line);
  expect(places(project)).toEqual(["agents/a.md:5 invalid_schema"]);
  expect(wording(project.errors)).toContain(words);
});

test("what was taken for a placeholder is warned of once, and examples are not", async () => {
  const body = "{{city}} {{city}}\n{{ currentDate }}\n{{File:a.md}}\n{{currentDate}} {{ user }} \\{{city}} ${{ env }}";
  const project = await written("tool_input_schema: { type: object, properties: { city: { type: string } } }", body);
  expect(project.warnings.map(({ line, hint }) => [line, hint])).toEqual([
    [4, expect.stringContaining("Arguments are never filled in")],
    [5, "Did you mean {{currentDate}}?"],
    [6, "Did you mean {{file:a.md}}?"],
  ]);
});

test("one server written straight under mcp_connect is one server, and its token is no command", async () => {
  const { servers } = await loadCard(card({ mcp_connect: { url: "http://127.0.0.1:1/mcp", access_token: "t" } }));
  expect(servers).toMatchObject([{ server: { transport: "http", headers: { Authorization: "Bearer t" } } }]);
});

test.each([
  [{ command: "npx -y @scope/server" }, '"args"'],
  [{ target: "KEY=hunter2 node server.js" }, '"env"'],
])("the server %j is refused at load", async (server, words) => {
  const { errors } = await load({ "agents/a.md": card({ mcp_connect: { s: server } }) });
  expect(wording(errors)).toContain(words);
  expect(wording(errors)).not.toContain("hunter2");
});

test("subfolders are searched in .claude/agents, and elsewhere a folder with no cards is pointed out", async () => {
  const files = {
    ".claude/agents/a.md": card(),
    ".claude/agents/team/b.md": card(),
    ".claude/agents/team/data.yaml": "x: 1",
    "more/team/c.md": card(),
  };
  const project = await load(files, { agentCards: [".claude/agents", "more"] });
  expect(project.cards.map(({ name }) => name)).toEqual(["a", "b"]);
  expect(project.warnings).toContainEqual(
    expect.objectContaining({ file: "more", code: "no_cards", hint: expect.stringContaining("**") }),
  );
});

test.each([
  ["tools: *", ["ls", "read_file", "write_file", "edit_file", "glob", "grep"]],
  ["tools: All tools", ["ls", "read_file", "write_file", "edit_file", "glob", "grep"]],
  ["tools: Read Grep Bash(git add)", ["read_file", "grep"]],
  ["disallowedTools: Write Edit", ["ls", "read_file", "glob", "grep"]],
  ["type: developer\ntools: Read", ["read_file"]],
])("a Claude Code file with %j gets the tools that it means", async (fields, builtinTools) => {
  const files = { ".claude/agents/a.md": `---\nname: a\n${fields}\n---\nHelp.` };
  const { cards } = await load(files, { agentCards: [".claude/agents"], allowWrite: true });
  expect(cards).toMatchObject([{ type: "agent", builtinTools }]);
});

test("a problem names a remote card without the secrets in its URL", () => {
  const problem = { file: "https://me:secret@cards.test/a.md?token=secret", line: 2, message: "Wrong." };
  expect(formatProblem(problem)).toBe("https://cards.test/a.md:2: Wrong.");
});

test("a name of one letter is not taken for any other", () => {
  expect(choiceHint("a", ["p", "poet"])).toBe("Choose from: p, poet.");
});
