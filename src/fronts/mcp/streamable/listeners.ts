import type { Principal } from "../../../harness/harness.ts";
import type { Servers } from "../servers.ts";
import type { McpResponse } from "./refusal.ts";
import { ResponseStream } from "./reply.ts";
import type { Session } from "./session.ts";

interface Listener {
  readonly reply: ResponseStream;
  readonly principal: Principal;
}

const MOST_UNREAD_BYTES = 1024;

/** The GET stream of each 2025 session, which carries news of reloads. */
export class Listeners {
  readonly #servers: Servers;
  readonly #bySession = new Map<string, Listener>();
  #reloadedAt = 0;

  constructor(servers: Servers) {
    this.#servers = servers;
  }

  open({ id, openedAt }: Session, response: McpResponse): void {
    if (response.destroyed) return;
    // The newer stream wins, because the older may be a connection that died unnoticed.
    this.end(id);
    const listener = { reply: new ResponseStream(response), principal: response.locals.principal };
    this.#bySession.set(id, listener);
    response.once("close", () => {
      if (this.#bySession.get(id) === listener) this.#bySession.delete(id);
    });
    listener.reply.write(": open\n\n");
    // It may have missed the news while it had no stream.
    if (this.#reloadedAt > openedAt) this.#tell(listener);
  }

  announceReload(): void {
    this.#reloadedAt = Date.now();
    for (const listener of this.#bySession.values()) this.#tell(listener);
  }

  end(session: string): void {
    this.#bySession.get(session)?.reply.end();
  }

  close(): void {
    for (const { reply } of this.#bySession.values()) reply.end();
  }

  #tell({ reply, principal }: Listener): void {
    // A client that has not read the earlier notices needs no other.
    if (reply.backlog() > MOST_UNREAD_BYTES) return;
    reply.send({ jsonrpc: "2.0", method: "notifications/tools/list_changed" });
    if (this.#servers.catalogOf(principal).hasApps) {
      reply.send({ jsonrpc: "2.0", method: "notifications/resources/list_changed" });
    }
  }
}
