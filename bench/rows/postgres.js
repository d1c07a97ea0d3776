import { once } from "node:events";
import { connect, createServer } from "node:net";
import pg from "pg";
import { storedRun } from "../rig/client.js";
import { repeat } from "../rig/samples.js";

const RUNS = 300;
const AT_ONCE = 8;

/** Passes connections on to the database, and counts what is sent to it. The driver writes each statement at once. */
async function countingProxy({ hostname, port }) {
  const sent = { statements: 0, bytes: 0 };
  const server = createServer({ noDelay: true }, (socket) => {
    const database = connect({ host: hostname, port: Number(port || 5432), noDelay: true });
    socket.on("data", (chunk) => {
      sent.bytes += chunk.length;
      // A simple query begins with Q, and any other ends with a Sync message.
      if (chunk.toString("latin1", 0, 1) === "Q" || chunk.toString("latin1", chunk.length - 5) === "S\0\0\0\x04") {
        sent.statements += 1;
      }
    });
    socket.on("error", () => database.destroy()).pipe(database);
    database.on("error", () => socket.destroy()).pipe(socket);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return { sent, host: `127.0.0.1:${server.address().port}` };
}

export async function postgres(stage) {
  const url = new URL(stage.options.postgres);
  const database = new pg.Pool({ connectionString: url.href, allowExitOnIdle: true });
  const logged = async () => (await database.query("SELECT pg_current_wal_insert_lsn() - '0/0' AS at")).rows[0].at;
  const { sent, host } = await countingProxy(url);
  url.host = host;
  const setup = { tools: "function", scope: "connection", flags: ["--store", url.href] };
  const { child, client, port } = await stage.overHttp("agent-serve", setup);

  const kinds = {
    "a turn answered in time": () => client.ask({ rounds: 3 }),
    "a stored run with 0 tool rounds": () => storedRun(port, 0),
    "a stored run with 3 tool rounds": () => storedRun(port, 3),
  };
  const count = stage.repeats(RUNS);
  const lines = [];
  for (const [kind, run] of Object.entries(kinds)) {
    await repeat(count, AT_ONCE, run);
    const before = { ...sent, logged: await logged(), ms: child.cpuMs() };
    await repeat(count, AT_ONCE, run);
    lines.push(
      {
        measure: `on PostgreSQL, ${kind}: statements`,
        figure: (sent.statements - before.statements) / count,
        most: 20,
      },
      { measure: "the same: sent, kB", figure: (sent.bytes - before.bytes) / count / 1000 },
      { measure: "the same: write-ahead log, kB", figure: ((await logged()) - before.logged) / count / 1000 },
      { measure: "the same: the replica's CPU, ms", figure: (child.cpuMs() - before.ms) / count },
    );
  }
  return lines;
}
