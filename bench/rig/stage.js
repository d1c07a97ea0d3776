import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Child } from "./child.js";
import { Client, httpWire, stdioWire } from "./client.js";
import { CONTENDERS } from "./contenders.js";

export const ROOT = join(import.meta.dirname, "../..");

/** What one row runs on: a scripted model, a temporary folder, and every process that the row starts. */
export class Stage {
  #folder = mkdtempSync(join(tmpdir(), "agent-serve-bench-"));
  #children = [];
  #names;
  #model;
  #modelUrl;

  constructor(names, options) {
    this.#names = names;
    this.options = options;
  }

  async open() {
    this.#model = this.#spawn([process.execPath, join(ROOT, "bench/servers/model.js")], this.#folder);
    [this.#modelUrl] = await once(this.#model.lines, "line");
  }

  /** Those of the named contenders that take part; all of them if none is named. */
  contenders(...names) {
    return this.#names.filter((name) => names.length === 0 || names.includes(name));
  }

  /** A number of repeats, cut down for `--quick` and for a slow contender. */
  repeats(count, name) {
    return Math.ceil(count * (this.options.quick ? 0.1 : 1) * (CONTENDERS[name]?.share ?? 1));
  }

  /** Resolves once the model holds `count` requests that were asked with `hold`. It gives what lets them go. */
  async untilHeld(count) {
    this.#model.write(String(count));
    await once(this.#model.lines, "line");
    return () => this.#model.write("release");
  }

  overStdio(name, setup = {}) {
    const { child, cwd } = this.#launch(name, setup);
    return { child, cwd, client: new Client(CONTENDERS[name], stdioWire(child)) };
  }

  async overHttp(name, setup = {}) {
    const port = await freePort();
    const { child, cwd } = this.#launch(name, { ...setup, port });
    await child.listensOn(port);
    return { child, cwd, port, client: new Client(CONTENDERS[name], httpWire(port)) };
  }

  /** Runs a command in a contender's folder, with the scripted model. Gives its time in ms and what it printed. */
  async toEnd(command, cwd, env) {
    const child = this.#spawn(command, cwd, { ...env, GENERIC_BASE_URL: this.#modelUrl });
    const lines = [];
    child.lines.on("line", (line) => lines.push(line));
    const [ending] = await Promise.all([child.ended, once(child.lines, "close")]);
    return { ms: performance.now() - child.spawnedAt, printed: `${lines.join("\n")}\n${ending.message}` };
  }

  async close() {
    await Promise.all(this.#children.map((child) => child.stop()));
    rmSync(this.#folder, { recursive: true, force: true });
  }

  #launch(name, setup) {
    const { files, command, env } = CONTENDERS[name];
    const cwd = mkdtempSync(join(this.#folder, `${name}-`));
    for (const [path, text] of Object.entries({ ...files?.(setup), ...setup.files })) {
      mkdirSync(dirname(join(cwd, path)), { recursive: true });
      writeFileSync(join(cwd, path), text);
    }
    const urls = { GENERIC_BASE_URL: this.#modelUrl, OPENAI_BASE_URL: this.#modelUrl };
    return {
      cwd,
      child: this.#spawn(command(setup), cwd, { ...env, ...urls, ...(setup.openai && { OPENAI_API_KEY: "none" }) }),
    };
  }

  #spawn(command, cwd, env) {
    const child = new Child(command, cwd, { PATH: process.env.PATH, HOME: cwd, TMPDIR: this.#folder, ...env });
    this.#children.push(child);
    return child;
  }
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}
