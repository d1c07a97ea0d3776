import { existsSync } from "node:fs";
import { AgentServeError } from "../../base/errors.ts";
import { resolvePath } from "../files/files.ts";
import { splitCommandLine } from "./command-line.ts";

export type Address =
  | { readonly transport: "http" | "sse"; readonly url: string }
  | { readonly transport: "stdio"; readonly command: string; readonly args: readonly string[] };

const SCRIPT = /\.(py|[cm]?[jt]s)$/i;

// A scheme or a port (a drive has one letter), `//host`, `www.`, an IP address, or `localhost`.
const MEANT_AS_URL = /^([a-z][\w+.-]+:|https?\/|\/\/|www\.|\[|\d+(\.\d+){3}([:/]|$)|localhost(\/|$))/i;
const HOST_AND_PATH = /^[\w-]+(\.[\w-]+)*\.[a-z]{2,}\//i;

export function webUrl(text: string): URL | undefined {
  return /^https?:\/\/\S+$/i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
}

export function urlAddress(url: string, transport?: "http" | "sse"): Address {
  const parsed = webUrl(url);
  if (!parsed) {
    const variable = /\$\{(\w+)\}/.exec(url)?.[1];
    const hint = variable ? `Set ${variable}.` : "It must start with http:// or https://.";
    throw new AgentServeError("invalid_input", "This is not a valid URL.", { hint });
  }
  return { transport: transport ?? (/\/sse\/?$/.test(parsed.pathname) ? "sse" : "http"), url };
}

/** A path, or the name of a script, is made absolute from the first of `folders` that has it. */
export function commandAddress([command, ...args]: readonly string[], folders: readonly string[]): Address {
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
export function targetAddress(target: string, folders: readonly string[]): Address {
  if (/^https?:\/\//i.test(target)) return urlAddress(target);
  const words = splitCommandLine(target);
  return commandAddress(target.startsWith("@") ? ["npx", ...words] : words, folders);
}
