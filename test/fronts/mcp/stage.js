import { fileURLToPath } from "node:url";
import { afterAll, beforeAll } from "vitest";
import { scriptedModel } from "../../../src/testing/index.ts";
import { serveHttp } from "../../support/serve.js";
import { newFolder, removeFolder, writeFiles } from "../../support/workspace.js";

export const ASKING_UPSTREAM = {
  command: process.execPath,
  args: [fileURLToPath(new URL("./asking-upstream.js", import.meta.url))],
};

/**
 * A folder and a model for all the tests of a file. The model obeys the last user message:
 * `say <text>`, `call <tool> <json>` (several with ` && `), `hold <tag>` (until released), `sleep <ms>`, `fail`.
 * Asked to mend its JSON, it gives `{}`.
 * It answers tool results with their text, and anything else with all the user messages that it was sent.
 */
export function stage(files) {
  const holds = new Map();
  const holdOf = (tag) => {
    if (!holds.has(tag)) holds.set(tag, { arrival: deferred(), release: deferred() });
    return holds.get(tag);
  };
  const servers = [];
  const set = {
    /** Resolves when the model has the request. Gives the way to let it answer, and a promise of its hang-up. */
    async held(tag) {
      const { arrival, release } = holdOf(tag);
      return { ...(await arrival.promise), release: release.resolve };
    },
    options: () => ({ cwd: set.folder, env: set.model.env }),
    flags: (...more) => ["--agent-cards", "agents", "--model", set.model.model, ...more],
    /** A server that lasts until the file's tests are done. */
    async serve(...more) {
      const server = await serveHttp(set.flags(...more), { ...set.options(), keep: true });
      servers.push(server);
      return server;
    },
  };

  async function obey({ messages, signal }) {
    const text = ({ content }) => (typeof content === "string" ? content : content.map((part) => part.text).join(""));
    const sinceModel = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
    const results = sinceModel.filter(({ role }) => role === "tool");
    if (messages.at(-1).role === "tool") return results.map(text).join(" & ");
    const [, verb, rest] = text(messages.at(-1)).match(/^(\w*) ?(.*)$/s);
    if (verb === "say") return rest;
    if (verb === "That" && rest.startsWith("answer cannot be used")) return "{}";
    if (verb === "fail") return { status: 401 };
    if (verb === "sleep") return new Promise((resolve) => setTimeout(resolve, Number(rest), "slept"));
    if (verb === "call") {
      const calls = rest.split(" && ").map((call) => call.match(/^(\S+) ?(.*)$/s));
      return { toolCalls: calls.map(([, name, json]) => ({ name, arguments: json || "{}" })) };
    }
    if (verb === "hold") {
      const { arrival, release } = holdOf(rest);
      arrival.resolve({ hungUp: new Promise((resolve) => signal.addEventListener("abort", resolve)), signal });
      return (await release.promise) ?? `released ${rest}`;
    }
    return messages
      .filter(({ role }) => role === "user")
      .map(text)
      .join(" | ");
  }

  beforeAll(async () => {
    set.folder = newFolder();
    writeFiles(set.folder, files);
    set.model = await scriptedModel(obey);
  });
  afterAll(async () => {
    await Promise.all(servers.map((server) => server.stop()));
    await set.model.close();
    removeFolder(set.folder);
  });
  return set;
}

export function deferred() {
  const parts = {};
  parts.promise = new Promise((resolve) => {
    parts.resolve = resolve;
  });
  return parts;
}
