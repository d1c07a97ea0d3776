import { existsSync } from "node:fs";
import { hashOf } from "../../base/digest.ts";
import { AgentServeError } from "../../base/errors.ts";
import { resolvePath } from "../files/files.ts";
import { splitCommandLine } from "./command-line.ts";

export type ServerAddress =
  | { readonly transport: "http" | "sse"; readonly url: string }
  | { readonly transport: "stdio"; readonly command: string; readonly args: readonly string[] };

const SCRIPT = /\.(py|[cm]?[jt]s)$/i;

// A scheme or a port (a drive has one letter), `//host`, `www.`, an IP address, or `localhost`.
const MEANT_AS_URL = /^([a-z][\w+.-]+:|https?\/|\/\/|www\.|\[|\d+(\.\d+){3}([:/]|$)|localhost(\/|$))/i;
const HOST_AND_PATH = /^[\w-]+(\.[\w-]+)*\.[a-z]{2,}\//i;

export function webUrl(text: string): URL | undefined {
  return /^https?:\/\/\S+$/i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
}

export function urlAddress(url: string, transport?: "http" | "sse"): ServerAddress {
  const parsed = webUrl(url);
  if (!parsed) {
    const variable = /\$\{(\w+)\}/.exec(url)?.[1];
    const hint = variable ? `Set ${variable}.` : "It must start with http:// or https://.";
    throw new AgentServeError("invalid_input", "This is not a valid URL.", { hint });
  }
  return { transport: transport ?? (/\/sse\/?$/.test(parsed.pathname) ? "sse" : "http"), url };
}

/** A path, or the name of a script, is made absolute from the first of `folders` that has it. */
export function commandAddress([command, ...args]: readonly string[], folders: readonly string[]): ServerAddress {
  if (!command) throw new AgentServeError("invalid_input", "The command is empty.");
  // Checked first, since other messages quote the command, and the value is often a key.
  if (/^\w+=/.test(command)) {
    const hint = 'No shell runs it. Set variables under the server\'s "env".';
    throw new AgentServeError("invalid_input", "The command starts by setting a variable.", { hint });
  }
  const places = MEANT_AS_URL.test(command) ? [] : folders.map((folder) => resolvePath(folder, command));
  const isPath = /[/\\]/.test(command);
  const found = isPath || SCRIPT.test(command) ? places.find((place) => existsSync(place)) : undefined;
  if (places.length === 0 || (!found && HOST_AND_PATH.test(command))) {
    const hint = "Give a server's address as a URL that starts with http:// or https://, and a file as ./name.";
    throw new AgentServeError("invalid_input", "This looks like a URL, so it is not run as a command.", { hint });
  }
  if (!found && /^[^\s/\\]+\s/.test(command)) {
    const hint = 'Put the arguments in "args", or write the whole line as "target".';
    throw new AgentServeError("invalid_input", "The command must be a program alone.", { hint });
  }
  return { transport: "stdio", command: found ?? (isPath ? places[0] : undefined) ?? command, args };
}

/** Reads the shorthand: a URL, `@scope/package args`, or a command line. */
export function targetAddress(target: string, folders: readonly string[]): ServerAddress {
  if (/^https?:\/\//i.test(target)) return urlAddress(target);
  const words = splitCommandLine(target);
  return commandAddress(target.startsWith("@") ? ["npx", ...words] : words, folders);
}

const OPTIONS_WITH_VALUE = ["-p", "--package", "--from"];

/** The name of a server that was given none, as fast-agent makes it, since prompts name its tools. */
export function serverName(address: ServerAddress, isTaken: (name: string) => boolean): string {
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
  return [short, port, path || hashOf(url, "hex", "md5").slice(0, 8)].filter(Boolean).join("_");
}

function commandName(command: string, args: readonly string[]): string {
  const launched = ["npx", "uvx"].includes(command)
    ? args.find((arg, at) => !arg.startsWith("-") && !OPTIONS_WITH_VALUE.includes(args[at - 1] ?? ""))
    : undefined;
  const base = (launched?.replace(/(?<=.)@[^/@]*$/, "") ?? command).split(/[/\\]/).at(-1) ?? "";
  const slug = base.toLowerCase().replace(/[^a-z0-9_-]+/g, "-");
  return /[a-z0-9](.*[a-z0-9])?/.exec(slug)?.[0] ?? "mcp-server";
}
