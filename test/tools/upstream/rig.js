import { onTestFinished } from "vitest";
import { textOf } from "../../../src/messages/messages.ts";
import { createUpstreams } from "../../../src/tools/upstream/create-upstreams.ts";
import { httpUpstream, stdioUpstream } from "../../support/mock-upstream.js";
import { workspace } from "../../support/workspace.js";

/** Every way in which an upstream can be reached. */
export const KINDS = {
  "stdio, 2025": (options) => stdioUpstream({ ...options, era: "legacy" }),
  "stdio, 2026": (options) => stdioUpstream({ ...options, era: "modern" }),
  "HTTP, 2025": (options) => httpUpstream({ ...options, era: "legacy" }),
  "HTTP, 2026": (options) => httpUpstream({ ...options, era: "modern" }),
  SSE: (options) => httpUpstream({ ...options, era: "sse" }),
};

/** A server as the config loader gives it. */
export function serverOf({ auth, ...settings }) {
  const kind = settings.url
    ? {
        transport: "http",
        headers: {},
        auth: { oauth: true, redirectPort: 0, redirectPath: "/callback", persist: true, ...auth },
      }
    : { transport: settings.create ? "in-process" : "stdio", args: [], env: {} };
  return {
    name: "up",
    shared: false,
    protocolMode: "auto",
    pingIntervalSeconds: 30,
    maxMissedPings: 3,
    includeInstructions: true,
    reconnectOnDisconnect: true,
    roots: [],
    elicitation: "forms",
    ...kind,
    ...settings,
  };
}

/** The upstreams of a project with one server, driven as an agent drives them. */
export function rig(settings, { use: filters, ...given } = {}) {
  const server = serverOf(settings);
  const folder = given.workspace ?? workspace();
  const config = { servers: { [server.name]: server } };
  const project = { workspace: folder, home: `${folder}/.agent-serve`, env: process.env, config, cards: [], ...given };
  const logged = { debug: [], info: [], warn: [], error: [] };
  const log = Object.fromEntries(Object.entries(logged).map(([level, lines]) => [level, (line) => lines.push(line)]));
  const upstreams = createUpstreams({ project, log });
  onTestFinished(() => upstreams.close());
  const use = { server, ...filters };

  function instance(state = {}) {
    const owned = new Map();
    const resources = { ...state, own: (key, create) => owned.get(key) ?? owned.set(key, create()).get(key) };
    const context = (more) => ({ signal: new AbortController().signal, instance: resources, trace: {}, ...more });
    const list = (more) => upstreams.list(use, context(more));
    async function call(name, args = {}, more = {}) {
      const { tools } = await list({ caller: more.caller });
      return tools.find((tool) => tool.name === `${server.name}__${name}`).call(args, context(more));
    }
    const text = async (...given) => textOf((await call(...given)).content);
    return {
      context,
      list,
      call,
      text,
      json: async (...given) => JSON.parse(await text(...given)),
      names: async () => (await list()).tools.map(({ name }) => name),
      release: () => Promise.all([...owned.values()].map((thing) => thing.close())),
    };
  }
  return { ...instance(), instance, upstreams, use, project, log, logged };
}
