import { BlockList, isIP } from "node:net";

/** The proxy that `HTTP_PROXY` or `HTTPS_PROXY` names for `url`. This machine is never reached through one. */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv): URL | undefined {
  const variable = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const named = (env[variable.toLowerCase()] || env[variable])?.trim();
  if (!named) return undefined;
  const direct = `localhost,127.0.0.0/8,0.0.0.0,::1,${env.no_proxy || env.NO_PROXY || ""}`.toLowerCase();
  if (direct.split(/[\s,;]+/).some((entry) => entry !== "" && covers(entry, url))) return undefined;
  const proxy = URL.parse(named.includes("://") ? named : `http://${named}`);
  // The value is not quoted, as it may hold a password.
  if (!proxy || !/^https?:$/.test(proxy.protocol)) throw new Error(`${variable} is not an http:// or https:// URL`);
  return proxy;
}

/** A URL's host as sockets and resolvers take it: with no brackets around an IPv6 address, and no final dot. */
export function hostOf({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$|\.$/g, "");
}

export function portOf({ port, protocol }: URL): number {
  return Number(port) || (protocol === "https:" ? 443 : 80);
}

/** An entry of `NO_PROXY` is `*`, a domain with all below it, an address or a subnet, with or without a port. */
function covers(entry: string, url: URL): boolean {
  const [, name = entry, port] = /^\[(.+)\](?::(\d+))?$/.exec(entry) ?? /^([^:]+):(\d+)$/.exec(entry) ?? [];
  if (port && Number(port) !== portOf(url)) return false;
  const host = hostOf(url);
  const [address = "", bits] = name.split("/");
  if (!isIP(address)) return name === "*" || `.${host}`.endsWith(`.${name.replace(/^\*?\.|\.$/g, "")}`);
  const [family, width] = isIP(address) === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  const prefix = bits ? Number.parseInt(bits, 10) : width;
  if (isIP(host) !== isIP(address) || !(prefix >= 0 && prefix <= width)) return false;
  const subnet = new BlockList();
  subnet.addSubnet(address, prefix, family);
  return subnet.check(host, family);
}
