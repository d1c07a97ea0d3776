import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { vi } from "vitest";
import { freePort } from "./loopback.js";

const run = promisify(execFile);
const DEBIAN_VERSIONS = "/usr/lib/postgresql";
const SIGNALS = { fast: "SIGINT", immediate: "SIGQUIT" };

export const PASSWORD = "pg-secret-7f3a";

/** A PostgreSQL server of the test's own, on loopback. The caller must `close` it. */
export async function startPostgres() {
  const bin = findBinaries();
  const folder = mkdtempSync(join(tmpdir(), "agent-serve-pg-"));
  const options = { ...(await unprivileged()), cwd: folder };
  if (options.uid) chownSync(folder, options.uid, options.gid);
  writeFileSync(join(folder, "password"), PASSWORD);
  const flags = ["-D", "data", "-U", "agents", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--locale=C"];
  await run(join(bin, "initdb"), [...flags, "--no-sync"], options);
  const port = await freePort();
  const urlOf = (database) => `postgres://agents:${PASSWORD}@127.0.0.1:${port}/${database}`;
  let server;
  let databases = 0;

  const isRunning = () => server?.exitCode === null && server.signalCode === null;

  async function start() {
    if (isRunning()) return;
    const settings = ["listen_addresses=127.0.0.1", `port=${port}`, "unix_socket_directories="];
    const args = ["-D", "data", ...settings.flatMap((setting) => ["-c", setting])];
    server = spawn(join(bin, "postgres"), args, { ...options, stdio: "ignore" });
    await vi.waitFor(() => sql(urlOf("postgres"), "SELECT 1"), { timeout: 60_000, interval: 100 });
  }

  /** `immediate` is a crash: the next start recovers from the log. */
  async function stop(mode = "fast") {
    if (!isRunning()) return;
    server.kill(SIGNALS[mode]);
    await once(server, "exit");
  }

  await start();
  return {
    port,
    start,
    stop,
    /** Gives the URL of a new, empty database. */
    async createDatabase(clauses = "") {
      const name = `test_${++databases}`;
      await sql(urlOf("postgres"), `CREATE DATABASE ${name} ${clauses}`);
      return urlOf(name);
    },
    async close() {
      await stop("immediate");
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

export async function sql(url, text, values) {
  const client = new pg.Client(url);
  client.on("error", () => {});
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/** Debian keeps the server's programs off PATH. */
function findBinaries() {
  const debian = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS) : [];
  const folders = [...process.env.PATH.split(delimiter), ...debian.map((name) => join(DEBIAN_VERSIONS, name, "bin"))];
  const found = folders.find((folder) => existsSync(join(folder, "initdb")));
  if (!found) throw new Error("These tests need PostgreSQL: install it, or put initdb on PATH.");
  return found;
}

/** PostgreSQL refuses to run as root. */
export async function unprivileged() {
  if (process.getuid() !== 0) return {};
  const id = async (flag) => Number((await run("id", [flag, "postgres"])).stdout);
  return { uid: await id("-u"), gid: await id("-g") };
}
