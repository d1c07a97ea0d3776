import { equal, ok } from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";

const MODERN = "2026-07-28";
const LEGACY = "2025-11-25";
const CLIENT_INFO = { name: "bench", version: "1.0.0" };
const ENVELOPE = {
  "io.modelcontextprotocol/protocolVersion": MODERN,
  "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
  "io.modelcontextprotocol/clientCapabilities": {},
};

/** Bare JSON-RPC, so that the client takes little CPU from the server beside it. It checks every answer. */
export class Client {
  #contender;
  #wire;
  #ids = 0;

  constructor(contender, wire) {
    this.#contender = contender;
    this.#wire = wire;
  }

  async listTools(count = 1) {
    const { tools } = (await this.#request("tools/list", {})).result;
    ok(tools.length >= count && tools.some(({ name }) => name === this.#contender.tool), "Tools are missing.");
  }

  /** Opens a session of the 2025 protocol, and gives its id. */
  async openSession() {
    const params = { protocolVersion: LEGACY, capabilities: {}, clientInfo: CLIENT_INFO };
    const { session } = await this.#wire({ jsonrpc: "2.0", id: ++this.#ids, method: "initialize", params }, {});
    ok(session, "No session was opened.");
    await this.#wire({ jsonrpc: "2.0", method: "notifications/initialized" }, sessionHeaders(session));
    return session;
  }

  /** Calls the agent, and gives the time in ms. `turn` is the place that the call must have in its conversation. */
  async ask({ turn = 1, session, ...wishes } = {}) {
    const { tool, answerIn = String } = this.#contender;
    const { message, expected } = question(wishes, turn);
    const began = performance.now();
    const { result } = await this.#request("tools/call", { name: tool, arguments: { message } }, session);
    const ms = performance.now() - began;
    ok(!result.isError, result.content[0].text);
    equal(answerIn(result.content[0].text), expected);
    return ms;
  }

  async #request(method, params, session) {
    const modern = {
      "mcp-protocol-version": MODERN,
      "mcp-method": method,
      ...(params.name && { "mcp-name": params.name }),
    };
    const message = {
      jsonrpc: "2.0",
      id: ++this.#ids,
      method,
      params: session ? params : { ...params, _meta: ENVELOPE },
    };
    const reply = await this.#wire(message, session ? sessionHeaders(session) : modern);
    if (!reply.result) throw new Error(`${method} failed: ${JSON.stringify(reply.error)}`);
    return reply;
  }
}

/** A message for `servers/model.js`, and the only right answer to it. */
export function question({ rounds = 0, waitMs = 0, hold = false, bytes = 0 }, turn = 1) {
  const id = randomUUID();
  const message = JSON.stringify({ id, rounds, waitMs, hold, padding: "word ".repeat(bytes / 5) });
  return { message, expected: `Turn ${turn} of ${message.length} characters, ${id}, sums to ${rounds}.` };
}

function sessionHeaders(session) {
  return { "mcp-protocol-version": LEGACY, "mcp-session-id": session };
}

export function stdioWire(child) {
  const waiting = new Map();
  child.lines.on("line", (line) => {
    const message = line.startsWith("{") ? JSON.parse(line) : {};
    waiting.get(message.id)?.(message);
  });
  return (message) =>
    new Promise((resolve, reject) => {
      waiting.set(message.id, resolve);
      child.ended.then(reject);
      child.write(JSON.stringify(message));
    });
}

export function httpWire(port) {
  // Shorter than any contender keeps a connection, so that none is used as it closes.
  const agent = new Agent({ keepAlive: true, timeout: 2000 });
  const common = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  return async (message, headers) => {
    const options = {
      host: "127.0.0.1",
      port,
      path: "/mcp",
      method: "POST",
      agent,
      headers: { ...common, ...headers },
    };
    const [response] = await once(request(options).end(JSON.stringify(message)), "response");
    const body = await text(response);
    if (response.statusCode >= 300) throw new Error(`HTTP ${response.statusCode}: ${body}`);
    const streamed = response.headers["content-type"]?.startsWith("text/event-stream");
    const json = streamed ? body.slice(body.lastIndexOf("\ndata: ") + 6) : body;
    return { ...JSON.parse(json || "{}"), session: response.headers["mcp-session-id"] };
  };
}

/** A run that is stored from its start, as a task is. Reading its result is part of the cost. */
export async function storedRun(port, rounds) {
  // With a model that answers at once, the run would end before its steps were stored.
  const { message, expected } = question({ rounds, waitMs: 50 });
  const api = `http://127.0.0.1:${port}/api`;
  const body = JSON.stringify({ prompt: message, background: true });
  const headers = { "content-type": "application/json" };
  const { id } = await (await fetch(`${api}/agents/helper/runs`, { method: "POST", headers, body })).json();
  let run;
  do run = await (await fetch(`${api}/runs/${id}?wait_seconds=60`)).json();
  while (run.state === "queued" || run.state === "running");
  equal(run.result?.answer, expected, JSON.stringify({ ...run, steps: undefined }));
}
