import type { LookupAddress } from "node:dns";
import { readFileSync } from "node:fs";
import http, { type ClientRequest, type IncomingMessage, type RequestOptions } from "node:http";
import { isIP, isIPv6, type LookupFunction } from "node:net";
import { unescape as decodePercents } from "node:querystring";
import type { Duplex } from "node:stream";
import type { SecureContext } from "node:tls";
import { timerDelay } from "../base/abort.ts";
import { systemCodeOf } from "../base/errors.ts";
import { hostOf, portOf, proxyFor } from "./proxy.ts";

export interface Outgoing {
  readonly method?: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string | Uint8Array | undefined;
  readonly signal?: AbortSignal | undefined;
  /** How long the other side may send nothing, before the response or within it. Unset: for ever. */
  readonly silenceSeconds?: number | undefined;
  readonly onSent?: (() => void) | undefined;
  /** It does no harm if it arrives twice. */
  readonly repeatable?: boolean;
  /** What the host's name was found to mean. No other address is used, whatever a second look-up would say. */
  readonly addresses?: readonly [LookupAddress, ...LookupAddress[]] | undefined;
}

/** The code of the error for `silenceSeconds`. */
export const SILENT = "ERR_SILENT";
/** The code of the error when a proxy cannot be reached or opens no tunnel, so that nothing was sent. */
export const PROXY_FAILED = "ERR_PROXY";

const TUNNEL_SECONDS = 30;
/** Under the five seconds after which many servers close an idle connection without saying so. */
const IDLE_SECONDS = 4;

/** Reading the certificates takes as long as many requests, so clients share the result. */
const trusts = new WeakMap<NodeJS.ProcessEnv, { secureContext?: SecureContext }>();

/**
 * All our outbound HTTP, with the proxy and the certificates that `env` names. It is built on `node:http`, because
 * Node's `fetch` costs more CPU, ends any wait at 300 s, and heeds no proxy. Idle connections keep no process alive.
 */
export class HttpClient {
  readonly #env: NodeJS.ProcessEnv;
  readonly #idleSeconds: number;
  readonly #agents = new Map<string, http.Agent>();
  readonly #inFlight = new Set<(error: unknown) => void>();

  constructor(env: NodeJS.ProcessEnv, idleSeconds = IDLE_SECONDS) {
    this.#env = env;
    this.#idleSeconds = idleSeconds;
  }

  /** Resolves at the response's head. A later failure, such as the signal's reason, is the response's error. */
  send(url: URL, outgoing: Outgoing): Promise<IncomingMessage> {
    const { body, signal, silenceSeconds = 0, repeatable } = outgoing;
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      // Node would take port 0 for the default one.
      if (url.port === "0") throw failure("ECONNREFUSED", "nothing listens on port 0");
      const request = this.#open(url, outgoing);
      let response: IncomingMessage | undefined;
      let failed = false;
      const fail = (error: unknown): void => {
        failed = true;
        reject(error);
        (response ?? request).destroy(error as Error);
      };
      const abort = (): void => fail(signal?.reason);
      signal?.addEventListener("abort", abort);
      this.#inFlight.add(fail);
      request.on("close", () => {
        signal?.removeEventListener("abort", abort);
        this.#inFlight.delete(fail);
        if (!response) reject(failure("ECONNRESET", "other side closed"));
      });
      request.on("timeout", () => silenceSeconds && fail(failure(SILENT, `nothing came for ${silenceSeconds} s`)));
      request.on("error", (error) => {
        // A server may close a kept connection just as it is used again, as llama.cpp does after a stream.
        const stale = !response && !failed && request.reusedSocket && /ECONNRESET|EPIPE/.test(systemCodeOf(error));
        if (stale && repeatable) resolve(this.send(url, outgoing));
        else reject(explained(error));
      });
      request.on("response", (head) => {
        response = head;
        resolve(head);
      });
      request.end(body, outgoing.onSent);
    });
  }

  close(): void {
    for (const fail of this.#inFlight) fail(failure("ECONNABORTED", "the client was closed"));
    for (const agent of this.#agents.values()) agent.destroy();
  }

  #open(url: URL, { method, headers, silenceSeconds = 0, addresses }: Outgoing): ClientRequest {
    const options: RequestOptions = { method, headers, timeout: timerDelay(Math.ceil(silenceSeconds * 1000)) };
    const proxy = proxyFor(url, this.#env);
    if (!proxy) return this.#request(url, { ...options, ...(addresses && { lookup: answering(addresses) }) });
    // The proxy looks a name up for itself. Over TLS, the certificate shows that it found the right server.
    if (url.protocol === "https:") return this.#request(url, options, proxy);
    const named = { host: url.host, ...headers };
    if (addresses && !isIP(hostOf(url))) {
      return this.#request(url, { ...options, headers: named, hostname: addresses[0].address }, proxy);
    }
    return this.#askProxy(proxy, { ...options, headers: named, path: `${url.origin}${url.pathname}${url.search}` });
  }

  #request(url: URL, options: RequestOptions, proxy?: URL): ClientRequest {
    const secure = url.protocol === "https:";
    const { Agent, request } = secure ? process.getBuiltinModule("node:https") : http;
    const key = `${url.protocol}${proxy ?? ""}`;
    let agent = this.#agents.get(key);
    if (!agent) {
      if (secure && !trusts.has(this.#env)) trusts.set(this.#env, extraTrust(this.#env));
      const pool = { keepAlive: true, timeout: this.#idleSeconds * 1000, maxFreeSockets: 1024 };
      agent = new Agent({ ...pool, ...(secure && trusts.get(this.#env)) });
      if (proxy) this.#tunnel(agent, proxy, secure);
      this.#agents.set(key, agent);
    }
    return request(url, { ...options, agent });
  }

  #askProxy(proxy: URL, options: RequestOptions): ClientRequest {
    const user = decodePercents(`${proxy.username}:${proxy.password}`);
    const login = user !== ":" && { "proxy-authorization": `Basic ${Buffer.from(user).toString("base64")}` };
    // Node would take the name in the certificate from the Host header, which is the target's.
    const servername = isIP(hostOf(proxy)) ? "" : hostOf(proxy);
    const own = { servername, headers: { ...options.headers, ...login } as RequestOptions["headers"] };
    return this.#request(new URL(proxy.origin), { ...options, ...own });
  }

  /** Makes each new connection of `agent` a tunnel through the proxy. */
  #tunnel(agent: http.Agent, proxy: URL, secure: boolean): void {
    const connect = agent.createConnection.bind(agent);
    agent.createConnection = (options, done) => {
      const host = String(options.host);
      const path = `${isIPv6(host) ? `[${host}]` : host}:${options.port}`;
      const headers = { host: path };
      const request = this.#askProxy(proxy, { method: "CONNECT", path, headers, timeout: TUNNEL_SECONDS * 1000 });
      const refuse = (reason: string): void =>
        done?.(failure(PROXY_FAILED, `the proxy ${hostOf(proxy)}:${portOf(proxy)} ${reason}`), undefined as never);
      request.on("timeout", () => request.destroy(new Error(`no answer in ${TUNNEL_SECONDS} s`)));
      request.on("error", (error) => refuse(`cannot be reached: ${systemCodeOf(error) || error.message}`));
      request.on("connect", ({ statusCode }, socket) => {
        socket.setTimeout(0);
        if (statusCode === 200) {
          const tunnel = secure ? connect(Object.assign({ socket }, options)) : socket;
          return done?.(null, tunnel as Duplex);
        }
        socket.destroy();
        refuse(`answered HTTP ${statusCode} for ${path}`);
      });
      request.end();
      return undefined;
    };
  }
}

/** The system's code for a failed connection, such as `ECONNREFUSED`, or our own words where they say more. */
export function briefly({ code, message }: NodeJS.ErrnoException): string {
  return code && /^(E[A-Z]+|EAI_\w+|HTTP \d+)$/.test(code) ? code : message;
}

/** Node reads `NODE_EXTRA_CA_CERTS` only as it starts, and so never from `.env`. As in Node, a missing file adds nothing. */
function extraTrust(env: NodeJS.ProcessEnv): { secureContext?: SecureContext } {
  const known = process.env.NODE_EXTRA_CA_CERTS;
  const files = [env.NODE_EXTRA_CA_CERTS, env.SSL_CERT_FILE].filter((file) => file && file !== known);
  if (files.length === 0) return {};
  const extra = [known, ...files].flatMap((file) => {
    try {
      return file ? [readFileSync(file, "utf8")] : [];
    } catch {
      return [];
    }
  });
  const tls = process.getBuiltinModule("node:tls");
  const usual: readonly string[] = Reflect.get(tls, "getCACertificates")?.() ?? tls.rootCertificates;
  return { secureContext: tls.createSecureContext({ ca: [...usual, ...extra] }) };
}

function answering(addresses: NonNullable<Outgoing["addresses"]>): LookupFunction {
  const [{ address, family }] = addresses;
  return (_name, { all }, done) => setImmediate(() => (all ? done(null, [...addresses]) : done(null, address, family)));
}

function failure(code: string, message: string): Error {
  return Object.assign(new Error(message), { code });
}

function explained(error: Error): Error {
  if (error.message === "socket hang up") return failure("ECONNRESET", "other side closed");
  if (!/SELF_SIGNED|UNABLE_TO_(GET_ISSUER|VERIFY_LEAF)/.test(systemCodeOf(error))) return error;
  return failure(systemCodeOf(error), `${error.message}; to trust its issuer, name a PEM file in NODE_EXTRA_CA_CERTS`);
}
