import { execFileSync } from "node:child_process";
import { cpus, totalmem } from "node:os";
import { parseArgs } from "node:util";
import { CONTENDERS } from "./rig/contenders.js";
import { installPeer, PEER_VERSIONS } from "./rig/peers.js";
import { ROOT, Stage } from "./rig/stage.js";
import { formatTables } from "./rig/tables.js";
import { burst } from "./rows/burst.js";
import { calls, openai } from "./rows/calls.js";
import { capacity } from "./rows/capacity.js";
import { everyday } from "./rows/everyday.js";
import { postgres } from "./rows/postgres.js";
import { pages, record } from "./rows/record.js";
import { scale } from "./rows/scale.js";
import { sessions } from "./rows/sessions.js";
import { start } from "./rows/start.js";
import { turns } from "./rows/turns.js";
import { upstream } from "./rows/upstream.js";

const ROWS = {
  start,
  everyday,
  calls,
  openai,
  upstream,
  burst,
  sessions,
  turns,
  record,
  pages,
  scale,
  capacity,
  postgres,
};
const ROW_MINUTES = 10;
const USAGE = `npm run bench -- [row...] [--quick] [--only contender,...] [--postgres url]
rows: ${Object.keys(ROWS).join(", ")}
contenders: ${Object.keys(CONTENDERS).join(", ")}`;

function refuse(reason) {
  console.error(`${reason}\n\n${USAGE}`);
  process.exit(2);
}

function readOptions() {
  const options = { quick: { type: "boolean" }, only: { type: "string" }, postgres: { type: "string" } };
  try {
    return parseArgs({ options, allowPositionals: true });
  } catch (error) {
    return refuse(error.message);
  }
}

const { values, positionals } = readOptions();
const rows =
  positionals.length > 0 ? positionals : Object.keys(ROWS).filter((row) => row !== "postgres" || values.postgres);
const names = [...new Set(["agent-serve", ...(values.only?.split(",") ?? Object.keys(CONTENDERS))])];
const unknown = [...rows.filter((row) => !(row in ROWS)), ...names.filter((name) => !(name in CONTENDERS))];
if (unknown.length > 0) refuse(`Unknown: ${unknown.join(", ")}`);
if (rows.includes("postgres") && !values.postgres) refuse("The postgres row needs the URL of an empty database.");
if (process.platform !== "linux") refuse("CPU time and memory are read from /proc, so this needs Linux.");
if (names.includes("mastra") && Number.parseInt(process.versions.node, 10) < 22)
  refuse("Mastra needs Node 22 or later.");

execFileSync(process.execPath, ["scripts/build.js", "--no-types"], { cwd: ROOT, stdio: "inherit" });
for (const name of names) installPeer(name);

const lines = [];
for (const row of rows) {
  const began = Date.now();
  const stage = new Stage(names, values);
  const interrupt = () => stage.close().then(() => process.exit(130));
  process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
  const overdue = new Promise((_, reject) => {
    setTimeout(() => reject(new Error(`No end after ${ROW_MINUTES} minutes.`)), ROW_MINUTES * 60_000).unref();
  });
  try {
    lines.push(...(await Promise.race([stage.open().then(() => ROWS[row](stage)), overdue])));
    console.error(`${row}: ${Math.round((Date.now() - began) / 1000)} s`);
  } catch (error) {
    console.error(`${row} failed:`, error);
    process.exitCode = 1;
  } finally {
    await stage.close();
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
  }
}

const machine = `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`;
console.log([machine, ...names.flatMap((name) => PEER_VERSIONS[name] ?? [])].join(", "));
console.log(`\n${formatTables(lines, names)}`);
// A row that ran out of time may still be waiting for something.
process.exit();
