import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { append, eventually, openStore, texts } from "../store/records.js";
import { call } from "../support/http-calls.js";
import { freePort } from "../support/loopback.js";
import { PASSWORD, sql, startPostgres, unprivileged } from "../support/postgres.js";
import { agentServe, serveHttp } from "../support/serve.js";
import { workspace } from "../support/workspace.js";

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres?.close());

/** Gives the URL of a new database, behind a PgBouncer with these settings. */
async function pooled(...settings) {
  const port = await freePort();
  const folder = workspace({
    users: `"agents" "${PASSWORD}"`,
    "pool.ini": [
      ...["[databases]", `* = host=127.0.0.1 port=${postgres.port}`, "[pgbouncer]", "unix_socket_dir ="],
      ...["listen_addr = 127.0.0.1", `listen_port = ${port}`, "auth_type = scram-sha-256", "auth_file = users"],
      ...settings,
    ].join("\n"),
  });
  chmodSync(folder, 0o755);
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const pooler = spawn("pgbouncer", ["pool.ini"], { ...(await unprivileged()), cwd: folder, env, stdio: "ignore" });
  onTestFinished(() => pooler.kill("SIGKILL") && once(pooler, "exit"));
  const url = (await postgres.createDatabase()).replace(`:${postgres.port}/`, `:${port}/`);
  await eventually(() => sql(url, "SELECT 1"));
  return url;
}

test.each(["default_pool_size = 20", "default_pool_size = 1", "server_round_robin = 1"])(
  "a pooler in transaction mode is refused by name at the start, and left as it was (%s)",
  async (setting) => {
    const url = await pooled("pool_mode = transaction", setting);
    await Promise.all([1, 2, 3, 4].map(() => sql(url, "SELECT pg_sleep(0.1)")));
    const { code, stderr } = await agentServe(["--model", "passthrough", "--port", "0", "--store", url]);
    expect([code, stderr]).toEqual([1, expect.stringContaining("pooler in transaction mode")]);
    expect(
      await sql(url, "SELECT to_regnamespace('agent_serve') AS schema, current_setting('search_path') AS path"),
    ).toEqual([{ schema: null, path: '"$user", public' }]);
  },
);

test("a pooler in session mode works", async () => {
  const store = await openStore(await pooled("pool_mode = session"));
  await Promise.all(["a", "a", "a"].map((text) => append(store, text)));
  expect(await texts(store)).toEqual(["a", "a", "a"]);
});

test("answers that are paid for wait while the database takes no more connections", async () => {
  const admin = await postgres.createDatabase();
  await sql(
    admin,
    `CREATE ROLE limited LOGIN PASSWORD '${PASSWORD}'; GRANT ALL ON DATABASE ${admin.split("/").pop()} TO limited`,
  );
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  const model = await scriptedModel(() => released.then(() => "paid for"));
  onTestFinished(() => model.close());
  const store = ["--store", admin.replace("agents:", "limited:"), "--instance-scope", "connection"];
  const { url } = await serveHttp(["--model", model.model, ...store], { env: model.env });
  const replies = [];
  for (let count = 1; count <= 20; count++) {
    replies.push(call(`${url}/ask`, { body: { prompt: "hi" } }));
    await eventually(() => expect(model.requests).toHaveLength(count));
  }
  await sql(admin, "ALTER ROLE limited CONNECTION LIMIT 1");
  release();
  expect((await Promise.all(replies)).map(({ json }) => json.answer ?? json.detail)).toEqual(
    Array(20).fill("paid for"),
  );
});
