import { randomUUID } from "node:crypto";
import type {
  JSONRPCMessage,
  JSONRPCRequest,
  JSONRPCResponse,
  RequestId,
  Transport,
} from "@modelcontextprotocol/server";
import { isJsonObject } from "../../../base/json.ts";
import { cancelledIdOf, isRequest, isResponse } from "../json-rpc.ts";
import type { Outlet } from "./reply.ts";

/**
 * The transport of one 2025 POST. The SDK's own spans a session, which ties the session to one process and lets two
 * requests with one id cross.
 */
export class Exchange implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  readonly #outlet: Outlet;
  readonly #unanswered = new Set<RequestId>();
  /** The server's own id of each request sent to the client, by the id that went on the wire. */
  readonly #asked = new Map<RequestId | undefined, RequestId>();
  #closed = false;

  constructor(outlet: Outlet) {
    this.#outlet = outlet;
  }

  async start(): Promise<void> {}

  serve(requests: readonly JSONRPCRequest[]): void {
    for (const { id } of requests) this.#unanswered.add(id);
    for (const request of requests) this.onmessage?.(request);
  }

  isServing(id: RequestId): boolean {
    return this.#unanswered.has(id);
  }

  cancel(requestId: RequestId): void {
    if (!this.#unanswered.delete(requestId)) return;
    this.onmessage?.({ jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId } });
    // Later, so that the call can still withdraw what it asked of the client.
    if (this.#unanswered.size === 0) setImmediate(() => this.#end());
  }

  /** Takes the client's response, if it answers a request of this exchange. */
  accept(response: JSONRPCResponse): boolean {
    const id = this.#asked.get(response.id);
    if (id === undefined) return false;
    this.#asked.delete(response.id);
    this.onmessage?.({ ...response, id });
    return true;
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (this.#closed) return;
    if (!isResponse(message)) this.#outlet.send(this.#withWireId(message));
    else if (message.id !== undefined && this.#unanswered.delete(message.id) && this.#unanswered.size > 0)
      this.#outlet.send(message);
    else this.#end(message);
  }

  async close(): Promise<void> {
    this.#end();
  }

  #end(last?: JSONRPCMessage): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#outlet.end(last);
    // An answered call has nothing to abort, and aborting is slow: let the server forget the call first.
    if (last) setImmediate(() => this.onclose?.());
    else this.onclose?.();
  }

  /** Every server object counts its requests from 0, but their ids must differ across a session. */
  #withWireId(message: JSONRPCMessage): JSONRPCMessage {
    if (isRequest(message)) {
      const id = wireIdOf(message);
      this.#asked.set(id, message.id);
      return { ...message, id };
    }
    const withdrawn = cancelledIdOf(message);
    const [requestId] = withdrawn === undefined ? [] : ([...this.#asked].find(([, own]) => own === withdrawn) ?? []);
    return "params" in message && requestId ? { ...message, params: { ...message.params, requestId } } : message;
  }
}

/** An elicitation's id names its run and question, so that any replica can take the answer. */
function wireIdOf({ params }: JSONRPCRequest): string {
  const { run_id, question_id } = isJsonObject(params?._meta) ? params._meta : {};
  return [randomUUID(), ...(run_id ? [run_id, question_id] : [])].join(" ");
}

export function questionOf({ id }: JSONRPCResponse): { runId: string; questionId: string } | undefined {
  const [, runId, ...question] = String(id).split(" ");
  return runId ? { runId, questionId: question.join(" ") } : undefined;
}
