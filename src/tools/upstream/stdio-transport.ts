import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, extname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { deserializeMessage, type JSONRPCMessage, serializeMessage } from "@modelcontextprotocol/client";
import { messageOf } from "../../base/errors.ts";
import { NODE } from "../../base/own-node.ts";
import type { StdioServer } from "../../project/config/config.ts";
import { childEnvironment } from "../process/child-environment.ts";
import type { Launch } from "../process/process-tree.ts";
import { type Exit, ProcessTree } from "../process/process-tree.ts";
import { bareDigits, markedDigits } from "./big-integers.ts";
import { lineSplitter, type UpstreamTransport } from "./connection.ts";
import { placeOf, redact, type UpstreamSetup, upstreamError } from "./setup.ts";

const WINDOWS = process.platform === "win32";

type Interpreter = (script: string, cwd: string) => readonly [string, ...string[]];

const node: Interpreter = () => [NODE];

/** Node strips types by itself only from 22.18, and never inside node_modules. */
const jiti: Interpreter = () => {
  const manifest = createRequire(import.meta.url).resolve("jiti/package.json");
  return [NODE, join(dirname(manifest), "lib", "jiti-cli.mjs")];
};

const python: Interpreter = (script, cwd) => {
  const source = new TextDecoder().decode(readFileSync(script));
  if (/^# \/\/\/ script\s*$/m.test(source)) return ["uv", "run", "--quiet", "--script"];
  const inVenv = WINDOWS ? ".venv/Scripts/python.exe" : ".venv/bin/python";
  const venv = [dirname(script), cwd].map((folder) => join(folder, inVenv)).find(existsSync);
  return [venv ?? (WINDOWS ? "python" : "python3")];
};

const INTERPRETERS: Readonly<Record<string, Interpreter>> = {
  ".js": node,
  ".mjs": node,
  ".cjs": node,
  ".ts": jiti,
  ".mts": jiti,
  ".cts": jiti,
  ".py": python,
};

/** What to run for a server whose `command` is a program or a script. */
export function launchOf(setup: UpstreamSetup<StdioServer>): Launch {
  const { server, project } = setup;
  const cwd = resolve(project.workspace, server.cwd ?? ".");
  const asWritten = { command: server.command, args: server.args, cwd, env: childEnvironment(project.env, server.env) };
  if (/^[a-z][a-z0-9+.-]+:\/\//i.test(server.command)) {
    throw upstreamError(setup, "Its command is a URL.", "Give it as `url`.");
  }
  const interpreter = INTERPRETERS[extname(server.command).toLowerCase()];
  if (!interpreter) return asWritten;
  const script = resolve(cwd, server.command);
  if (!existsSync(script)) {
    if (/[\\/]/.test(server.command)) throw upstreamError(setup, `The script ${script} does not exist.`);
    return asWritten;
  }
  const [command, ...flags] = interpreter(script, cwd);
  return { ...asWritten, command, args: [...flags, script, ...server.args] };
}

const STDERR_KEPT = 4000;
const STDERR_QUOTED = 800;
/** How long a server may take to leave by itself once its input has ended, and its last output to arrive. */
const GOODBYE_MS = 500;

/** The SDK's stdio transport ends only the direct child, and starts a second process to learn the era. */
export class StdioTransport implements UpstreamTransport {
  onmessage?: (message: JSONRPCMessage) => void;
  onerror?: (error: Error) => void;
  onclose?: () => void;
  ending: string | undefined;
  /** With `pid`, this is how the SDK knows a stdio transport. */
  readonly stderr = null;
  readonly #setup: UpstreamSetup<StdioServer>;
  readonly #linesIn = lineSplitter();
  #tree: ProcessTree | undefined;
  #stderr = "";
  #served = false;
  #closing: Promise<void> | undefined;

  constructor(setup: UpstreamSetup<StdioServer>) {
    this.#setup = setup;
  }

  get pid(): number | undefined {
    return this.#tree?.child.pid;
  }

  async start(): Promise<void> {
    if (this.#closing) throw new Error("The connection is closed.");
    const tree = new ProcessTree(launchOf(this.#setup));
    this.#tree = tree;
    const { child } = tree;
    if (child.pid === undefined) throw upstreamError(this.#setup, (await tree.exited).failure ?? "It did not start.");
    child.stdout.setEncoding("utf8").on("data", (piece: string) => this.#read(piece));
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-STDERR_KEPT);
      this.#debug(text.trimEnd());
    });
    const drained = once(child, "close").catch(() => {});
    void tree.exited.then(async (exit) => {
      // A grandchild may hold the pipes open for ever.
      await Promise.race([drained, sleep(GOODBYE_MS, undefined, { ref: false })]);
      if (!this.#closing) this.ending = this.#describe(exit);
      await this.close();
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (!this.#tree || this.#closing) throw new Error("The connection is closed.");
    if ("method" in message && message.method === "tools/call") this.#served = true;
    this.#tree.child.stdin.write(bareDigits(serializeMessage(message)));
  }

  close(): Promise<void> {
    this.#closing ??= Promise.resolve().then(async () => {
      this.onclose?.();
      const tree = this.#tree;
      if (tree?.child.pid === undefined) return;
      tree.child.stdin.end();
      await Promise.race([tree.exited, sleep(GOODBYE_MS, undefined, { ref: false })]);
      await tree.close();
      tree.child.stdout.destroy();
      tree.child.stderr.destroy();
    });
    return this.#closing;
  }

  #read(piece: string): void {
    try {
      for (const line of this.#linesIn(piece)) if (line.trim()) this.#take(line);
    } catch (error) {
      this.ending ??= messageOf(error);
      this.#tree?.child.stdout.pause();
      void this.close();
    }
  }

  #take(line: string): void {
    try {
      this.onmessage?.(deserializeMessage(markedDigits(line)));
    } catch {
      this.#debug("A line on its stdout is not an MCP message, and was skipped.");
    }
  }

  /** Once it has served a call, what it printed may be about another caller, and is for the operator alone. */
  #describe({ code, signal, failure }: Exit): string {
    const how = failure ?? `The server ${signal ? `was ended by ${signal}` : `exited with code ${code}`}.`;
    // A stack's frames would crowd out the error above them.
    const lastWords = redact(this.#setup, this.#stderr)
      .replace(/^[ \t]+at .*\n?/gm, "")
      .trim()
      .slice(-STDERR_QUOTED);
    if (!lastWords) return how;
    if (!this.#served) return `${how} It printed:\n${lastWords}`;
    this.#setup.log.warn(`${placeOf(this.#setup.server)} printed:\n${lastWords}`);
    return how;
  }

  #debug(text: string): void {
    this.#setup.log.debug(`${placeOf(this.#setup.server)}: ${redact(this.#setup, text)}`);
  }
}
