import { cpSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connectStdio } from "../support/mcp-clients.js";
import { workspace } from "../support/workspace.js";

const LOADED_LATER = {
  LangGraph: "__pregel_send",
  "LangChain's OpenAI models": "OPENAI_ORGANIZATION",
  "the Chat Completions format": "include_usage",
  "the Anthropic format": "anthropic-version",
  "the SQLite driver": 'import("libsql")',
  "the PostgreSQL driver": "SCRAM-SHA-256",
  "the MCP client": "StreamableHTTPClientTransport=",
  "the exporter of traces": "OTEL_EXPORTER_OTLP_TIMEOUT",
  "the Prometheus client": "nodejs_eventloop_lag",
  express: "X-Powered-By",
  "the loader of function tools": 'from"jiti"',
  "the file tools": "old_string",
  "the readers of documents": "document-reader/main.js",
  "the knowledge index": "knowledge_passages",
  "the shell": "--unshare-",
};

test("a server lists its tools on stdio without LangGraph, a provider, a store driver or any source of tools", async () => {
  const cwd = workspace({
    "package.json": '{ "type": "module" }',
    "agents/helper.md": "---\nmodel: passthrough\n---\nHelp.",
  });
  for (const folder of ["bin", "dist"]) cpSync(folder, join(cwd, folder), { recursive: true });
  const chunks = readdirSync(join(cwd, "dist"))
    .filter((name) => name.endsWith(".js"))
    .map((name) => join(cwd, "dist", name))
    .map((path) => ({ path, code: readFileSync(path, "utf8").replaceAll(/\\?\n/g, "") }));
  for (const [what, mark] of Object.entries(LOADED_LATER)) {
    const holders = chunks.filter(({ code }) => code.includes(mark));
    expect(holders.length, `files that hold ${what}`).toBeGreaterThan(0);
    for (const { path } of holders) rmSync(path, { force: true });
  }

  const client = await connectStdio(["--agent-cards", "agents"], { cwd, launcher: join(cwd, "bin", "agent-serve.js") });
  expect((await client.tools()).map(({ name }) => name)).toEqual(["helper"]);
  expect(await client.call("helper", { message: "Hello" })).toMatchObject({ isError: true });
});
