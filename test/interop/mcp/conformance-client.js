// Run by the suite, with its server's URL as the last argument. Uses that server as an agent uses an upstream, and
// signs in as an operator would. The suite judges what arrives.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { silentLog } from "../../../src/base/log.ts";
import { loadProject } from "../../../src/project/load-project.ts";
import { createUpstreams } from "../../../src/tools/upstream/create-upstreams.ts";
import { login } from "../../../src/tools/upstream/login.ts";

const MOST_SIGN_INS = 3;
const { MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_CONTEXT: given = "{}" } = process.env;

const workspace = mkdtempSync(join(tmpdir(), "agent-serve-"));
const cimd = scenario === "auth/basic-cimd" && {
  client_metadata_url: "https://conformance-test.local/client-metadata.json",
};
const { client_id, client_secret } = JSON.parse(given);
const grant = scenario === "auth/client-credentials-basic" ? "client_credentials" : undefined;
const auth = { redirect_port: 0, client_id, client_secret, grant, ...cimd };
const config = { mcp: { servers: { up: { url: process.argv.at(-1), auth } } } };
writeFileSync(join(workspace, "agent-serve.yaml"), JSON.stringify(config));
const project = await loadProject({ workspace, model: "passthrough", env: {} });

const log = {
  ...silentLog,
  warn: console.error,
  info(line) {
    const [, link] = /open (http:\/\/(?:localhost|127\.0\.0\.1):\S+)/.exec(line) ?? [];
    if (link) fetch(link).catch(console.error);
  },
};
const upstreams = createUpstreams({ project, log });
const owned = new Map();
const context = {
  signal: new AbortController().signal,
  instance: { own: (key, create) => owned.get(key) ?? owned.set(key, create()).get(key) },
  trace: {},
  progress() {},
  ask: async ({ schema }) => ({ action: "accept", content: exampleOf(schema) }),
};

function exampleOf({ properties = {}, required = [] }) {
  const examples = { string: "text", number: 2, integer: 2, boolean: true, object: {}, array: [] };
  const needed = required.filter((name) => properties[name]?.default === undefined);
  return Object.fromEntries(needed.map((name) => [name, examples[properties[name]?.type]]));
}

async function useServer() {
  const { tools } = await upstreams.list({ server: project.config.servers.up }, context);
  const named = (name) => tools.find((tool) => tool.name === `up__${name}`);
  if (scenario === "json-schema-2020-12-preservation") {
    return named("json_schema_echo").call({ schema: named("json_schema_2020_12_tool").inputSchema }, context);
  }
  const asked = JSON.parse(given).toolCalls?.map((call) => [named(call.name), call.arguments]);
  for (const [tool, args] of asked ?? tools.map((tool) => [tool, exampleOf(tool.inputSchema)])) {
    await tool.call(args, context);
  }
}

async function withSignIns(left) {
  try {
    if (left < MOST_SIGN_INS) await login({ project, server: "up", log });
    await useServer();
  } catch (error) {
    if (left === 0 || !`${error.message} ${error.hint}`.includes("agent-serve login")) throw error;
    await withSignIns(left - 1);
  }
}

try {
  await withSignIns(MOST_SIGN_INS);
} finally {
  await Promise.all([...owned.values(), upstreams].map((thing) => thing.close()));
  rmSync(workspace, { recursive: true });
}
