import { A2A_PROTOCOL_VERSION, A2A_VERSION_HEADER, AGENT_CARD_PATH, type AgentCard } from "@a2a-js/sdk";
import {
  type Client,
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from "@a2a-js/sdk/client";
import { AgentServeError } from "../../base/errors.ts";
import { isJsonObject } from "../../base/json.ts";
import { createFetch } from "../../net/fetch.ts";
import { HttpClient } from "../../net/http-client.ts";
import type { A2aCard } from "../../project/cards/card.ts";
import type { Env } from "../../project/config/config.ts";

const MOST_REDIRECTS = 5;
const MOST_RESPONSE_BYTES = 64 * 1024 * 1024;

/** Reads the remote agent's card, and gives a client for an interface that it names. */
export async function connect(card: A2aCard, fetchImpl: typeof fetch): Promise<Client> {
  const url = cardUrl(card);
  const response = await fetchImpl(url, { headers: { [A2A_VERSION_HEADER]: A2A_PROTOCOL_VERSION } });
  const document: unknown = await response.json().catch(() => undefined);
  if (!response.ok || !isJsonObject(document)) {
    throw new Error(`there is no agent card at ${url.pathname} (HTTP ${response.status}). See "relative_card_path"`);
  }
  const options = { fetchImpl, legacyCompat: { enabled: true } };
  const transports = [new JsonRpcTransportFactory(options), new RestTransportFactory(options)].filter(
    ({ protocolName }) => protocolName === (card.transport ?? protocolName),
  );
  const factory = new ClientFactory({ transports, cardResolver: new DefaultAgentCardResolver(options) });
  return factory.createFromAgentCard(document as unknown as AgentCard);
}

/** The path goes below that of `url`, which may also be the agent card's own address. */
function cardUrl({ url, relativeCardPath }: A2aCard): URL {
  const base = new URL(url);
  if (relativeCardPath === undefined && base.pathname.endsWith(".json")) return base;
  const path = (relativeCardPath ?? AGENT_CARD_PATH).replace(/^\//, "");
  return new URL(`${base.pathname.replace(/\/$/, "")}/${path}`, base);
}

/** The card's headers go to the origin of its `url` alone, wherever a redirect or the remote card points. */
export function fetchFor(card: A2aCard, env: Env): typeof fetch {
  const { origin } = new URL(card.url);
  const limits = { silenceSeconds: card.requestTimeoutSeconds, mostBytes: MOST_RESPONSE_BYTES };
  const request = createFetch(new HttpClient(env), limits);

  async function send(url: URL, init: RequestInit, redirects: number): Promise<Response> {
    const { method = "GET", signal } = init;
    const headers = { ...(url.origin === origin && card.headers), ...(init.headers as Record<string, string>) };
    const body = init.body as string | undefined;
    const response = await request(url, { method, headers, body, signal, redirect: "manual" });
    const { status } = response;
    const location = status >= 300 && status < 400 && response.headers.get("location");
    const isAway = status === 502 || status === 504;
    if (!location && !isAway && status !== 401) return response;
    await response.body?.cancel();
    // A proxy that cannot reach the agent is as good as no connection.
    if (isAway) throw new TypeError("fetch failed", { cause: { code: `HTTP ${status}` } });
    if (!location) {
      const elsewhere = `The card's "headers" go only to ${origin}`;
      throw new Error(
        `${url.origin} refused the call (HTTP 401). ${url.origin === origin ? 'See "headers"' : elsewhere}`,
      );
    }
    if (redirects === MOST_REDIRECTS) throw new Error(`it redirected more than ${MOST_REDIRECTS} times`);
    return send(new URL(location, url), init, redirects + 1);
  }
  return (url, init = {}) => send(new URL(String(url)), init, 0);
}

/** `fetch` refuses these too, but quotes them as it does. */
export function checkSecrets({ name, source, url, headers }: A2aCard): void {
  const refusal = (reason: string): Error => new AgentServeError("invalid_card", reason, { place: source ?? name });
  const { username, password } = new URL(url);
  if (username || password) throw refusal('"url" cannot hold a user name or a password. Send them in "headers".');
  for (const header of Object.entries(headers)) {
    try {
      new Headers([header]);
    } catch {
      throw refusal(`The header "${header[0]}" has a character that HTTP does not allow.`);
    }
  }
}
