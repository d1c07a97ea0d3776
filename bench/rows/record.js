import { equal, ok } from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "libsql";
import { storedRun } from "../rig/client.js";
import { byName, median, repeat } from "../rig/samples.js";

const AT_ONCE = 8;
const BATCHES = 12;
const LARGE_RESULTS = `import { randomBytes } from "node:crypto";
/** Adds two numbers. */
export const add = (a: number, b: number): string => a + b + " " + randomBytes(25_000).toString("hex");
`;

export async function record(stage) {
  return [await bytesWritten(stage), ...(await recordingCpu(stage))];
}

/** What the same run writes with the memory store, to its sockets and its log, is taken off. */
async function bytesWritten(stage) {
  const writtenWith = async (store) => {
    const setup = { tools: "function", files: { "add.ts": LARGE_RESULTS }, flags: ["--store", store] };
    const { child, port } = await stage.overHttp("agent-serve", setup);
    await storedRun(port, 1);
    const before = child.writtenMb();
    await storedRun(port, 60);
    const mb = child.writtenMb() - before;
    await child.stop();
    return mb;
  };
  const [inAll, elsewhere] = await Promise.all(["sqlite:store.db", "memory"].map(writtenWith));
  const figure = inAll - elsewhere;
  return { measure: "a stored run with 60 results of 50 kB: written to the store, MB", figure, most: 30 };
}

async function recordingCpu(stage) {
  const lines = [];
  for (const [rounds, calls] of [
    [0, 2000],
    [3, 1000],
  ]) {
    const levels = ["off", "content"];
    const servers = await byName(levels, (level) =>
      stage.overHttp("agent-serve", { tools: rounds ? "function" : undefined, flags: ["--record", level] }),
    );
    const load = (level, count) => repeat(stage.repeats(count), AT_ONCE, () => servers[level].client.ask({ rounds }));
    await byName(levels, (level) => load(level, calls));
    // From first to last, so that what is written behind the answers counts too.
    const before = await byName(levels, (level) => servers[level].child.cpuMs());
    await repeat(BATCHES, 1, () => byName(levels, (level) => load(level, calls / 4)));
    const { off, content } = await byName(levels, (level) => servers[level].child.cpuMs() - before[level]);
    await Promise.all(levels.map((level) => servers[level].child.stop()));
    const measure = `CPU that \`--record content\` adds to a call with ${rounds} tool rounds, %`;
    lines.push({ measure, figure: (content / off - 1) * 100, most: 25 });
  }
  return lines;
}

/** A thousand real runs, and then the same among older copies of their rows. Each query finds the same runs in both. */
export async function pages(stage) {
  const { client, cwd, port } = await stage.overHttp("agent-serve", { flags: ["--record", "content"] });
  const list = async (query) => (await fetch(`http://127.0.0.1:${port}/api/runs?${query}`)).json();
  await repeat(1000, AT_ONCE, () => client.ask());
  const { runs, next_cursor } = await list("limit=500");
  const rare = JSON.parse(runs[400].input).id;
  const queries = {
    "by agent and state": ["agent=helper&state=completed", 50],
    "by a state that no run has": ["state=waiting", 0],
    "by a common word": ["q=characters", 50],
    "by a rare word": [`q=${rare}`, 1],
    "after a cursor": [`cursor=${next_cursor}`, 50],
  };
  const timed = () =>
    byName(Object.keys(queries), async (name) => {
      const [query, count] = queries[name];
      const once = async () => {
        const began = performance.now();
        equal((await list(query)).runs.length, count, name);
        return performance.now() - began;
      };
      await repeat(stage.repeats(50), 1, once);
      return median(await repeat(stage.repeats(100), 1, once));
    });

  const database = new Database(join(cwd, ".agent-serve/store.db"), { timeout: 30_000 });
  const count = (table) => database.prepare(`SELECT count(*) AS n FROM ${table}`).get().n;
  // The server indexes texts in the background, in batches.
  const hasIndex = () => database.prepare("SELECT 1 FROM sqlite_master WHERE name = 'run_trigrams'").get();
  while (!hasIndex() || count("run_texts") - count("run_trigrams_docsize") >= 250) await sleep(500);
  const small = await timed();
  const copies = "WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < 99)";
  database.exec(`BEGIN IMMEDIATE;
    ${copies} INSERT INTO runs (id, principal, agent, state, created_at, updated_at, expires_at, summary)
      SELECT id || n, principal, agent, state, created_at - n * 600000, updated_at, expires_at, summary FROM runs, copy;
    ${copies} INSERT INTO run_texts (run_id, place, body)
      SELECT run_id || n, place, replace(body, '${rare}', lower(hex(randomblob(16)))) FROM run_texts, copy;
    -- The server would take minutes over this, as it leaves most of its time to calls.
    INSERT INTO run_trigrams (rowid, body)
      SELECT seq, body FROM run_texts WHERE seq > (SELECT max(id) FROM run_trigrams_docsize) ORDER BY seq;
    COMMIT`);
  ok(count("runs") === 100_000);
  database.close();
  const large = await timed();
  return Object.keys(queries).map((name) => ({
    measure: `a page of runs ${name}: time with 100,000 stored, over that with 1,000`,
    figure: large[name] / small[name],
    most: 3,
  }));
}
