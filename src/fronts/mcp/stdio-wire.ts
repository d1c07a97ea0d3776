import type { Readable, Writable } from "node:stream";
import {
  deserializeMessage,
  type JSONRPCMessage,
  ProtocolErrorCode,
  type RequestId,
  serializeMessage,
  type Transport,
} from "@modelcontextprotocol/server";
import { isJsonObject } from "../../base/json.ts";
import { cancelledIdOf, errorMessage, isRequest, isResponse } from "./json-rpc.ts";

/** How long calls in flight may go on after the end of stdin, which is how a client tells a server to stop. */
const GRACE_SECONDS = 10;
const NEWLINE = 0x0a;
const MOST_UNREAD_BYTES = 16 * 1024 * 1024;

/** Unlike the SDK's, this answers the calls in flight when stdin ends, and outlives an oversized message. */
export class StdioWire implements Transport {
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onmessage?: (message: JSONRPCMessage) => void;
  /** Called when there is nothing more to read or to answer. */
  onidle?: () => void;
  readonly #stdin: Readable;
  readonly #stdout: Writable;
  readonly #limit: number;
  readonly #decoder = new TextDecoder();
  readonly #line: Buffer[] = [];
  readonly #unanswered = new Set<RequestId>();
  #lineBytes = 0;
  #gaveUp = false;
  #grace: NodeJS.Timeout | undefined;
  #flushed: Promise<unknown> = Promise.resolve();

  constructor(stdin: Readable, stdout: Writable, limit: number) {
    this.#stdin = stdin;
    this.#stdout = stdout;
    this.#limit = limit;
  }

  async start(): Promise<void> {
    this.#stdin.on("data", this.#read).once("end", this.#finish).on("error", this.#finish);
    this.#stdout.on("drain", () => this.#stdin.resume()).on("error", () => this.onidle?.());
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (this.#gaveUp) return;
    this.#flushed = new Promise((resolve) => this.#stdout.write(serializeMessage(message), resolve));
    if (this.#stdout.writableLength > MOST_UNREAD_BYTES) this.#stdin.pause();
    if (isResponse(message)) this.#settle(message.id);
  }

  async close(): Promise<void> {
    clearTimeout(this.#grace);
    this.#stdin.off("data", this.#read).off("end", this.#finish).pause();
    this.onclose?.();
  }

  readonly #read = (chunk: Buffer): void => {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end !== -1; end = chunk.indexOf(NEWLINE, start)) {
      this.#gather(chunk.subarray(start, end));
      this.#endLine();
      start = end + 1;
    }
    this.#gather(chunk.subarray(start));
  };

  #gather(part: Buffer): void {
    this.#lineBytes += part.length;
    if (this.#lineBytes <= this.#limit) this.#line.push(part);
  }

  #endLine(): void {
    const tooLong = this.#lineBytes > this.#limit;
    const text = this.#decoder.decode(Buffer.concat(this.#line.splice(0)));
    this.#lineBytes = 0;
    if (tooLong) this.#refuse(`A message may have at most ${this.#limit} bytes (limits.request_bytes).`);
    else if (text.trim()) this.#receive(text);
  }

  #receive(line: string): void {
    let message: JSONRPCMessage;
    try {
      message = deserializeMessage(line);
    } catch (error) {
      const reason = "A line is not a JSON-RPC message.";
      if (error instanceof SyntaxError) this.#refuse(reason, ProtocolErrorCode.ParseError);
      else this.#refuse(reason, ProtocolErrorCode.InvalidRequest, this.#freeIdOf(JSON.parse(line)));
      return;
    }
    if (isRequest(message) && this.#unanswered.has(message.id)) {
      this.#refuse(`A request with the id ${JSON.stringify(message.id)} is still being answered.`);
      return;
    }
    // A subscription is answered only when the server stops.
    if (isRequest(message) && message.method !== "subscriptions/listen") this.#unanswered.add(message.id);
    this.onmessage?.(message);
    this.#settle(cancelledIdOf(message));
  }

  readonly #finish = (): void => {
    this.#endLine();
    this.#grace = setTimeout(() => {
      const reason = `The call was given up ${GRACE_SECONDS} s after stdin ended. Keep stdin open until the answer.`;
      for (const id of this.#unanswered) void this.send(errorMessage(id, ProtocolErrorCode.InternalError, reason));
      this.#gaveUp = true;
      this.onidle?.();
    }, GRACE_SECONDS * 1000);
    this.#settle(undefined);
  };

  #settle(id: RequestId | undefined): void {
    if (id !== undefined) this.#unanswered.delete(id);
    if (this.#grace && this.#unanswered.size === 0) void this.#flushed.then(() => this.onidle?.());
  }

  /** Without the id of its malformed request, the client would wait for an answer until its time-out. */
  #freeIdOf(value: unknown): RequestId | undefined {
    const { id, method } = isJsonObject(value) ? value : {};
    const readable = method !== undefined && (typeof id === "string" || typeof id === "number");
    return readable && !this.#unanswered.has(id) ? id : undefined;
  }

  #refuse(reason: string, code = ProtocolErrorCode.InvalidRequest, id?: RequestId): void {
    this.onerror?.(new Error(reason));
    void this.send(errorMessage(id, code, reason));
  }
}
