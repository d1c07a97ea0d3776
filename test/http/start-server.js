import { Router } from "express";
import { onTestFinished } from "vitest";
import { createHarness } from "../../src/harness/create-harness.ts";
import { serveHttp } from "../../src/http/serve-http.ts";
import { loadProject } from "../../src/project/load-project.ts";
import { card, workspace } from "../support/workspace.js";

/**
 * The HTTP server in this process, with a front that tells each caller what the guards made of its request.
 * `url` is on loopback, whatever is bound.
 */
export async function startServer({ env = {}, files, scope = "request", store, ...options } = {}) {
  const folder = workspace({ "agents/a.md": card({ required_scopes: ["read"] }), ...files });
  const project = await loadProject({ workspace: folder, home: false, agentCards: [`${folder}/agents`], env });
  const logged = [];
  const note = (message) => logged.push(message);
  const log = { debug() {}, info() {}, warn: note, error: note };
  const harness = createHarness({ project, log, scope, store });
  onTestFinished(() => harness.close());
  const routes = Router()
    .all(["/echo", "/mcp", "/a2a/jsonrpc"], ({ body }, response) => response.json({ ...response.locals, body }))
    .get("/broken", () => Promise.reject(new Error("a private cause")));
  const fronts = [{ routes, close: async () => {} }];
  const tokenFile = options.tokenFile && `${folder}/${options.tokenFile}`;
  const server = await serveHttp({ harness, log, fronts, host: "127.0.0.1", port: 0, ...options, tokenFile });
  onTestFinished(() => server.close());
  const { port } = new URL(server.url);
  return { ...server, url: `http://127.0.0.1:${port}`, port, logged, harness };
}
