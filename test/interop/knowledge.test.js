import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { storeSource } from "../../src/store/store-source.ts";
import { connectStdio } from "../support/mcp-clients.js";
import { startPostgres } from "../support/postgres.js";
import { card, workspace, writeFiles } from "../support/workspace.js";
import { collectionContract } from "../tools/knowledge/collection-contract.js";

const near = (path) => fileURLToPath(new URL(path, import.meta.url));
const search = (mcp, query) => mcp.ask("a", `***CALL_TOOL search_knowledge ${JSON.stringify({ query, limit: 1 })}`);

describe("the index in PostgreSQL", () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres.close());

  collectionContract(async () => {
    const log = { debug() {}, info() {}, warn() {}, error() {} };
    const source = storeSource({ url: await postgres.createDatabase(), log });
    onTestFinished(() => source.close());
    return source.open();
  });

  test("is built once by replicas that start together, and both follow an edit", async () => {
    const docs = Array.from({ length: 100 }, (_, at) => [`docs/${at}.md`, `Word w${at}.`]);
    const cwd = workspace({ "a.md": card({ knowledge: ["docs"], model: "passthrough" }), ...Object.fromEntries(docs) });
    const args = ["--card", "a.md", "--instance-scope", "request", "--store", await postgres.createDatabase()];
    const replicas = await Promise.all([connectStdio(args, { cwd }), connectStdio(args, { cwd })]);
    const both = (query) => Promise.all(replicas.map((mcp) => search(mcp, query)));
    expect(await both("w42")).toEqual(Array(2).fill(expect.stringContaining("[docs/42.md, line 1]")));
    const logs = await Promise.all(replicas.map(({ server }) => server.waitForStderr(/100 files, (\d+) indexed/)));
    expect(logs.map(([, count]) => count).sort()).toEqual(["0", "100"]);
    writeFiles(cwd, { "docs/42.md": "Changed." });
    await expect.poll(() => both("changes")).toEqual(Array(2).fill(expect.stringContaining("Changed.")));
  });
});

/** The optional package, which is too large to install with the project. Gives the folder for NODE_PATH. */
function installTransformers() {
  const folder = near("../../.cache/transformers");
  if (!existsSync(join(folder, "node_modules/.package-lock.json"))) {
    const { peerDependencies } = JSON.parse(readFileSync(near("../../package.json"), "utf8"));
    const version = peerDependencies["@huggingface/transformers"].replace("^", "");
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, "package.json"), "{}");
    execFileSync("npm", ["install", "--ignore-scripts", `@huggingface/transformers@${version}`], { cwd: folder });
  }
  return join(folder, "node_modules");
}

test("a real local model finds a passage that shares no word with the question", { timeout: 600_000 }, async () => {
  const cwd = workspace({
    "a.md": card({ knowledge: ["docs"], knowledge_model: "local", model: "passthrough" }),
    "docs/a.md":
      "# Pay\nSalaries come monthly.\n# Leave\nStaff get 25 days of holiday.\n# Kit\nLaptops last three years.",
  });
  const { NODE_EXTRA_CA_CERTS, HF_ENDPOINT } = process.env;
  const env = {
    NODE_PATH: installTransformers(),
    XDG_CACHE_HOME: near("../../.cache"),
    NODE_EXTRA_CA_CERTS,
    HF_ENDPOINT,
  };
  const mcp = await connectStdio(["--card", "a.md"], { cwd, env });
  expect(await search(mcp, "vacation allowance")).toMatch(/^\[docs\/a.md, line 3\] Leave/);
  expect(await search(mcp, "computer replacement")).toMatch(/^\[docs\/a.md, line 5\] Kit/);
});
