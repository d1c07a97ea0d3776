import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type JSONRPCMessage, ReadBuffer, serializeMessage } from "@modelcontextprotocol/client";
import type { StdioServer } from "../../project/config/config.ts";
import { type Exit, ProcessTree } from "../process/process-tree.ts";
import type { Wire } from "./connection.ts";
import { launchOf } from "./launch.ts";
import { placeOf, redact, type Site, upstreamError } from "./site.ts";

const LONGEST_MESSAGE_BYTES = 64 * 1024 * 1024;
const STDERR_KEPT = 4000;
const STDERR_QUOTED = 800;
/** How long a server may take to leave by itself once its input has ended, and its last output to arrive. */
const GOODBYE_MS = 500;

/** The SDK's stdio transport ends only the direct child, and starts a second process to learn the era. */
export class StdioWire implements Wire {
  onmessage?: (message: JSONRPCMessage) => void;
  onerror?: (error: Error) => void;
  onclose?: () => void;
  ending: string | undefined;
  /** With `pid`, this is how the SDK knows a stdio transport. */
  readonly stderr = null;
  readonly #site: Site<StdioServer>;
  readonly #buffer = new ReadBuffer({ maxBufferSize: LONGEST_MESSAGE_BYTES });
  #tree: ProcessTree | undefined;
  #stderr = "";
  #served = false;
  #closing: Promise<void> | undefined;

  constructor(site: Site<StdioServer>) {
    this.#site = site;
  }

  get pid(): number | undefined {
    return this.#tree?.child.pid;
  }

  async start(): Promise<void> {
    if (this.#closing) throw new Error("The connection is closed.");
    const tree = new ProcessTree(launchOf(this.#site));
    this.#tree = tree;
    const { child } = tree;
    if (child.pid === undefined) throw upstreamError(this.#site, (await tree.exited).failure ?? "It did not start.");
    child.stdout.on("data", (chunk: Buffer) => this.#read(chunk));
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
    this.#tree.child.stdin.write(serializeMessage(message));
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

  #read(chunk: Buffer): void {
    try {
      this.#buffer.append(chunk);
    } catch {
      this.ending ??= `The server sent a message of more than ${LONGEST_MESSAGE_BYTES / 2 ** 20} MiB.`;
      return void this.close();
    }
    for (;;) {
      try {
        const message = this.#buffer.readMessage();
        if (message === null) return;
        this.onmessage?.(message);
      } catch {
        this.#debug("A line on its stdout is not an MCP message, and was skipped.");
      }
    }
  }

  /** Once it has served a call, what it printed may be about another caller, and is for the operator alone. */
  #describe({ code, signal, failure }: Exit): string {
    const how = failure ?? `The server ${signal ? `was ended by ${signal}` : `exited with code ${code}`}.`;
    // A stack's frames would crowd out the error above them.
    const lastWords = redact(this.#site, this.#stderr)
      .replace(/^[ \t]+at .*\n?/gm, "")
      .trim()
      .slice(-STDERR_QUOTED);
    if (!lastWords) return how;
    if (!this.#served) return `${how} It printed:\n${lastWords}`;
    this.#site.log.warn(`${placeOf(this.#site.server)} printed:\n${lastWords}`);
    return how;
  }

  #debug(text: string): void {
    this.#site.log.debug(`${placeOf(this.#site.server)}: ${redact(this.#site, text)}`);
  }
}
