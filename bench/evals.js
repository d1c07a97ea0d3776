// Replays three-round tests, against promptfoo running the same cases through our REST API. See docs/performance.md.
import { match } from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { stringify } from "yaml";
import { question } from "./rig/client.js";
import { installPeer, PEER_VERSIONS, PEERS } from "./rig/peers.js";
import { median } from "./rig/samples.js";
import { ROOT, Stage } from "./rig/stage.js";
import { formatTables } from "./rig/tables.js";

const { values } = parseArgs({ options: { quick: { type: "boolean" }, turns: { type: "string", default: "3" } } });
const [TESTS, TURNS] = values.quick ? [100, 1] : [1000, Number(values.turns)];
if (Number.parseInt(process.versions.node, 10) < 22) throw new Error("promptfoo needs Node 22.22 or later.");
execFileSync(process.execPath, ["scripts/build.js", "--no-types"], { cwd: ROOT, stdio: "inherit" });
installPeer("promptfoo");

// promptfoo reports to its makers even with its telemetry off, so its way out is a proxy that passes nothing on.
const deadEnd = createServer().on("connect", (_request, socket) => socket.end("HTTP/1.1 403 Forbidden\r\n\r\n"));
await once(deadEnd.listen(0, "127.0.0.1"), "listening");
const QUIET = {
  ...Object.fromEntries(
    ["TELEMETRY", "UPDATE", "SHARING", "DEBUG_LOG"].map((part) => [`PROMPTFOO_DISABLE_${part}`, "1"]),
  ),
  HTTPS_PROXY: `http://127.0.0.1:${deadEnd.address().port}`,
  NO_PROXY: "127.0.0.1",
};

const stage = new Stage(["agent-serve"], values);
try {
  await stage.open();
  const { cwd, port } = await stage.overHttp("agent-serve", { tools: "function" });
  const tests = Array.from({ length: TESTS }, (_, at) => {
    const { message, expected } = question({ rounds: 3 });
    return { description: `case ${at}`, vars: { message }, assert: [{ type: "equals", value: expected }] };
  });
  const config = {
    url: `http://127.0.0.1:${port}/ask`,
    method: "POST",
    headers: { "content-type": "application/json" },
    transformResponse: "json.answer",
  };
  mkdirSync(join(cwd, "evals"));
  writeFileSync(join(cwd, "evals/helper.yaml"), stringify({ agent: "helper", tests }));
  // Its HTTP provider would send a prompt that is JSON as an object.
  const provider = { id: "http", config: { ...config, body: '{"prompt": {{ prompt | dump }}}' } };
  writeFileSync(
    join(cwd, "promptfooconfig.yaml"),
    stringify({ prompts: ["{{message}}"], providers: [provider], tests }),
  );

  const ours = [join(ROOT, "bin/agent-serve.js"), "eval", "--agent-cards", "agents", "--mode"];
  const theirs = [
    join(PEERS, "promptfoo/node_modules/promptfoo/dist/src/entrypoint.js"),
    "eval",
    "--no-cache",
    "--no-table",
  ];
  async function timed(args) {
    const { ms, printed } = await stage.toEnd([process.execPath, ...args], cwd, QUIET);
    match(printed.replaceAll(",", ""), new RegExp(`\\b${TESTS} passed[^]*ended with 0`));
    return ms / 1000;
  }

  const recording = await timed([...ours, "record"]);
  const commands = {
    replay: [...ours, "replay"],
    usual: theirs,
    tuned: [...theirs, "--no-write", "--max-concurrency", "16"],
  };
  const seconds = { replay: [], usual: [], tuned: [] };
  for (let turn = 0; turn < TURNS; turn++) {
    for (const [name, args] of Object.entries(commands)) seconds[name].push(await timed(args));
  }
  const against = (measure, name) => ({
    measure,
    figures: { "agent-serve": median(seconds.replay), promptfoo: median(seconds[name]) },
    targets: { promptfoo: 5 },
  });
  const lines = [
    against(`${TESTS.toLocaleString("en-US")} three-round tests, s`, "usual"),
    against("the same, with promptfoo storing nothing and running 16 at once, s", "tuned"),
    { measure: "recording them, s", figure: recording },
  ];
  console.log(
    `Node ${process.version}, ${PEER_VERSIONS.promptfoo[0]}\n\n${formatTables(lines, ["agent-serve", "promptfoo"])}`,
  );
} finally {
  await stage.close();
  deadEnd.close();
}
