import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { untilAborted } from "../base/abort.ts";
import { AgentServeError, systemCodeOf } from "../base/errors.ts";
import { clip } from "../base/text.ts";
import { createFetch, type FetchOptions, reasonOf } from "./fetch.ts";
import { HttpClient } from "./http-client.ts";
import { hostOf, portOf } from "./proxy.ts";
import { type Body, readBody } from "./read-body.ts";

/** The part of a project that decides what may be fetched, and how. */
interface Settings {
  readonly env: NodeJS.ProcessEnv;
  readonly config: { readonly web: { readonly allowHosts: readonly string[] } };
}

type Resolve = (host: string) => Promise<readonly LookupAddress[]>;

interface Options {
  readonly signal: AbortSignal;
  readonly mostBytes: number;
  readonly accept?: string;
  readonly resolve?: Resolve;
}

export interface Fetched extends Body {
  /** After redirects. */
  readonly url: string;
  readonly status: number;
}

const MOST_REDIRECTS = 10;
const ALLOW_HINT = "The operator can list the host in the config's web.allow_hosts.";

/** A GET of a URL that a model or a caller chose, and so must not lead into the operator's own network. */
export async function fetchPublic(url: string, { env, config }: Settings, options: Options): Promise<Fetched> {
  const { signal, mostBytes, accept = "*/*", resolve = (host) => lookup(host, { all: true }) } = options;
  const first = URL.parse(url);
  if (!first) throw refused(`"${clip(url, 200)}" is not a URL.`, "Give a whole one, such as https://example.com/page.");
  // Its own, so that no connection is reused which the guard has not seen opened.
  const client = new HttpClient(env);
  try {
    const fetch = createFetch(client, { admit: addressGuard(config.web.allowHosts, resolve) });
    const response = await fetch(first, { signal, headers: { accept } });
    const body = await readBody(response, (size) => {
      if (size > mostBytes)
        throw new AgentServeError("limit_reached", `The response is over the limit of ${mostBytes} bytes.`);
    });
    return { ...body, url: response.url, status: response.status };
  } catch (error) {
    if (signal.aborted || error instanceof AgentServeError) throw error;
    throw refused(`The request to ${first.host} failed: ${reasonOf(error)}.`);
  } finally {
    client.close();
  }
}

/** Gives the addresses that it has checked, to be the only ones used. */
export function addressGuard(allowHosts: readonly string[], resolve: Resolve): NonNullable<FetchOptions["admit"]> {
  return async (url, redirects, signal) => {
    const subject = redirects > 0 ? `The redirect to ${url.host || url.protocol}` : url.host || url.protocol;
    if (!/^https?:$/.test(url.protocol)) throw refused(`${subject} is refused: only http and https are fetched.`);
    if (redirects > MOST_REDIRECTS) throw refused(`There were more than ${MOST_REDIRECTS} redirects.`);
    const host = hostOf(url);
    if (allowHosts.some((entry) => lists(entry, url))) return undefined;
    const finding = isIP(host) ? Promise.resolve([{ address: host, family: isIP(host) }]) : resolve(host);
    // A name that only a proxy knows is most likely one of the operator's own.
    const looking = finding.catch((error: unknown) => {
      throw refused(
        `${subject} is refused: its address was not found (${systemCodeOf(error)}).`,
        "If only a proxy knows it, the operator can list it in the config's web.allow_hosts.",
      );
    });
    const [address, ...more] = await (signal ? untilAborted(looking, signal) : looking);
    if (address && [address, ...more].every((each) => isPublic(each.address))) return [address, ...more];
    throw refused(`${subject} is refused: it is a private, loopback or link-local address.`, ALLOW_HINT);
  };
}

/** An entry is a host or `*.domain`, as a URL spells it, with or without a port. */
function lists(entry: string, url: URL): boolean {
  const host = url.hostname.replace(/\.$/, "");
  const names = [host, `${host}:${portOf(url)}`];
  return names.some((name) => (entry.startsWith("*.") ? name.endsWith(entry.slice(1)) : name === entry));
}

function isPublic(address: string): boolean {
  const parsed = ipaddr.process(address);
  if (parsed.kind() === "ipv4") return parsed.range() === "unicast";
  // On a network with NAT64, this is how every IPv4 address looks.
  if (parsed.match(ipaddr.parseCIDR("64:ff9b::/96"))) return isPublic(parsed.toByteArray().slice(12).join("."));
  return parsed.range() === "unicast" && parsed.match(ipaddr.parseCIDR("2000::/3"));
}

function refused(reason: string, hint?: string): AgentServeError {
  return new AgentServeError("invalid_input", reason, { hint });
}
