import { createHash } from "node:crypto";
import type { Address } from "./server-address.ts";

const OPTIONS_WITH_VALUE = ["-p", "--package", "--from"];

/** The name of a server that was given none, as fast-agent makes it, since prompts name its tools. */
export function serverName(address: Address, isTaken: (name: string) => boolean): string {
  const base = address.transport === "stdio" ? commandName(address.command, address.args) : urlName(address.url);
  let name = base;
  for (let number = 1; isTaken(name); number++) name = `${base}_${number}`;
  return name;
}

function urlName(url: string): string {
  const { hostname, port, pathname } = new URL(url);
  const clean = (text: string): string => text.replace(/[^A-Za-z0-9]/g, "_");
  const host = clean(hostname.replace(/^\[|\]$/g, ""));
  const short = host.length > 15 ? host.slice(0, 9) + host.slice(-5) : host;
  if (!/^(localhost|[\d.]+|\[.*\])$/.test(hostname)) return short;
  const path = clean(pathname.split("/").filter(Boolean).join("/")).slice(0, 20);
  return [short, port, path || createHash("md5").update(url).digest("hex").slice(0, 8)].filter(Boolean).join("_");
}

function commandName(command: string, args: readonly string[]): string {
  const launched = ["npx", "uvx"].includes(command)
    ? args.find((arg, at) => !arg.startsWith("-") && !OPTIONS_WITH_VALUE.includes(args[at - 1] ?? ""))
    : undefined;
  const base = (launched?.replace(/(?<=.)@[^/@]*$/, "") ?? command).split(/[/\\]/).at(-1) ?? "";
  const slug = base.toLowerCase().replace(/[^a-z0-9_-]+/g, "-");
  return /[a-z0-9](.*[a-z0-9])?/.exec(slug)?.[0] ?? "mcp-server";
}
