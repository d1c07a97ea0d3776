// Records the tests of the example cards again with a real small model: those that no longer replay, or with --all
// every one. Name folders to record only theirs. It needs llama-server, and uv for the first download of the model.
import { spawn, spawnSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { EXAMPLE_FOLDERS, EXAMPLE_MODEL, exampleFlags } from "../test/support/examples.js";
import { freePort } from "../test/support/loopback.js";
import { smallModel } from "../test/support/small-model.js";

const ROOT = join(import.meta.dirname, "..");
const { values, positionals } = parseArgs({ options: { all: { type: "boolean" } }, allowPositionals: true });
const port = await freePort();

function evaluate(folder, args, stdout) {
  const env = { ...process.env, GENERIC_BASE_URL: `http://127.0.0.1:${port}/v1` };
  const command = ["bin/agent-serve.js", "eval", ...exampleFlags(folder), ...args];
  return spawnSync(process.execPath, command, {
    cwd: ROOT,
    env,
    encoding: "utf8",
    stdio: ["ignore", stdout, "inherit"],
  });
}

function staleFiles(folder) {
  const { tests } = JSON.parse(evaluate(folder, ["--mode", "replay", "--json"], "pipe").stdout);
  return [...new Set(tests.filter(({ status }) => values.all || status !== "passed").map(({ file }) => file))];
}

spawnSync(process.execPath, ["scripts/build.js", "--no-types"], { cwd: ROOT, stdio: "inherit" });
const folders = positionals.length > 0 ? positionals : EXAMPLE_FOLDERS;
const stale = folders.map((folder) => [folder, staleFiles(folder)]).filter(([, files]) => files.length > 0);
if (stale.length === 0) console.log("Every recording replays.");
else {
  const template = ["--jinja", "--chat-template-file", join(ROOT, "test/support/tools-template.jinja")];
  const flags = ["--model", smallModel("1.7B"), ...template, "--ctx-size", "4096", "--parallel", "1", "--port", port];
  // On a busy machine, threads that wait for each other are many times slower than one.
  const server = spawn("llama-server", [...flags, "--threads", "1"], { stdio: "ignore" });
  process.once("exit", () => server.kill());
  const isReady = () =>
    fetch(`http://127.0.0.1:${port}/health`).then(
      ({ ok }) => ok,
      () => false,
    );
  while (!(await isReady())) {
    if (server.exitCode !== null) throw new Error(`llama-server ended with ${server.exitCode}.`);
    await sleep(500);
  }
  const recording = ["--mode", "record", "--model", EXAMPLE_MODEL, "--concurrency", "1"];
  for (const [folder, files] of stale) {
    if (evaluate(folder, [...files, ...recording], "inherit").status !== 0) process.exitCode = 1;
  }
  process.exit();
}
