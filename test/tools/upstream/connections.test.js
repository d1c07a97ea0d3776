import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { httpUpstream, stdioUpstream } from "../../support/mock-upstream.js";
import { expectToEnd, isRunning } from "../../support/processes.js";
import { workspace } from "../../support/workspace.js";
import { KINDS, rig, serverOf } from "./rig.js";

const PATIENT = { timeout: 20_000 };

test("an instance keeps one session over parallel calls and later turns", async () => {
  const mock = await httpUpstream();
  const up = rig(mock.config);
  expect(up.upstreams.states()).toEqual([{ name: "up", connections: 0, state: "unused" }]);
  const counts = await Promise.all([1, 2, 3].map(() => up.text("increment")));
  expect([...counts.sort(), await up.text("increment")]).toEqual(["1", "2", "3", "4"]);
  expect(mock.events("initialize")).toHaveLength(1);
  expect(up.upstreams.states()).toEqual([{ name: "up", connections: 1, state: "up" }]);
});

test("instances share the tool list but no session, and one spare waits for the next", async () => {
  const mock = await httpUpstream();
  const up = rig(mock.config);
  const instances = [up.instance(), up.instance(), up.instance()];
  for (const each of instances) expect(await each.text("increment")).toBe("1");
  expect((await up.list()).tools).toBe((await instances[0].list()).tools);
  await expect.poll(mock.sessions).toBe(4);
  await Promise.all(instances.map((each) => each.release()));
  expect(mock.sessions()).toBe(1);
  expect(mock.events("tools/list")).toHaveLength(1);
  await up.upstreams.close();
  expect(mock.sessions()).toBe(0);
  await expect(up.call("echo")).rejects.toThrow("stopping");
});

test("a tool that appears in one instance's session is not shown to another", async () => {
  const up = rig((await httpUpstream({ tools: ["grow"] })).config);
  await up.call("grow", { name: "private" });
  await expect.poll(up.names).toEqual(["up__grow", "up__private"]);
  expect(await up.instance().names()).toEqual(["up__grow"]);
});

test("a shared server has one session, which outlives an instance", async () => {
  const mock = await httpUpstream();
  const up = rig({ ...mock.config, shared: true });
  expect(await up.text("increment")).toBe("1");
  await up.release();
  expect(await up.instance().text("increment")).toBe("2");
  expect(mock.events("initialize")).toHaveLength(1);
});

test("after a reload an unchanged server keeps its session, and a changed one gets a new one", async () => {
  const { config } = await httpUpstream({ tools: ["increment"] });
  const up = rig(config);
  const count = async (settings) => {
    const { tools } = await up.upstreams.list({ server: serverOf(settings) }, up.context());
    return (await tools[0].call({}, up.context())).content[0].text;
  };
  expect([await count(config), await count(config), await count({ ...config, headers: { a: "b" } })]).toEqual([
    "1",
    "2",
    "1",
  ]);
});

test("a server that is down is named, and works once it is up", async () => {
  const { config, origin, close } = await httpUpstream();
  await close();
  const up = rig({ url: `${config.url}?key=top-secret` });
  await expect(up.list()).rejects.toMatchObject({
    code: "upstream_failed",
    message: expect.stringContaining(`upstream "up": Could not connect to ${config.url}: connect ECONNREFUSED`),
  });
  expect(up.upstreams.states()[0].state).toBe("down");
  await httpUpstream({ port: Number(new URL(origin).port) });
  expect(await up.text("echo", { text: "hi" })).toBe("hi");
});

test.each(["stdio, 2025", "HTTP, 2025"])("over %s, a handshake with no answer ends in bounded time", async (kind) => {
  const mock = await KINDS[kind]({ ignore: ["server/discover", "initialize"] });
  const up = rig({ ...mock.config, connectTimeoutSeconds: 0.3 });
  await expect(up.list()).rejects.toThrow(/upstream "up": .* did not answer within 0.3 s.*connect_timeout_seconds/);
  await expectToEnd(...(mock.pids?.() ?? []));
});

test("a caller can stop waiting for a handshake, and closing ends the process", async () => {
  const mock = stdioUpstream({ ignore: ["server/discover", "initialize"] });
  const up = rig(mock.config);
  const abort = new AbortController();
  const listing = up.list({ signal: abort.signal });
  await expect.poll(mock.pids, PATIENT).toHaveLength(1);
  abort.abort(new Error("Stop."));
  await expect(listing).rejects.toThrow("Stop.");
  await up.upstreams.close();
  expect(mock.pids().filter(isRunning)).toEqual([]);
});

test("a session that the server forgot is made anew, and each call is sent once more", async () => {
  const mock = await httpUpstream();
  const up = rig(mock.config);
  await up.call("increment");
  mock.restart();
  expect((await Promise.all([up.text("increment"), up.text("increment")])).sort()).toEqual(["1", "2"]);
  expect(mock.events("initialize")).toHaveLength(2);
  expect(mock.events("tools/call")).toHaveLength(5);
});

test("without reconnect_on_disconnect, the call that meets a lost session fails", async () => {
  const mock = await httpUpstream();
  const up = rig({ ...mock.config, reconnectOnDisconnect: false });
  await up.call("echo");
  mock.restart();
  await expect(up.call("echo")).rejects.toThrow("HTTP 404");
  expect(await up.text("increment")).toBe("1");
});

test("a call during which the server exits is not repeated, and the next use starts it again", async () => {
  const mock = stdioUpstream();
  const up = rig(mock.config);
  await expect(up.call("exit")).rejects.toThrow(
    /"exit" failed: The server exited with code 3. It is not known whether/,
  );
  expect(mock.events("tools/call")).toHaveLength(1);
  expect(await up.json("pid")).toBe(mock.pids()[1]);
});

test.each(["HTTP, 2025", "HTTP, 2026", "SSE"])("over %s, a call whose stream breaks fails at once", async (kind) => {
  const mock = await KINDS[kind]();
  const up = rig(mock.config);
  const call = up.call("slow", { steps: 500, ms: 20 }, { progress: mock.dropSockets });
  await expect(call).rejects.toThrow(/"slow" failed: .*It is not known whether/);
  expect(mock.events("tools/call")).toHaveLength(1);
  await expect.poll(() => up.text("echo", { text: "hi" })).toBe("hi");
});

test("a server that stops answering pings is given up, and connected again on the next use", async () => {
  const mock = await httpUpstream({ ignore: ["ping"] });
  const up = rig({ ...mock.config, pingIntervalSeconds: 0.05, maxMissedPings: 2 });
  await up.call("increment");
  await expect.poll(() => up.logged.warn.join(), PATIENT).toContain("2 pings in a row were not answered");
  expect(await up.text("increment")).toBe("1");
});

test.skipIf(process.platform === "win32")("a script's stubborn child ends with its instance alone", async () => {
  const mock = stdioUpstream({ stubborn: true });
  const script = join(workspace({ "start.sh": '#!/bin/sh\n"$@"\necho ended\n' }), "start.sh");
  chmodSync(script, 0o755);
  const up = rig({ command: script, args: [mock.config.command, ...mock.config.args] });
  const [pid, otherPid] = [await up.json("pid"), await up.instance().json("pid")];
  const { parent } = mock.events("start")[0];
  expect(parent).not.toBe(process.pid);
  await up.release();
  await expectToEnd(pid, parent);
  expect(isRunning(otherPid)).toBe(true);
  await up.upstreams.close();
  await expectToEnd(...mock.pids());
});

test("only the latest idle connections of one-off conversations are kept, and the model is told of a new one", async () => {
  const mock = await httpUpstream();
  const up = rig(mock.config);
  const working = up.instance({ isOneOff: true, busy: 1 });
  const oneOffs = Array.from({ length: 20 }, () => up.instance({ isOneOff: true }));
  for (const instance of [up, working, ...oneOffs]) expect(await instance.text("increment")).toBe("1");
  // With the session's, the busy one's and the spare.
  await expect.poll(mock.sessions, { timeout: 30_000 }).toBe(16 + 3);
  for (const instance of [up, working, oneOffs[4]]) expect(await instance.text("increment")).toBe("2");
  expect(await oneOffs[3].text("increment")).toMatch(/^1\s+\[.*closed while idle/);
  expect(await oneOffs[3].text("increment")).toBe("2");
});
