import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { onTestFinished, vi } from "vitest";
import { silentLog } from "../../src/base/log.ts";
import { Fold } from "../../src/run/view.ts";
import { storeSource } from "../../src/store/store-source.ts";

export const never = new AbortController().signal;
setMaxListeners(0, never);

export const eventually = (check) => vi.waitFor(check, { timeout: 45_000, interval: 20 });

/** An open store, which is closed when the test ends. */
export function openStore(url, log = silentLog) {
  const source = storeSource({ url, log });
  onTestFinished(() => source.close());
  return source.open();
}

export function instance(fields = {}) {
  return { id: "one", kind: "conversation", principal: "ada", data: {}, updatedAt: 1000, ...fields };
}

export function change(text) {
  return { turns: [{ agent: "helper", messages: [{ role: "user", content: [{ type: "text", text }] }] }], files: {} };
}

export function append(store, text, fields = {}) {
  return store.commit({ id: randomUUID(), instance: instance(), change: change(text), ...fields });
}

export async function texts(store, id = "one", skip = 0) {
  return (await store.readChanges(id, skip)).map(({ turns }) => turns[0].messages[0].content[0].text);
}

/** A run's record as the store is given it. `state` ends it, and `more` are entries after the first. */
export function run({
  state,
  updatedAt,
  more = [],
  from = 0,
  keepMs = 0,
  input = "hello",
  answer = "",
  ...fields
} = {}) {
  const { createdAt: at = 1000, ...rest } = fields;
  const message = { role: "user", content: [{ type: "text", text: input }] };
  const started = { type: "started", at, id: "run", agent: "helper", principal: "ada", front: "mcp", message, ...rest };
  const usage = { inputTokens: 0, outputTokens: 0, modelCalls: 0, toolCalls: 0 };
  const result = { state, content: [{ type: "text", text: answer }], usage };
  const record = [started, ...more, ...(state ? [{ type: "finished", at: updatedAt ?? at, result }] : [])];
  return { record, from, keepMs, summary: new Fold(record).summary() };
}

export const note = (path, text = "") => ({ type: "wrote", at: 1000, path, text });

/** Watches the store's runs, and gives what it has been told so far. */
export function watch(store, accepts = () => true) {
  const seen = { adopted: [], signals: [], lost: [] };
  store.watchRuns({
    accepts,
    adopted: (run) => seen.adopted.push(run),
    signalled: (runId, signal) => seen.signals.push({ runId, ...signal }),
    lost: (runId) => seen.lost.push(runId),
  });
  return seen;
}
