// Records the tests of the example cards again with a real small model: those that no longer replay, or with --all
// every one. Name folders to record only theirs. It needs ollama, and uv for the first download of the model.

import { execFileSync, spawn, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { EXAMPLE_FOLDERS, EXAMPLE_MODEL, exampleFlags } from "../test/support/examples.js";
import { freePort } from "../test/support/loopback.js";
import { smallModel } from "../test/support/small-model.js";

const ROOT = join(import.meta.dirname, "..");
const { values, positionals } = parseArgs({ options: { all: { type: "boolean" } }, allowPositionals: true });
const home = mkdtempSync(join(tmpdir(), "agent-serve-ollama-"));
const host = `127.0.0.1:${await freePort()}`;
process.once("exit", () => rmSync(home, { recursive: true, force: true }));

function evaluate(folder, args, stdout) {
  const env = { ...process.env, GENERIC_BASE_URL: undefined, OLLAMA_HOST: host };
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
  const env = { ...process.env, HOME: home, OLLAMA_HOST: host, OLLAMA_NO_CLOUD: "1" };
  const server = spawn("ollama", ["serve"], { env, stdio: "ignore" });
  process.once("exit", () => server.kill());
  const isReady = () =>
    fetch(`http://${host}/api/version`).then(
      ({ ok }) => ok,
      () => false,
    );
  while (!(await isReady())) {
    if (server.exitCode !== null) throw new Error(`ollama ended with ${server.exitCode}.`);
    await sleep(500);
  }
  const template = readFileSync(join(import.meta.dirname, "smollm2.template"), "utf8");
  // On a busy machine, threads that wait for each other are many times slower than one.
  const modelfile = `FROM ${smallModel("1.7B")}\nPARAMETER num_thread 1\nTEMPLATE """${template}"""\n`;
  writeFileSync(join(home, "Modelfile"), modelfile);
  execFileSync("ollama", ["create", EXAMPLE_MODEL.replace(/^generic\.|\?.*/g, "")], {
    cwd: home,
    env,
    stdio: "ignore",
  });
  const recording = ["--mode", "record", "--model", EXAMPLE_MODEL, "--concurrency", "1"];
  for (const [folder, files] of stale) {
    if (evaluate(folder, [...files, ...recording], "inherit").status !== 0) process.exitCode = 1;
  }
  process.exit();
}
