import type { IncomingMessage } from "node:http";
import type { JSONRPCMessage } from "@modelcontextprotocol/server";
import { LRUCache } from "lru-cache";
import { eventOf, type Outlet, type ResponseStream } from "./reply.ts";

const MIB = 1024 * 1024;
const KEPT_MS = 300_000;
const RECONNECT_MS = 1000;
const MOST_EVENTS_KEPT = 100;
const FIRST_PRIMED_VERSION = "2025-11-25";

/** What an event's id says: its stream, and its number there. */
interface Place {
  readonly stream: string;
  readonly after: number;
}

/** One POST's events, numbered, so that a client that lost its connection can ask for the rest. */
class ResumableStream implements Outlet {
  readonly id: string;
  readonly session: string;
  #events: { readonly number: number; readonly text: string; readonly isProgress: boolean }[] = [];
  #count: number;
  #reply: ResponseStream | undefined;
  #onEnd: ((written: boolean, size: number) => void) | undefined;

  constructor(
    session: string,
    { stream, after }: Place,
    reply: ResponseStream,
    onEnd: (written: boolean, size: number) => void,
  ) {
    this.id = stream;
    this.session = session;
    this.#count = after;
    this.#reply = reply;
    this.#onEnd = onEnd;
  }

  backlog(): number {
    return this.#reply?.open ? this.#reply.backlog() : 0;
  }

  send(message: JSONRPCMessage): void {
    const number = ++this.#count;
    const text = eventOf(JSON.stringify(message), `${this.id}/${number}`);
    this.#events.push({ number, text, isProgress: "method" in message && message.method === "notifications/progress" });
    if (this.#events.length > MOST_EVENTS_KEPT) {
      this.#events.splice(
        Math.max(
          0,
          this.#events.findIndex(({ isProgress }) => isProgress),
        ),
        1,
      );
    }
    this.#reply?.write(text);
  }

  end(last?: JSONRPCMessage): void {
    if (last) this.send(last);
    const size = this.#events.reduce((sum, { text }) => sum + text.length, 1);
    this.#onEnd?.(this.#reply?.open === true, size);
    this.#reply?.end();
    this.#reply = undefined;
    this.#onEnd = undefined;
  }

  resume(after: number, reply: ResponseStream): void {
    const missed = this.#events.flatMap(({ number, text }) => (number > after ? [text] : [])).join("");
    if (this.#onEnd) {
      this.#reply?.end();
      this.#reply = reply;
      reply.write(missed || ": resumed\n\n");
      return;
    }
    if (missed) reply.write(missed);
    // 204 tells an event-stream client to stop reconnecting.
    reply.endWith("", 204);
  }
}

/** The streams of 2025 sessions: those in progress, and a bounded number of those that have ended. */
export class ResumableStreams {
  readonly #live = new Map<string, ResumableStream>();
  // Apart, so that a busy server's ordinary answers cannot push out one that a client is known to have missed.
  readonly #written = new LRUCache<string, ResumableStream>({ max: 256, maxSize: 2 * MIB, ttl: KEPT_MS });
  readonly #missed = new LRUCache<string, ResumableStream>({ max: 4096, maxSize: 64 * MIB, ttl: KEPT_MS });

  open(session: string, place: Place, reply: ResponseStream, { headers }: IncomingMessage): Outlet {
    const stream: ResumableStream = new ResumableStream(session, place, reply, (written, size) => {
      this.#live.delete(stream.id);
      (written ? this.#written : this.#missed).set(stream.id, stream, { size });
    });
    this.#live.set(stream.id, stream);
    // An empty event gives the client an id to come back with. Older clients fail on one.
    const prime = String(headers["mcp-protocol-version"] ?? "") >= FIRST_PRIMED_VERSION;
    reply.write(prime ? `id: ${stream.id}/${place.after}\nretry: ${RECONNECT_MS}\ndata: \n\n` : ": open\n\n");
    return stream;
  }

  find(session: string, id: string): Pick<ResumableStream, "resume"> | undefined {
    const stream = this.#live.get(id) ?? this.#missed.get(id) ?? this.#written.get(id);
    return stream?.session === session ? stream : undefined;
  }
}

export function placeOf(eventId: string): Place {
  const [stream = "", after] = eventId.split("/");
  return { stream, after: Number(after) || 0 };
}
