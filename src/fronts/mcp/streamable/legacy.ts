import { randomUUID } from "node:crypto";
import {
  DEFAULT_NEGOTIATED_PROTOCOL_VERSION,
  type JSONRPCMessage,
  type JSONRPCRequest,
  type JSONRPCResponse,
  ProtocolErrorCode,
  type RequestId,
} from "@modelcontextprotocol/server";
import type { Request } from "express";
import { messageOf } from "../../../base/errors.ts";
import type { Log } from "../../../base/log.ts";
import type { Harness, Principal } from "../../../harness/harness.ts";
import type { FrontOptions } from "../../front.ts";
import { answerElicitation } from "../calls/questions.ts";
import { cancelledIdOf, isRequest, isResponse } from "../json-rpc.ts";
import type { Peer } from "../peer.ts";
import type { Servers } from "../servers.ts";
import { Exchange, questionOf } from "./exchange.ts";
import { Exchanges } from "./exchanges.ts";
import { Listeners } from "./listeners.ts";
import { type McpResponse, requireAccept, TransportRefusal } from "./refusal.ts";
import { type Outlet, ResponseStream } from "./reply.ts";
import { placeOf, ResumableStreams } from "./resumable-streams.ts";
import { findSession, openSession, requireSession, type Session } from "./session.ts";
import { cancelStoredCall, findStoredCall, originOf } from "./stored-calls.ts";

/** One HTTP request, with its session. */
interface Visit {
  readonly request: Request;
  readonly response: McpResponse;
  readonly session: Session | undefined;
}

const MOST_IN_A_BATCH = 100;
const PROXY_HEADERS = ["forwarded", "x-forwarded-for", "x-real-ip", "via"];

/** Streamable HTTP for the 2025 revisions. */
export class LegacyHttp {
  readonly listeners: Listeners;
  readonly #harness: Harness;
  readonly #log: Log;
  readonly #servers: Servers;
  readonly #exchanges = new Exchanges();
  readonly #streams = new ResumableStreams();
  readonly #stopListening: () => void;

  constructor({ harness, log }: FrontOptions, servers: Servers) {
    this.listeners = new Listeners(servers);
    this.#harness = harness;
    this.#log = log;
    this.#servers = servers;
    this.#stopListening = harness.sessions.onEnd((id) => this.#endSession(id));
  }

  /** The body has been found to be one or more valid messages. */
  async post(request: Request, response: McpResponse): Promise<void> {
    const messages: JSONRPCMessage[] = [request.body].flat();
    const requests = messages.filter(isRequest);
    if (requests.length > 0) requireAccept(request, "application/json", "text/event-stream");
    if (messages.length > 1) checkBatch(messages, requests);
    const session =
      requests[0]?.method === "initialize"
        ? await openSession(this.#harness, requests[0], response)
        : await findSession(this.#harness, request, response);
    const visit = { request, response, session };
    if (requests.length > 0) await this.#answer(requests, visit);
    for (const message of messages) {
      const cancelled = cancelledIdOf(message);
      if (cancelled !== undefined) this.#cancel(cancelled, visit);
      else if (isResponse(message)) await this.#accept(message, visit);
    }
    if (requests.length === 0) response.status(202).end();
  }

  async get(request: Request, response: McpResponse): Promise<void> {
    const session = await requireSession(this.#harness, request, response);
    requireAccept(request, "text/event-stream");
    const lastEventId = request.get("last-event-id");
    if (!lastEventId) return this.listeners.open(session, response);
    const { stream, after } = placeOf(lastEventId);
    const kept = this.#streams.find(session.id, stream);
    if (kept) return kept.resume(after, new ResponseStream(response));
    const { runs, replicated } = this.#harness;
    const stored = replicated && (await findStoredCall(runs, response.locals.principal, session.id, stream));
    if (!stored) throw new TransportRefusal(400, "The stream of that Last-Event-ID is no longer kept.");
    const outlet = this.#streams.open(session.id, { stream, after }, new ResponseStream(response), request);
    const resumed = { runId: stored.runId, progress: after };
    return this.#serve([stored.request], outlet, { request, response, session }, { resumed });
  }

  async delete(request: Request, response: McpResponse): Promise<void> {
    const { id } = await requireSession(this.#harness, request, response);
    this.#endSession(id);
    await this.#harness.sessions.close(id, response.locals.principal);
    response.status(200).end();
  }

  close(): void {
    this.#stopListening();
    this.#exchanges.close();
    this.listeners.close();
  }

  #endSession(id: string): void {
    this.#exchanges.end(id);
    this.listeners.end(id);
  }

  async #answer(requests: readonly JSONRPCRequest[], visit: Visit): Promise<void> {
    const { request, response, session } = visit;
    if (response.destroyed) return;
    const reply = new ResponseStream(response);
    const call = requests.find(isToolCall);
    if (!session || !call) return this.#serve(requests, reply, visit);
    const stream = randomUUID();
    const outlet = this.#streams.open(session.id, { stream, after: 0 }, reply, request);
    const origin = this.#harness.replicated && requests.length === 1 ? originOf(session.id, stream, call) : undefined;
    return this.#serve(requests, outlet, visit, { origin });
  }

  async #serve(
    requests: readonly JSONRPCRequest[],
    outlet: Outlet,
    { request, response, session }: Visit,
    across?: Pick<Peer, "origin" | "resumed">,
  ): Promise<void> {
    const { principal, caller } = response.locals;
    const call = requests.find(isToolCall);
    const exchange = new Exchange(outlet);
    if (call) exchange.onclose = this.#exchanges.add(session?.id ?? senderOf(request, principal, call.id), exchange);
    // With no session the answer could never be fetched, so a lost connection cancels the call.
    if (!session) response.once("close", () => exchange.close());
    const server = this.#servers.create({
      era: "legacy",
      principal,
      caller,
      instance: { session: session?.id },
      client: session?.client,
      revision: session?.revision ?? request.get("mcp-protocol-version") ?? DEFAULT_NEGOTIATED_PROTOCOL_VERSION,
      headers: request.headers,
      backlog: () => outlet.backlog(),
      ...across,
    });
    await server.connect(exchange);
    exchange.serve(requests);
  }

  #cancel(id: RequestId, { request, response, session }: Visit): void {
    const { principal } = response.locals;
    const { runs, replicated } = this.#harness;
    if (!session) {
      // With replicas, the request that is meant may be elsewhere, and the one found here somebody else's.
      const alone = !replicated && !PROXY_HEADERS.some((name) => name in request.headers);
      if (alone) this.#exchanges.cancelIfAlone(senderOf(request, principal, id), id);
    } else if (!this.#exchanges.cancel(session.id, id) && replicated) {
      cancelStoredCall(runs, principal, session.id, id).catch((error: unknown) => {
        this.#log.warn(`A cancel was dropped: ${messageOf(error)}`);
      });
    }
  }

  async #accept(message: JSONRPCResponse, { response, session }: Visit): Promise<void> {
    if (!session || this.#exchanges.accept(session.id, message)) return;
    const question = questionOf(message);
    if (!question || !("result" in message) || !(session.client.forms || session.client.urls)) return;
    const about = { ...question, principal: response.locals.principal };
    await answerElicitation(this.#harness.runs, about, message.result).catch((error: unknown) => {
      this.#log.warn(`An answer to an elicitation was dropped: ${messageOf(error)}`);
    });
  }
}

function isToolCall({ method }: JSONRPCRequest): boolean {
  return method === "tools/call";
}

/** All that ties a cancel to its request when there is no session. */
function senderOf(request: Request, { name }: Principal, id: RequestId): string {
  return JSON.stringify([name, request.socket.remoteAddress, request.headers["user-agent"], id]);
}

function checkBatch(messages: readonly JSONRPCMessage[], requests: readonly JSONRPCRequest[]): void {
  const fault =
    (messages.length > MOST_IN_A_BATCH && `A batch may have at most ${MOST_IN_A_BATCH} messages.`) ||
    (requests.some(({ method }) => method === "initialize") && "initialize cannot be part of a batch.") ||
    (new Set(requests.map(({ id }) => id)).size < requests.length && "The requests of a batch need distinct ids.");
  if (fault) throw new TransportRefusal(400, fault, ProtocolErrorCode.InvalidRequest);
}
