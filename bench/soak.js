// Mixed calls and faults against the built command, on loopback. Exits 1 on a wrong answer or a leak.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { IDLE_SECONDS, startServer } from "./soak/server.js";
import { setStage } from "./soak/stage.js";
import { Traffic } from "./soak/traffic.js";
import { growthIn } from "./soak/verdict.js";
import { openWire } from "./soak/wire.js";

const DEFAULTS = { calls: 200_000, samples: 10, minutes: 60 };
const CALLERS_A_SERVER = 16;
/** Long enough for idle instances to be released, and for kept-alive sockets to close. */
const REST_MS = IDLE_SECONDS * 1250 + 1500;

const options = Object.fromEntries(Object.keys(DEFAULTS).map((name) => [name, { type: "string" }]));
const { values } = parseArgs({ options });
const [calls, samples, minutes] = Object.keys(DEFAULTS).map((name) => Number(values[name] ?? DEFAULTS[name]));
if (!(calls >= samples && samples >= 5 && minutes > 0)) {
  console.error("Usage: npm run soak -- [--calls 200000] [--samples 10, at least 5] [--minutes 60]");
  process.exit(2);
}

const ending = new AbortController();
/** The first violation ends the soak, and so causes any later ones. */
const report = (violation) => ending.abort(violation);
setTimeout(report, minutes * 60_000, `The calls were not done in ${minutes} minutes.`).unref();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => report(`Stopped by ${signal}.`));

const stage = await setStage(report);
const traffic = new Traffic(stage, report);
const servers = [];

async function soak() {
  for (const scope of ["connection", "request"]) servers.push(await startServer(scope, stage, report));
  const taken = new Map(servers.map((server) => [server, []]));
  for (let round = 1; round <= samples; round++) {
    await Promise.all(servers.map((server) => load(server, Math.round((calls * round) / samples))));
    await sleep(REST_MS, undefined, { signal: ending.signal });
    for (const server of servers) {
      const sample = await server.measure();
      taken.get(server).push(sample);
      const figures = Object.entries(sample).map(([name, value]) => `${name} ${Number(value.toFixed(1))}`);
      console.log([`${traffic.calls} calls`.padStart(13), server.scope.padEnd(10), ...figures].join("  "));
    }
  }
  for (const [{ scope }, figures] of taken) for (const growth of growthIn(scope, figures)) report(growth);
  for (const server of servers) await checkBooks(server);
  if (traffic.counts.reloads && !servers.some((server) => server.reloads() > 0)) report("No reload took place.");
}

/** What was switched on must have been at work. */
async function checkBooks({ port, scope }) {
  const get = async (path) => (await fetch(`http://127.0.0.1:${port}/api/${path}`)).json();
  const [{ runs }, { entries }, { usage }] = await Promise.all(["runs", "audit", "usage"].map(get));
  if (runs.length === 0) report(`The ${scope} server recorded no run.`);
  if (entries.length === 0) report(`The ${scope} server's audit log is empty.`);
  if (!usage.some(({ cost_usd }) => cost_usd > 0)) report(`The ${scope} server counted no spend.`);
}

async function load(server, total) {
  const wire = openWire(server.port);
  const caller = () => traffic.visitUntil(total, server, wire, ending.signal);
  await Promise.all(Array.from({ length: CALLERS_A_SERVER }, caller));
  wire.close();
}

await Promise.race([soak().catch((error) => report(error.stack)), once(ending.signal, "abort")]);
await Promise.all(servers.map((server) => server.stop()));
await stage.close();
for (const [name, count] of Object.entries(traffic.counts).sort()) console.log(`${String(count).padStart(7)} ${name}`);
console.log(`${traffic.calls} calls in ${Math.round(process.uptime())} s. ${ending.signal.reason ?? "No violation."}`);
process.exit(ending.signal.aborted ? 1 : 0);
