import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import { vi } from "vitest";
import { silentLog } from "../../../src/base/log.ts";
import { mcpOverHttp } from "../../../src/fronts/mcp/http.ts";
import { serveHttp } from "../../../src/http/serve-http.ts";
import { initialize, messagesOf, modern, post } from "../../fronts/mcp/wire.js";
import { calls, gate, last } from "../../support/harness.js";

const IDLE_SECONDS = 4;

const PATIENCE_MS = 20_000;
const tokenOf = (name) => `${name}-0123456789abcdef0123456789`;

/** Two sessions of one principal, one of another, and a client of each that has no sessions. */
export const CALLERS = [
  { name: "ann", era: 2025 },
  { name: "ann", era: 2025 },
  { name: "bob", era: 2025 },
  { name: "ann", era: 2026 },
  { name: "bob", era: 2026 },
];

/**
 * A harness behind its MCP front, and a record of each call: what its caller got, how its run ended and what the
 * model was sent. The model holds each request until a step lets it go.
 */
export class World {
  /** In order of arrival. */
  calls = [];
  callers = CALLERS.map((caller) => ({ ...caller }));
  errors = [];
  holding = true;
  #news = new EventEmitter().setMaxListeners(0);

  async open(rig, { scope, conversations, detach, maxRuns, sqlite }) {
    Object.assign(this, { scope, conversations, detaches: detach, load: rig.load });
    const log = { ...silentLog, error: (message) => this.errors.push(message) };
    const store = sqlite ? `sqlite:${join(rig.folder, `${crypto.randomUUID()}.db`)}` : "memory";
    const observers = [(run) => this.#observe(run)];
    const { harness } = await rig.again({ scope, store, log, maxRuns, observers, idleTimeoutSeconds: IDLE_SECONDS });
    const front = mcpOverHttp({ harness, log, name: "t", conversations, detachAfterSeconds: detach ? 0 : undefined });
    const tokens = ["ann", "bob"].map((name) => `${name}:${tokenOf(name)}`);
    this.harness = harness;
    this.server = await serveHttp({ harness, log, fronts: [front], host: "127.0.0.1", port: 0, tokens });
  }

  async close() {
    await this.harness.close();
    await this.server.close();
  }

  async answerAsModel(request) {
    const tag = request.messages.findLast(({ role }) => role === "user").content;
    const call = this.calls.find((each) => each.tag === tag);
    // A request of the world before this one, cancelled on its way.
    if (!call) return { status: 400 };
    call.requests.push(request);
    if (this.holding && !call.quick) {
      call.held = gate();
      this.changed();
      await call.held.opened;
    }
    if (call.fails && (last(request).role === "tool" || !call.usesTool)) return { status: 400 };
    return call.usesTool && last(request).role === "user" ? calls("ls", { path: "/" }) : `answer to ${tag}`;
  }

  send({ name, era }, message, { session, signal } = {}) {
    const headers = { authorization: `Bearer ${tokenOf(name)}` };
    const [body, options] = era === 2026 ? modern(message, {}, headers) : [message, { headers, session }];
    return post(this.server.url, body, { ...options, signal });
  }

  async callTool({ name }, tool, args) {
    const request = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: tool, arguments: args } };
    return (await messagesOf(this.send({ name, era: 2026 }, request)))[0].result;
  }

  /** A caller's session, which is opened if it has none. Unset where there are no sessions. */
  async sessionOf(caller) {
    if (caller.era === 2026 || this.scope === "request") return undefined;
    if (!caller.session) {
      const response = await this.send(caller, initialize());
      await response.text();
      caller.session = { id: response.headers.get("mcp-session-id") };
    }
    return caller.session;
  }

  endSession({ name }, { id }) {
    const headers = { authorization: `Bearer ${tokenOf(name)}`, "mcp-session-id": id };
    return fetch(`${this.server.url}/mcp`, { method: "DELETE", headers });
  }

  passTime() {
    vi.advanceTimersByTime(IDLE_SECONDS * 2000);
  }

  describe() {
    const lineOf = ({ tag, agent, session, conversation, status, ends }) =>
      [tag, agent, session?.id, conversation, status, ...ends.map(({ state }) => state)].filter(Boolean).join(" ");
    return this.calls.map(lineOf).join("\n");
  }

  changed() {
    this.#news.emit("change");
  }

  async until(what, holds) {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const overdue = () => Promise.reject(new Error(`Still waiting for ${what}.`));
    while (!holds()) await once(this.#news, "change", { signal }).catch(overdue);
  }

  #observe({ id, input }) {
    const call = this.calls.find(({ tag }) => tag === input);
    call.runs.push(id);
    this.changed();
    const onEvent = (event) => {
      if (event.type === "question" || event.type === "answered") call.asks = event.type === "question";
      if (event.type === "finished") call.ends.push(event.result);
      this.changed();
    };
    return { onEvent };
  }
}
