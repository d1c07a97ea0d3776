// A program that speaks the Agent Client Protocol as an agent. PLAY is a JSON list of turns, each a list of moves.
// It appends all that it gets to the file LOG.
import { spawn } from "node:child_process";
import { appendFileSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const { LOG, PLAY = "[]", MANNER = "{}" } = process.env;
const turns = JSON.parse(PLAY);
const { capabilities = { mcpCapabilities: { http: true } }, modes, errors = {} } = JSON.parse(MANNER);
const log = (entry) => appendFileSync(LOG, `${JSON.stringify(entry)}\n`);
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const update = (sessionUpdate, fields) =>
  send({ method: "session/update", params: { sessionId: "s", update: { sessionUpdate, ...fields } } });
const say = (text) => update("agent_message_chunk", { content: { type: "text", text } });

const OPTIONS = ["allow_always", "allow_once", "reject_always", "reject_once"].map((kind) => ({
  ...{ kind, name: kind, optionId: kind },
}));
const waiting = new Map();
let ids = 0;
let server;
let cancel;

async function lent(method, params, signal) {
  const body = JSON.stringify({ jsonrpc: "2.0", id: ++ids, method, params });
  if (server.command) {
    const env = Object.fromEntries(server.env.map(({ name, value }) => [name, value]));
    const child = spawn(server.command, server.args, { env });
    child.stdin.write(`${body}\n`);
    for await (const line of createInterface({ input: child.stdout })) return JSON.parse(line).result;
  }
  const headers = {
    ...Object.fromEntries(server.headers.map(({ name, value }) => [name, value])),
    ...{ "content-type": "application/json", accept: "application/json, text/event-stream" },
  };
  const text = await (await fetch(server.url, { method: "POST", headers, body, signal })).text();
  return JSON.parse(/{.*}/.exec(text)[0]).result;
}

const MOVES = {
  say,
  flood: (times) => {
    for (let at = 0; at < times; at++) say("x".repeat(1_000_000));
  },
  repeat: ([times, move]) => {
    for (let at = 0; at < times; at++) MOVES.update(move);
  },
  noise: (mebibytes) => {
    for (let at = 0; at < mebibytes; at++) send({ method: "_mock/noise", params: { text: "x".repeat(2 ** 20) } });
  },
  update: ({ sessionUpdate, ...fields }) => update(sessionUpdate, fields),
  list: async () => say((await lent("tools/list")).tools.map(({ name }) => name).join()),
  call: async ([name, args]) => say((await lent("tools/call", { name, arguments: args })).content[0].text),
  /** Goes on without the result, once it gets SIGUSR2. */
  async abandon([name, args]) {
    lent("tools/call", { name, arguments: args }).catch(() => {});
    await new Promise((resolve) => process.once("SIGUSR2", resolve));
  },
  async ask({ silently, ...toolCall }) {
    const id = ++ids;
    const toolCallId = `call-${id}`;
    const params = { sessionId: "s", toolCall: { toolCallId, ...toolCall }, options: OPTIONS };
    send({ id, method: "session/request_permission", params });
    const { optionId } = (await new Promise((resolve) => waiting.set(id, resolve))).outcome;
    update("tool_call_update", { toolCallId, status: optionId === "allow_once" ? "completed" : "failed" });
    if (!silently) say(`${optionId} `);
  },
  spawn: () => log({ child: spawn(process.execPath, ["-e", "setInterval(() => {}, 1000)"]).pid }),
  hang: () =>
    new Promise((resolve) => {
      cancel = () => resolve({ stopReason: "cancelled" });
      log({ hanging: true });
    }),
  end: (response) => response,
  die(text) {
    console.error(text);
    process.exit(3);
  },
};

const METHODS = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: capabilities }),
  "session/new": ({ mcpServers }) => {
    const policy = process.argv.indexOf("--policy");
    if (policy > 0) log({ policy: readFileSync(process.argv[policy + 1], "utf8") });
    [server] = mcpServers;
    return { sessionId: "s", modes };
  },
  "session/set_mode": () => ({}),
  "session/cancel": () => cancel?.(),
  async "session/prompt"() {
    for (const move of turns.shift() ?? [{ say: "Hello." }]) {
      const [[name, value]] = Object.entries(move);
      const response = await MOVES[name](value);
      if (response) return response;
    }
    return { stopReason: "end_turn" };
  },
};

log({ pid: process.pid, cwd: process.cwd(), env: process.env, args: process.argv.slice(2) });
createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params, result } = JSON.parse(line);
  if (!method) return waiting.get(id)(result);
  log({ method, params });
  if (errors[method]) return send({ id, error: errors[method] });
  const answer = await METHODS[method](params);
  if (id !== undefined) send({ id, result: answer });
  if (method !== "session/prompt") return;
  // Any reply to this shows that the client has read the end of the turn.
  waiting.set(++ids, () => log({ stopped: true }));
  send({ id: ids, method: "_mock/ping", params: {} });
});
