import type { IncomingMessage } from "node:http";
import { pipeline, type Readable, type Transform } from "node:stream";
import { VERSION } from "../base/version.ts";
import type { HttpClient, Outgoing } from "./http-client.ts";

export interface FetchOptions extends Pick<Outgoing, "silenceSeconds"> {
  /** The most that a body may hold, once unpacked. A longer one fails with the code `TOO_LONG`. */
  readonly mostBytes?: number;
  /** Sees the first URL and each one that a redirect leads to, and throws to refuse it. It may pin the addresses. */
  readonly admit?: (url: URL, redirects: number, signal: AbortSignal | undefined) => Promise<Outgoing["addresses"]>;
}

export const TOO_LONG = "ERR_TOO_LONG";

const MOST_REDIRECTS = 20;
const REDIRECTS = [301, 302, 303, 307, 308];
const BODILESS = [204, 205, 304];
const BUFFERED_BYTES = 64 * 1024;
const USUAL_HEADERS = { accept: "*/*", "accept-encoding": "gzip", "user-agent": `agent-serve/${VERSION}` };

/** The standard `fetch` over our client, for the libraries that take one. It fails as Node's does: a `TypeError` with a cause. */
export function createFetch(client: HttpClient, options: FetchOptions = {}): typeof fetch {
  const { admit, silenceSeconds, mostBytes = Number.POSITIVE_INFINITY } = options;
  return async (input, init = {}) => {
    let { url, method, headers, body, signal, redirect } = await partsOf(input, init);
    const failed = (message: string, cause: unknown): unknown =>
      signal?.aborted ? signal.reason : new TypeError(message, { cause });
    const refusal = (reason: string): unknown => failed("fetch failed", new Error(reason));
    for (let redirects = 0; ; redirects++) {
      const addresses = await admit?.(url, redirects, signal);
      if (!/^https?:$/.test(url.protocol)) throw refusal(`${url.protocol} is not http: or https:`);
      if (url.username || url.password) throw refusal("the URL holds a user name or a password");
      const repeatable = method === "GET" || method === "HEAD";
      const incoming = await client
        .send(url, { method, headers, body, signal, silenceSeconds, repeatable, addresses })
        .catch((cause: unknown) => Promise.reject(failed("fetch failed", cause)));
      const { statusCode: status = 0, headers: received } = incoming;
      if (!REDIRECTS.includes(status) || !received.location || redirect === "manual") {
        const empty = method === "HEAD" || BODILESS.includes(status);
        if (empty) incoming.resume();
        const stream = empty ? null : streamOf(unpacked(incoming), mostBytes, (cause) => failed("terminated", cause));
        const response = new Response(stream, { status, headers: pairsOf(incoming.rawHeaders) });
        const statusText = { value: incoming.statusMessage };
        return Object.defineProperties(response, {
          statusText,
          url: { value: url.href },
          redirected: { value: redirects > 0 },
        });
      }
      incoming.destroy();
      const next = URL.parse(Buffer.from(received.location, "latin1").toString(), url.href);
      if (!next || redirect === "error") throw refusal("unexpected redirect");
      if (redirects === MOST_REDIRECTS) throw refusal(`more than ${MOST_REDIRECTS} redirects`);
      if (next.origin !== url.origin) headers = without(headers, /^(authorization|cookie|host)$/);
      if (status === 303 ? method !== "HEAD" : status < 303 && method === "POST") {
        [method, body, headers] = ["GET", undefined, without(headers, /^content-/)];
      }
      url = next;
    }
  };
}

/** Why a `fetch`, or the reading of its body, failed. The error itself says only that it did. */
export function reasonOf(error: unknown): string {
  const cause = error instanceof AggregateError ? error.errors[0] : Object(error).cause;
  return cause ? reasonOf(cause) : Object(error).message || Object(error).code || String(error);
}

interface Parts extends Pick<Outgoing, "body" | "signal"> {
  readonly url: URL;
  readonly method: string;
  readonly headers: Record<string, string>;
  readonly redirect: RequestInit["redirect"];
}

/** A `Request` is slow to make, so only a body that is not text goes through one. */
async function partsOf(input: string | URL | Request, init: RequestInit): Promise<Parts> {
  const isText = !(input instanceof Request) && typeof (init.body ?? "") === "string";
  const request = isText ? undefined : new Request(input, init);
  const { method = "GET", headers: given, redirect } = request ?? init;
  const body = request?.body
    ? new Uint8Array(await request.arrayBuffer())
    : ((init.body as string | null) ?? undefined);
  const headers: Record<string, string> = { ...USUAL_HEADERS, ...Object.fromEntries(new Headers(given)) };
  if (typeof body === "string") headers["content-type"] ??= "text/plain;charset=UTF-8";
  // A part of a packed body cannot be unpacked.
  if (headers.range) headers["accept-encoding"] = "identity";
  if (body !== undefined) headers["content-length"] = String(Buffer.byteLength(body));
  const url = new URL(request?.url ?? String(input));
  return { url, method: method.toUpperCase(), headers, body, signal: init.signal ?? request?.signal, redirect };
}

function without(headers: Record<string, string>, names: RegExp): Record<string, string> {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !names.test(name)));
}

function pairsOf(raw: readonly string[]): [string, string][] {
  return raw.flatMap((name, at): [string, string][] => (at % 2 === 0 ? [[name, raw[at + 1] ?? ""]] : []));
}

function unpacked(incoming: IncomingMessage): Readable {
  const coding = incoming.headers["content-encoding"]?.toLowerCase() ?? "";
  if (!/^((x-)?gzip|deflate|br)$/.test(coding)) return incoming;
  const { constants, createBrotliDecompress, createUnzip } = process.getBuiltinModule("node:zlib");
  const unpack: Transform =
    coding === "br"
      ? createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH })
      : createUnzip({ finishFlush: constants.Z_SYNC_FLUSH });
  return pipeline(incoming, unpack, () => {});
}

/** `Readable.toWeb` of Node 20 throws where nobody can catch it, if data comes after a cancel. */
function streamOf(
  source: Readable,
  mostBytes: number,
  failed: (cause: unknown) => unknown,
): ReadableStream<Uint8Array> {
  let bytes = 0;
  return new ReadableStream<Uint8Array>(
    {
      start(controller) {
        source.on("error", (cause) => controller.error(failed(cause)));
        source.on("end", () => controller.close());
        source.on("data", (chunk: Buffer) => {
          bytes += chunk.length;
          if (bytes > mostBytes) {
            source.destroy(Object.assign(new Error(`the response is over ${mostBytes} bytes`), { code: TOO_LONG }));
            return;
          }
          controller.enqueue(chunk);
          if ((controller.desiredSize ?? 0) <= 0) source.pause();
        });
      },
      pull: () => void source.resume(),
      cancel: () => void source.removeAllListeners("data").removeAllListeners("end").destroy(),
    },
    { highWaterMark: BUFFERED_BYTES, size: (chunk) => chunk.length },
  );
}
