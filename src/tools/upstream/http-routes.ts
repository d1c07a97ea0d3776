import { SdkError, SdkErrorCode, SSEClientTransport, SseError } from "@modelcontextprotocol/client";
import { createFetch } from "../../net/fetch.ts";
import { HttpClient } from "../../net/http-client.ts";
import type { RemoteServer } from "../../project/config/config.ts";
import type { Route, Routes } from "./connector.ts";
import { httpStatusOf, rootCause } from "./failures.ts";
import { HttpWire } from "./http-wire.ts";
import { huggingFaceHeaders } from "./hugging-face.ts";
import type { Credentials } from "./oauth/credentials.ts";
import { StoredCredentials } from "./oauth/stored-credentials.ts";
import { type Site, upstreamError } from "./site.ts";

const WRONG_PLACE = new Set([400, 404, 405, 406, 415]);

/** The URL as written, then with `/mcp`, then as the stream of the older SSE transport. */
export function httpRoutes(site: Site<RemoteServer>, given: Credentials | undefined): Routes {
  const { server } = site;
  const url = new URL(server.url);
  const headers = new Headers({ ...basicAuth(url), ...huggingFaceHeaders(site) });
  for (const [name, value] of Object.entries(server.headers)) {
    try {
      headers.set(name, value);
    } catch {
      // Node's own error quotes the value, which is often a secret.
      throw upstreamError(site, `The header "${name}" has a character that HTTP does not allow.`);
    }
  }
  url.username = url.password = "";
  const usesOAuth = server.auth.oauth && !server.auth.forward && !headers.has("authorization");
  const credentials = given ?? (usesOAuth ? new StoredCredentials(site) : undefined);

  const client = new HttpClient(site.project.env);
  const send = createFetch(client);
  const options = { requestInit: { headers }, fetch: credentials?.authorize(send) ?? send };

  const label = (at: URL): string => `${at.origin}${at.pathname}`;
  const http = (at: URL): Route => ({
    label: label(at),
    era: server.protocolMode,
    wire: async () => new HttpWire(at, options),
  });
  const sse: Route = { label: label(url), era: "legacy", wire: async () => new SSEClientTransport(url, options) };
  const withMcp = new URL(url);
  withMcp.pathname = `${url.pathname.replace(/\/+$/, "")}/mcp`;
  const guesses = [
    ...(/\/(mcp|sse)\/?$/.test(url.pathname) ? [] : [http(withMcp)]),
    ...(server.protocolMode === "modern" ? [] : [sse]),
  ];
  return {
    all: server.transport === "sse" ? [sse, http(url)] : [http(url), ...guesses],
    worthAnother: isWrongPlace,
    async close() {
      await credentials?.close();
      client.close();
    },
  };
}

/** `fetch` refuses a URL that holds a password, and quotes it in the error. */
function basicAuth({ username, password }: URL): Record<string, string> {
  if (!username && !password) return {};
  return { authorization: `Basic ${Buffer.from(decodeURIComponent(`${username}:${password}`)).toString("base64")}` };
}

function isWrongPlace(error: unknown): boolean {
  if (WRONG_PLACE.has(httpStatusOf(error) ?? 0) || (error instanceof SseError && error.code === 200)) return true;
  const cause = rootCause(error);
  if (cause instanceof SdkError) {
    return cause.code === SdkErrorCode.ClientHttpUnexpectedContent || cause.code === SdkErrorCode.EraNegotiationFailed;
  }
  return cause instanceof Error && (cause.name === "SyntaxError" || cause.name === "ZodError");
}
