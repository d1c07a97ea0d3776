import { rmSync, utimesSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { createHarness } from "agent-serve";
import { describe, expect, onTestFinished, test } from "vitest";
import { storeSource } from "../../../src/store/store-source.ts";
import { listenInTest } from "../../support/loopback.js";
import { load, places, wording } from "../../support/project.js";
import { agentServe } from "../../support/serve.js";
import { card, workspace, writeFiles } from "../../support/workspace.js";
import { collectionContract } from "./collection-contract.js";

const quiet = { debug() {}, info() {}, warn() {}, error() {} };

describe.each(["memory", "sqlite"])("the index in %s", (kind) => {
  collectionContract(() => {
    const source = storeSource({ url: kind === "memory" ? kind : `sqlite:${join(workspace(), "s.db")}`, log: quiet });
    onTestFinished(() => source.close());
    return source.open();
  });
});

/** Opens the workspace's store, searches once, and closes it. */
async function searchOnce(root, query, env = {}, onWait = undefined) {
  const lines = [];
  const log = { ...quiet, info: (line) => lines.push(line), warn: (line) => lines.push(line) };
  const store = `sqlite:${join(root, "store.db")}`;
  const harness = await createHarness({ agentCards: "a.md", workspace: root, model: "passthrough", store, env, log });
  try {
    const run = harness.run("a", `***CALL_TOOL search_knowledge ${JSON.stringify({ query })}`);
    const progress = [];
    for await (const event of run) {
      if (event.type === "progress" && progress.push(event.message) === 1) await onWait?.();
    }
    return { ...(await run.result), progress, log: lines.join("\n") };
  } finally {
    await harness.close();
  }
}

test("a first search waits with progress, and a restart indexes only what changed", async () => {
  const root = workspace({
    "a.md": card({ knowledge: ["docs"] }),
    "docs/a.md": "ant",
    "docs/b.md": "bee",
    "docs/c.md": "cow",
  });
  // The index is held until the search waits for it, or the indexing that begins at the start might finish first.
  const source = storeSource({ url: `sqlite:${join(root, "store.db")}`, log: quiet });
  onTestFinished(() => source.close());
  const release = await (await source.open()).lock(["knowledge 1"], new AbortController().signal);
  const first = await searchOnce(root, "ant", {}, release);
  expect(first.progress).toContain("Indexing documents: 0 of 3");
  expect(first.log).toContain("3 files, 3 indexed, 0 removed");

  utimesSync(join(root, "docs/a.md"), 1, 1);
  const again = await searchOnce(root, "ant");
  expect([again.text, again.log]).toEqual([first.text, expect.stringContaining("3 files, 0 indexed, 0 removed")]);

  writeFiles(root, { "docs/b.md": "bat" });
  rmSync(join(root, "docs/c.md"));
  const changed = await searchOnce(root, "bat bee cow");
  expect(changed.log).toContain("2 files, 1 indexed, 1 removed");
  expect(changed.sources).toEqual([{ file: "docs/b.md", line: 1 }]);
});

describe("knowledge_model", () => {
  const MEANINGS = [/holiday|vacation/i, /salary|wage/i, /laptop/i];
  const vectorOf = (text) => MEANINGS.map((meaning) => (meaning.test(text) ? 0.9 : 0.01));
  const DOCS = { "docs/a.md": "# Pay\nYour salary.\n# Leave\nYour holiday.", "docs/b.md": "Your laptop." };

  async function provider(answer) {
    const asked = [];
    const server = createServer(async (request, response) => {
      const body = await json(request);
      asked.push({ path: request.url, headers: request.headers, ...body });
      const [status, reply] = answer(body, asked.length);
      response.writeHead(status, { "retry-after": "0" }).end(JSON.stringify(reply));
    });
    return { url: await listenInTest(server), asked };
  }

  test("finds what shares no word with the query, and embeds each text once", async () => {
    const { url, asked } = await provider(({ input }, count) =>
      count === 1
        ? [429, {}]
        : [200, { data: input.map((text, index) => ({ index, embedding: vectorOf(text) })).reverse() }],
    );
    const env = { OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: "sk-embedding-key" };
    const root = workspace({ "a.md": card({ knowledge: ["docs"], knowledge_model: "openai.small" }), ...DOCS });
    expect((await searchOnce(root, "vacation", env)).sources[0]).toEqual({
      file: "docs/a.md",
      line: 3,
      heading: "Leave",
    });
    expect(asked[1]).toMatchObject({
      path: "/v1/embeddings",
      model: "small",
      headers: { authorization: "Bearer sk-embedding-key" },
    });

    asked.length = 1;
    writeFiles(root, { "docs/a.md": "# Pay\nYour wage.\n# Leave\nYour holiday." });
    expect((await searchOnce(root, "salary", env)).sources[0].heading).toBe("Pay");
    expect(asked.slice(1).map(({ input }) => input)).toEqual([["# Pay\nYour wage."], ["salary"]]);
  });

  test("speaks Gemini's format", async () => {
    const { url, asked } = await provider(({ requests }) => [
      200,
      { embeddings: requests.map(({ content }) => ({ values: vectorOf(content.parts[0].text) })) },
    ]);
    const root = workspace({
      "a.md": card({ knowledge: ["docs"], knowledge_model: "google.gemini-embedding-001" }),
      ...DOCS,
    });
    const { sources } = await searchOnce(root, "wage", { GOOGLE_BASE_URL: url, GOOGLE_API_KEY: "google-key" });
    expect(sources[0].heading).toBe("Pay");
    expect(asked.map(({ path, requests }) => [path, requests[0].taskType])).toEqual([
      ["/v1beta/models/gemini-embedding-001:batchEmbedContents", "RETRIEVAL_DOCUMENT"],
      ["/v1beta/models/gemini-embedding-001:batchEmbedContents", "RETRIEVAL_QUERY"],
    ]);
  });

  test("that fails leaves the keywords, and says so without the key", async () => {
    const { url } = await provider(() => [401, { error: { message: "Bad key sk-embedding-key" } }]);
    const root = workspace({ "a.md": card({ knowledge: ["docs"], knowledge_model: "openai.small" }), ...DOCS });
    const { text, log } = await searchOnce(root, "laptop", {
      OPENAI_BASE_URL: url,
      OPENAI_API_KEY: "sk-embedding-key",
    });
    expect(text).toMatch(/Your laptop.*Searched by keywords alone. openai.small.*OPENAI_API_KEY/s);
    expect(log).toContain("searched by keywords alone");
    expect(text + log).not.toContain("sk-embedding-key");
  });
});

test("a card's slips are named", async () => {
  const project = await load({
    "agents/a.md": card({ knowledge: ["../elsewhere"] }),
    "agents/b.md": card({ knowledge_model: "local" }),
    "agents/c.md": card({ knowledge: ["dcos"] }),
  });
  expect(places(project)).toEqual(["agents/a.md:3 invalid_field", "agents/b.md:2 invalid_field"]);
  expect(wording(project.errors)).toMatch(/outside the workspace.*needs "knowledge"/s);
  expect(places(project, "warnings")).toEqual(["agents/c.md:3 missing_file"]);
});

test("check names a knowledge_model that cannot work", async () => {
  const using = (knowledge_model) => card({ knowledge: ["agents"], knowledge_model, model: "passthrough" });
  const cwd = workspace({ "agents/a.md": using("openai.small"), "agents/b.md": using("anthropic.claude") });
  const { stdout } = await agentServe(["check", "--agent-cards", "agents"], { cwd });
  expect(stdout).toMatch(/a: knowledge is searched by keywords alone.*OPENAI_API_KEY.*b: .*no embedding models/s);
});
