import { AgentServeError } from "../../base/errors.ts";
import { itemsOf } from "../files/fields.ts";
import { noProblems, type Problems, reportTo } from "../files/problem.ts";
import { splitCommandLine } from "./command-line.ts";
import type { ServerConfig } from "./config.ts";
import { parseServer } from "./server.ts";
import { serverName } from "./server-address.ts";
import type { Settings } from "./settings.ts";
import { configuredServer } from "./settings.ts";
import { expandText } from "./variables.ts";

/** The servers of `--servers`, `--url`, `--npx`, `--uvx` and `--stdio`, in that order. */
export function flagServers(settings: Settings, problems: Problems): ServerConfig[] {
  const { options, serverDefaults: defaults, serverProblems } = settings;
  const report = reportTo(problems, () => ({ file: "--servers" }));
  const named = new Set(itemsOf(options.servers));
  const servers = [...named].flatMap((name) => (name && configuredServer(name, settings, report, [])) || []);
  const urls = (options.urls ?? []).flatMap(itemsOf);
  if (urls.length === 0 && (options.auth || options.clientMetadataUrl)) {
    const file = options.auth ? "--auth" : "--client-metadata-url";
    const hint = options.auth ? "It is sent to upstreams. To protect this server, use --token." : undefined;
    problems.warnings.push({ file, code: "ignored_flag", message: "This has no effect without --url.", hint });
  }

  const add = (place: string, block: object): void => {
    const found = noProblems();
    const isTaken = (name: string): boolean => serverProblems.has(name) || servers.some((one) => one.name === name);
    const context = { defaults, report: reportTo(found, () => ({})) };
    const fields = { ...block, protocol_mode: options.mcpProtocol };
    const server = parseServer((address) => serverName(address, isTaken), fields, context);
    const [fault] = found.errors;
    if (!server) throw new AgentServeError("usage", fault?.message ?? "", { place, hint: fault?.hint });
    servers.push(server);
  };
  for (const url of urls) {
    add("--url", { url, access_token: token(settings), auth: { client_metadata_url: options.clientMetadataUrl } });
  }
  for (const launcher of ["npx", "uvx", "stdio"] as const) {
    const line = options[launcher];
    if (line === undefined) continue;
    const words = wordsOf(line, `--${launcher}`);
    const [command, ...args] = launcher === "stdio" ? words : [launcher, ...words];
    add(`--${launcher}`, { command, args });
  }
  return servers;
}

/** The settings with these servers among the configured ones, so that a card or `login` can name them. */
export function withServers(settings: Settings, added: readonly ServerConfig[]): Settings {
  const servers = { ...settings.config.servers, ...Object.fromEntries(added.map((server) => [server.name, server])) };
  const serverProblems = new Map([
    ...added.map(({ name }) => [name, noProblems()] as const),
    ...settings.serverProblems,
  ]);
  return { ...settings, config: { ...settings.config, servers }, serverProblems };
}

function wordsOf(line: string, place: string): string[] {
  if (!line.trim()) throw new AgentServeError("usage", "The command is empty.", { place });
  try {
    return splitCommandLine(line);
  } catch (cause) {
    throw cause instanceof AgentServeError ? new AgentServeError("usage", cause.reason, { place }) : cause;
  }
}

/** A whole value that names a variable is looked up, which keeps the token out of the process list. */
function token({ options, env }: Settings): string | undefined {
  const written = options.auth?.trim().replace(/^bearer\s+/i, "");
  if (!written || !/^\$(\w+|\{[^{}]+\})$/.test(written)) return written;
  return expandText(written.replace(/^\$(\w+)$/, "$${$1}"), env, (name) => {
    throw new AgentServeError("usage", `The variable ${name} is not set.`, { place: "--auth" });
  });
}
