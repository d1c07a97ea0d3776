import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { scriptedModel } from "../../../src/testing/index.ts";
import { listenWith } from "../../support/loopback.js";
import { connectStdio } from "../../support/mcp-clients.js";
import { httpUpstream } from "../../support/mock-upstream.js";
import { agentServe } from "../../support/serve.js";
import { toolBench, toolCard } from "../../support/tool-bench.js";
import { workspace } from "../../support/workspace.js";

const WEB = { builtin_tools: ["web_fetch", "web_search"] };
const PAGES = {
  "/a/page": [
    "text/html",
    '<script>hidden()</script><h1>Caf&eacute;</h1><p>See <a href="next">this</a>.<img alt=x src="data:image/png;base64,AAAA">',
  ],
  "/latin": ["text/html", Buffer.from('<meta charset="windows-1252"><p>d\xe9j\xe0 \x80', "latin1")],
  "/data": ["application/json", '{"id":1234567890123456789,"a":"<b>"}'],
  "/zip": ["application/zip", Buffer.from([80, 75, 0, 0])],
  "/huge": ["text/plain", Buffer.alloc(6 * 2 ** 20, "x")],
  "/long": ["text/html", `<p>${"Grüße 😀 &amp; <b>more</b> ".repeat(3000)}`],
};

let bench, site, search;
beforeAll(async () => {
  site = await listenWith(({ url }, response) => {
    const [type, body] = PAGES[url] ?? ["text/html", "<h1>Gone</h1>"];
    response.writeHead(PAGES[url] ? 200 : 404, { "content-type": type }).end(body);
  });
  const inputSchema = { type: "object", properties: { q: { type: "string" } }, required: ["q"] };
  search = await httpUpstream({
    keep: true,
    tools: [{ name: "local_search" }, { name: "find_web_search", inputSchema }],
  });
  const config = {
    mcp: { servers: { finder: search.config } },
    web: { search: "finder", allow_hosts: [`${site.url}/`] },
  };
  const files = {
    "agent-serve.yaml": JSON.stringify(config),
    "agents/reader.md": toolCard(WEB),
    "agents/plain.md": toolCard({}),
    "agents/own.md": toolCard({ ...WEB, function_tools: ["own.js:web_fetch"] }),
    "agents/own.js": 'export function web_fetch() { return "mine"; }',
  };
  bench = await toolBench(files, { args: ["--allow-web", "--config-path", "agent-serve.yaml"] });
});
afterAll(() => Promise.all([bench.close(), site.close(), search.close()]));

const read = (path, more) => bench.use("reader", "web_fetch", { url: site.url + path, ...more });

test.each([
  ["/a/page", () => `# Café\n\nSee [this](${site.url}/a/next).![x]()`],
  ["/latin", () => "déjà €"],
  ["/data", () => PAGES["/data"][1]],
  ["/missing", () => "Error: HTTP 404 Not Found\n# Gone"],
  ["/zip", () => "Error: It is 4 bytes of application/zip, not text."],
  ["/huge", () => "Error: The response is over the limit of 5242880 bytes."],
])("web_fetch reads %s", async (path, expected) => expect(await read(path)).toBe(expected()));

test("a long page comes in parts that add up to the whole", async () => {
  const parts = [];
  for (let offset = 0; offset >= 0; ) {
    const [part, note = ""] = (await read("/long", { offset })).split("\n\n[");
    parts.push(part);
    offset = Number(/"offset": (\d+)/.exec(note)?.[1]);
  }
  expect(parts).toHaveLength(3);
  expect(parts.join("")).toBe("Grüße 😀 & **more** ".repeat(3000).trim());
});

test("a host that is not listed is refused", async () => {
  expect(await bench.use("reader", "web_fetch", { url: search.url })).toMatch(/is refused.*web.allow_hosts/);
});

test("web_search asks the upstream that the config names, whose other tools stay hidden", async () => {
  expect(await bench.use("reader", "web_search", { query: "owls" })).toMatch(/find_web_search.*"q":"owls"/);
  expect(Object.keys((await bench.offered("reader")).tools)).toEqual(["web_fetch", "web_search"]);
});

test("the flag adds no tool to a card that asks for none, and a card's own tool wins", async () => {
  expect((await bench.offered("plain")).tools).toEqual({});
  expect(await bench.use("own", "web_fetch")).toBe("mine");
  expect(Object.keys((await bench.offered("own")).tools)).toEqual(["web_fetch", "web_search"]);
});

test("with no upstream, search is the provider's own, or else withheld, and check says which", async () => {
  const bodies = [];
  const anthropic = await listenWith(async (request, response) => {
    bodies.push(await new Response(request).json());
    const reply = { content: [{ type: "text", text: "Done." }], stop_reason: "end_turn" };
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(reply));
  });
  const generic = await scriptedModel(() => "Done.");
  onTestFinished(() => Promise.all([anthropic.close(), generic.close()]));
  const model = "anthropic.claude-sonnet-5";
  const cwd = workspace({
    "agents/own.md": toolCard({ ...WEB, model }),
    "agents/option.md": toolCard({ ...WEB, model: `${model}?web_fetch=on&web_search=on` }),
    "agents/asks.md": toolCard({ ...WEB, model, approve: ["web_*"] }),
    "agents/none.md": toolCard({ ...WEB, model: generic.model }),
  });
  const env = { ...generic.env, ANTHROPIC_BASE_URL: anthropic.url, ANTHROPIC_API_KEY: "test-key" };
  const args = ["--agent-cards", "agents", "--allow-web"];
  const mcp = await connectStdio(args, { cwd, env });
  for (const agent of ["own", "option", "asks", "none"]) await mcp.ask(agent, "Hello");
  expect(bodies.map(({ tools }) => tools.map(({ name, type }) => type ?? name))).toEqual([
    ["web_search_20250305", "web_fetch"],
    ["web_search_20250305", "web_fetch_20250910"],
    ["web_fetch"],
  ]);
  const [{ tools, messages }] = generic.requests;
  expect(tools.map((tool) => tool.function.name)).toEqual(["web_fetch"]);
  expect(messages[0].content).toContain("You have no web_search tool");

  const { stdout } = await agentServe(["check", ...args], { cwd, env });
  expect(stdout).toMatch(
    /warning: asks: .*cannot wait for approval.*\nwarning: none: .*no search provider.*web.search/,
  );
  expect((await agentServe(["check", ...args.slice(0, 2)], { cwd, env })).stdout).toMatch(
    /web_fetch, web_search.*--allow-web/,
  );
});
