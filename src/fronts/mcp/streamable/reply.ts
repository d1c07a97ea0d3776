import type { ServerResponse } from "node:http";
import type { JSONRPCMessage } from "@modelcontextprotocol/server";

/** Proxies commonly drop a connection that is silent for 60 s. */
const KEEP_ALIVE_MS = 15_000;

const STREAM_HEADERS = {
  "content-type": "text/event-stream",
  "cache-control": "no-cache, no-transform",
  "x-accel-buffering": "no",
};

/** Where the messages for one POST go. */
export interface Outlet {
  send(message: JSONRPCMessage): void;
  end(last?: JSONRPCMessage): void;
  /** Bytes that the client has yet to read. */
  backlog(): number;
}

/** An HTTP response: plain JSON if its one message comes soon, and otherwise a stream of events. */
export class ResponseStream implements Outlet {
  readonly #response: ServerResponse;
  readonly #keepAlive: NodeJS.Timeout;

  constructor(response: ServerResponse) {
    this.#response = response;
    this.#keepAlive = setInterval(() => {
      if (!this.open) clearInterval(this.#keepAlive);
      else if (this.backlog() === 0) this.write(": keep-alive\n\n");
    }, KEEP_ALIVE_MS).unref();
  }

  get open(): boolean {
    return !this.#response.destroyed && !this.#response.writableEnded;
  }

  backlog(): number {
    return this.#response.writableLength;
  }

  send(message: JSONRPCMessage): void {
    this.write(eventOf(JSON.stringify(message)));
  }

  write(events: string | Uint8Array): void {
    if (!this.open) return;
    if (!this.#response.headersSent) this.#response.writeHead(200, STREAM_HEADERS);
    this.#response.write(events);
  }

  end(last?: JSONRPCMessage): void {
    this.endWith(last ? JSON.stringify(last) : "", 200);
  }

  endWith(json: string, status: number): void {
    clearInterval(this.#keepAlive);
    if (!this.open) return;
    const response = this.#response;
    if (response.headersSent) {
      response.end(json && eventOf(json));
    } else if (json) {
      response.writeHead(status, { "content-type": "application/json", "content-length": Buffer.byteLength(json) });
      response.end(json);
    } else {
      response.writeHead(status, status === 200 ? STREAM_HEADERS : {}).end();
    }
  }
}

export function eventOf(json: string, id?: string): string {
  return `event: message\n${id ? `id: ${id}\n` : ""}data: ${json}\n\n`;
}
