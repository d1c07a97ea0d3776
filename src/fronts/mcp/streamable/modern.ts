import {
  classifyInboundRequest,
  createMcpHandler,
  type JSONRPCMessage,
  type McpHttpHandler,
  type MessageClassification,
  PerRequestHTTPServerTransport,
  ProtocolErrorCode,
} from "@modelcontextprotocol/server";
import type { Request as HttpRequest } from "express";
import type { Log } from "../../../base/log.ts";
import { isResponse } from "../json-rpc.ts";
import type { Peer } from "../peer.ts";
import { MODERN_VERSION, type Servers } from "../servers.ts";
import type { McpResponse } from "./refusal.ts";
import { ResponseStream } from "./reply.ts";

const MOST_UNREAD_NEWS_BYTES = 64 * 1024;

/** Binds a server to the 2026 protocol as its parent does, but writes straight to the socket. */
class CallTransport extends PerRequestHTTPServerTransport {
  readonly #reply: ResponseStream;

  constructor(classification: MessageClassification, reply: ResponseStream) {
    super({ classification });
    this.#reply = reply;
  }

  override async send(message: JSONRPCMessage): Promise<void> {
    if (!isResponse(message)) return this.#reply.send(message);
    const lacking = "error" in message && message.error.code === ProtocolErrorCode.MissingRequiredClientCapability;
    this.#reply.endWith(JSON.stringify(message), lacking ? 400 : 200);
  }
}

/** Streamable HTTP for 2026-07-28. */
export class ModernHttp {
  readonly #servers: Servers;
  readonly #handler: McpHttpHandler;
  readonly #peers = new WeakMap<object, Peer>();

  constructor(servers: Servers, log: Log, maxSubscriptions: number) {
    this.#servers = servers;
    this.#handler = createMcpHandler(({ requestInfo }) => servers.create(this.#peers.get(requestInfo ?? {}) as Peer), {
      legacy: "reject",
      keepAliveMs: 0,
      maxSubscriptions,
      onerror: (error) => log.debug(`MCP: ${error.message}`),
    });
  }

  async post(request: HttpRequest, response: McpResponse): Promise<void> {
    if (response.destroyed) return;
    const { principal, caller } = response.locals;
    const reply = new ResponseStream(response);
    const backlog = (): number => reply.backlog();
    const peer: Peer = { era: "modern", principal, caller, headers: request.headers, instance: {}, backlog };
    const classification = this.#classifyPlainCall(request, peer);
    if (!classification) return this.#useHandler(request, response, reply, peer);
    const transport = new CallTransport(classification, reply);
    // An answered call has nothing to abort, and closing its server would build an error with a stack.
    response.once("close", () => response.writableEnded || transport.close());
    await this.#servers.create(peer, { forOneCall: true }).connect(transport);
    transport.onmessage?.(request.body, { classification });
  }

  announceReload(): void {
    this.#handler.notify.toolsChanged();
    this.#handler.notify.resourcesChanged();
  }

  close(): Promise<void> {
    return this.#handler.close();
  }

  /**
   * Set for a valid `tools/call` whose headers leave the SDK's handler nothing to check. It can do without that
   * handler's web `Request`, `Response` and streams, which are a large part of a short call's CPU time.
   */
  #classifyPlainCall({ headers, body }: HttpRequest, { principal }: Peer): MessageClassification | undefined {
    const { "mcp-protocol-version": version, "mcp-method": method, "mcp-name": name } = headers;
    if (version !== MODERN_VERSION || method !== "tools/call" || typeof name !== "string") return undefined;
    const route = classifyInboundRequest({
      httpMethod: "POST",
      protocolVersionHeader: version,
      mcpMethodHeader: method,
      body,
    });
    if (route.kind !== "modern" || route.messageKind !== "request" || route.message.params?.name !== name)
      return undefined;
    return this.#servers.catalogOf(principal).mirrorsArguments(name) ? undefined : route.classification;
  }

  /** The SDK's Node adapter would encode the parsed body again, and stay silent while a slow call has no progress. */
  async #useHandler(
    { headers, body }: HttpRequest,
    response: McpResponse,
    reply: ResponseStream,
    peer: Peer,
  ): Promise<void> {
    const gone = new AbortController();
    response.once("close", () => response.writableEnded || gone.abort());
    const request = new Request("http://localhost/mcp", {
      method: "POST",
      headers: Object.entries(headers).flatMap(([name, value]): [string, string][] =>
        name.startsWith("mcp-") || name === "content-type" ? [[name, String(value)]] : [],
      ),
      signal: gone.signal,
    });
    this.#peers.set(request, peer);
    const answer = await this.#handler.fetch(request, { parsedBody: body });
    if (!answer.body || answer.headers.get("content-type") !== "text/event-stream") {
      return reply.endWith(await answer.text(), answer.status);
    }
    const isNews = headers["mcp-method"] === "subscriptions/listen";
    for await (const events of answer.body) {
      if (isNews && reply.backlog() > MOST_UNREAD_NEWS_BYTES) response.destroy();
      reply.write(events);
    }
    // Held until here: a Request that is collected no longer follows its signal.
    this.#peers.delete(request);
    reply.end();
  }
}
