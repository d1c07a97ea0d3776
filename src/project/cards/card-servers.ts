import { join } from "node:path";
import { choiceHint } from "../../base/errors.ts";
import { isJsonObject } from "../../base/json.ts";
import type { ServerConfig } from "../config/config.ts";
import { inProcessServer, parseServer } from "../config/server.ts";
import { serverName } from "../config/server-address.ts";
import { configuredServer } from "../config/settings.ts";
import { fieldOf } from "../files/fields.ts";
import { type Path, reportUnder } from "../files/problem.ts";
import type { ServerUse } from "./card.ts";
import type { CardFields } from "./card-schema.ts";
import { type CardContext, type NamedInput, startsOf } from "./draft.ts";

const FILTERS = ["tools", "resources", "prompts"] as const;

/** The upstreams of a card, configured and its own, each with its filters. */
export function cardServers(fields: CardFields<"agent">, input: NamedInput, context: CardContext): ServerUse[] {
  const { settings, report, folder } = context;
  const defaults = settings.serverDefaults;
  const isOne = isOneServer(fields.mcp_connect);
  const own = Object.entries(isOne ? [fields.mcp_connect] : fields.mcp_connect);
  const isList = isOne || Array.isArray(fields.mcp_connect);
  const servers = new Map<string, ServerConfig | undefined>(input.servers?.map((server) => [server.name, server]));
  const addOwn = (name: string, server: ServerConfig | undefined, at: Path): void => {
    if (servers.has(name) || (fields.servers.includes(name) && settings.serverProblems.has(name))) {
      report.error(at, "invalid_server", `The card has two servers called "${name}".`, "Rename one of them.");
    }
    servers.set(name, server);
  };

  for (const [key, block] of own) {
    const at = isOne ? ["mcp_connect"] : ["mcp_connect", key];
    const written = (path: Path): string | undefined => context.written?.([...at, ...path]);
    const isTaken = (name: string): boolean => servers.has(name) || fields.servers.includes(name);
    const serverContext = {
      defaults: { ...defaults, workspace: startFor(block, context) },
      folder,
      written,
      report: reportUnder(report, ...at),
    };
    const server = parseServer(isList ? (address) => serverName(address, isTaken) : key, block, serverContext);
    addOwn(server?.name ?? key, server, at);
  }
  const inCode = !input.source && isJsonObject(input.data.code_servers) ? input.data.code_servers : {};
  for (const [name, create] of Object.entries(inCode)) {
    if (typeof create === "function")
      addOwn(name, inProcessServer(name, create as () => unknown, { defaults, report }), []);
    else report.error([], "invalid_server", `The server "${name}" must be a function that makes an MCP server.`);
  }
  const listed = fields.servers.map(
    (name, at) =>
      [
        name,
        servers.has(name) ? servers.get(name) : configuredServer(name, settings, report, ["servers", at]),
      ] as const,
  );
  const all = new Map([...listed, ...servers]);

  for (const filter of FILTERS) {
    for (const name of Object.keys(fields[filter]).filter((server) => !all.has(server))) {
      const message = `"${filter}" names the server "${name}", which this card does not use.`;
      const isKnown = settings.serverProblems.has(name) || all.size === 0;
      const hint = isKnown ? 'List it under "servers".' : choiceHint(name, [...all.keys()]);
      // Going on would leave the server that was meant unfiltered.
      report.error([filter, name], "unknown_server", message, hint);
    }
  }
  return [...all].flatMap(([name, server]) => {
    const filters = FILTERS.filter((filter) => Object.hasOwn(fields[filter], name));
    return server ? [{ server, ...Object.fromEntries(filters.map((filter) => [filter, fields[filter][name]])) }] : [];
  });
}

/** A server of a repository's card starts where its script is found, and any other in the workspace. */
function startFor(block: unknown, context: CardContext): string {
  const { settings, files } = context;
  const scripts = settings.repository
    ? (JSON.stringify(block)?.match(/[\w./-]{1,200}\.(py|[cm]?[jt]s|sh|rb)\b/g) ?? [])
    : [];
  const holdsOne = (start: string): boolean => scripts.some((script) => files.isFile(join(start, script)));
  return startsOf(context).find(holdsOne) ?? settings.workspace;
}

/** Read as servers by name, one server's fields would each be run as a command, its token among them. */
function isOneServer(block: unknown): boolean {
  return isJsonObject(block) && ["target", "url", "command"].some((key) => typeof fieldOf(block, key) === "string");
}
