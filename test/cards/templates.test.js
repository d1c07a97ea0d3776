import { createServer } from "node:http";
import { expect, test } from "vitest";
import { webAddress } from "../../src/project/files/download.ts";
import { listenInTest } from "../support/loopback.js";
import { byName, load, loadCard, places, wording } from "../support/project.js";
import { card } from "../support/workspace.js";

const instructionOf = async (body, files, fields) => (await loadCard(card(fields, body), {}, files)).instruction;

function site(pages) {
  const server = createServer(({ url }, response) => response.writeHead(url in pages ? 200 : 404).end(pages[url]));
  return listenInTest(server);
}

test("a file is sought in the workspace, then beside the card", async () => {
  const files = { "both.txt": "workspace", "agents/both.txt": "card", "agents/near.txt": "\uFEFFnear\r\n" };
  expect(await instructionOf("{{file:both.txt}} {{file:near.txt}}{{file_silent:gone.txt}}.", files)).toEqual([
    "workspace near\n.",
  ]);
});

test("an included file may hold placeholders, but includes nothing", async () => {
  const files = { "a.txt": "{{agentName}} {{currentDate}} {{file:a.txt}}" };
  expect(await instructionOf("{{file:a.txt}}", files)).toEqual(["a ", { slot: "currentDate" }, " {{file:a.txt}}"]);
});

test("unknown and escaped placeholders, and variables, stay as text", async () => {
  const { instruction } = await loadCard(card({}, "{{x}} {{ env }} {{agents}} {context} \\{{env\\}} ${A} $&"), {
    env: { A: "1" },
  });
  expect(instruction).toEqual(["{{x}} {{ env }} {{agents}} {context} {{env}} ${A} $&"]);
});

test("a resource's URI keeps its colons", async () => {
  const fields = { mcp_connect: { files: { command: "x" } } };
  expect(await instructionOf("{{resource:files:file:///a:b}}", {}, fields)).toEqual([
    { slot: "resource", server: "files", uri: "file:///a:b" },
  ]);
});

test.each([
  ["router", "{context}"],
  ["iterative_planner", "{{agents}}"],
])("a %s has its roster at %s", async (type, placeholder) => {
  const instruction = await instructionOf(`Pick: ${placeholder}`, { "agents/b.md": card() }, { type, agents: ["b"] });
  expect(instruction).toEqual(["Pick: ", { slot: "roster" }]);
});

test("a card with no instruction gets the built-in one, with AGENTS.md", async () => {
  const instruction = await instructionOf("", { "AGENTS.md": "House rules" });
  expect(instruction).toContainEqual({ slot: "serverInstructions" });
  expect(instruction).toContainEqual(expect.stringContaining("House rules"));
});

test.each([
  ["{{file:gone.txt}}", "missing_file"],
  ["{{file:/gone.txt}}", "invalid_template"],
  ["{{url:file:///x}}", "invalid_template"],
  ["{{resource:nobody:x://y}}", "unknown_server"],
  ["{{resource:nobody}}", "invalid_template"],
  ["---USER", "invalid_template"],
])("%s is an error at its line of the body", async (line, code) => {
  expect(places(await load({ "agents/a.md": `---\nname: a\n---\n\nFirst\n${line}\nLast\n` }))).toEqual([
    `agents/a.md:6 ${code}`,
  ]);
});

test("text is fetched from a URL, and a failure names it", async () => {
  const url = await site({ "/rules": "Rules for {{agentName}}" });
  const project = await load({
    "agents/a.md": card({}, `{{url:${url}/rules}}`),
    "agents/b.md": card({}, `{{url:${url}/gone}}`),
  });
  expect(byName(project).a.instruction).toEqual(["Rules for a"]);
  expect(wording(project.errors)).toMatch(/gone.*HTTP 404/);
});

test("a remote card gets neither variables nor local files", async () => {
  const pages = {
    "/good.md?v=1": card({ description: "${SECRET}" }),
    "/file.md": card({}, "{{file_silent:.env}}"),
    "/seed.md": card({ messages: ".env" }),
    "/code.md": card({ function_tools: "t.js:x" }),
    "/huge.md": card({}, "x".repeat(2 * 1024 * 1024)),
  };
  const url = await site(pages);
  const project = await load({ ".env": "SECRET=s" }, { agentCards: Object.keys(pages).map((path) => url + path) });
  expect(project.cards).toMatchObject([{ name: "good", description: "${SECRET}" }]);
  expect(project.errors.map(({ code }) => code)).toEqual([
    "remote_card",
    "remote_card",
    "remote_card",
    "limit_reached",
  ]);
});

test.each([
  ["hf://me/repo/a/b.md", "https://huggingface.co/me/repo/resolve/main/a/b.md"],
  ["hf://datasets/me/repo@v2/b.md", "https://huggingface.co/datasets/me/repo/resolve/v2/b.md"],
])("%s stands for %s", (source, address) => {
  expect(webAddress(source)).toBe(address);
});
