import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { LAUNCHER } from "../../test/support/serve.js";

export const IDLE_SECONDS = 4;

const NODE_FLAGS = ["--expose-gc", "--import", new URL("./probe.js", import.meta.url).href];
const ALARMING = /unexpectedly|uncaught|unhandled|Warning:|could not be (stored|updated)/i;

/**
 * The real command, with its default store and logs, recording, the audit log and a spend limit.
 * `report` hears of a crash or an alarming log line.
 */
export async function startServer(scope, { folder, env }, report) {
  const flags = ["--agent-cards", "agents", "--port", "0", "--reload", "--home", `home-${scope}`];
  flags.push("--instance-scope", scope, "--idle-timeout", `${IDLE_SECONDS}`, "--model", "generic.scripted");
  flags.push("--record", "content", "--admins", "anonymous", "--spend-limit", "1000000/day");
  const stdio = ["ignore", "ignore", "pipe", "ipc"];
  const child = spawn(process.execPath, [...NODE_FLAGS, LAUNCHER, ...flags], { cwd: folder, env, stdio });
  const lastLines = [];
  let stopping = false;
  let reloads = 0;
  const exited = once(child, "close");
  const port = await new Promise((resolve, reject) => {
    createInterface({ input: child.stderr }).on("line", (line) => {
      if (lastLines.push(line) > 20) lastLines.shift();
      if (ALARMING.test(line)) report(`The ${scope} server logged: ${line}`);
      if (line.includes("Reloaded with")) reloads++;
      const listening = line.match(/Listening on http:\/\/\S+?:(\d+)/);
      if (listening) resolve(Number(listening[1]));
    });
    exited.then(([code, signal]) => {
      const news = `The ${scope} server ended with ${code ?? signal}:\n${lastLines.join("\n")}`;
      if (!stopping) report(news);
      reject(new Error(news));
    });
  });

  return {
    scope,
    port,
    reloads: () => reloads,
    reload: () => child.kill("SIGHUP"),
    async measure() {
      child.send("measure");
      const [figures] = await once(child, "message");
      return { ...figures, children: descendantsOf(child.pid).length };
    },
    async stop() {
      stopping = true;
      child.kill("SIGINT");
      const force = setTimeout(() => child.kill("SIGKILL"), 30_000);
      const [code, signal] = await exited;
      clearTimeout(force);
      if (signal === "SIGKILL") report(`The ${scope} server did not stop on SIGINT (${code ?? signal}).`);
    },
  };
}

/** Those that have ended and not been reaped count too. */
function descendantsOf(root) {
  const lines = execFileSync("ps", ["-A", "-o", "pid=,ppid="], { encoding: "utf8" }).trim().split("\n");
  const processes = lines.map((line) => line.trim().split(/\s+/).map(Number));
  const family = [root];
  for (const parent of family) family.push(...processes.filter(([, ppid]) => ppid === parent).map(([pid]) => pid));
  return family.slice(1);
}
