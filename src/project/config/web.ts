import { choiceHint } from "../../base/errors.ts";
import type { Report } from "../files/problem.ts";
import type { Config, SearchUpstream } from "./config.ts";
import type { ConfigFields } from "./config-schema.ts";
import type { Settings } from "./settings.ts";

type Servers = Pick<Config, "servers"> & Pick<Settings, "serverProblems">;

/** The `web:` block. Without `--allow-web` nothing searches, so a fault in the search server stops nothing. */
export function toWeb(
  fields: ConfigFields["web"],
  servers: Servers,
  isAllowed: boolean,
  report: Report,
): Config["web"] {
  const allowHosts = fields.allow_hosts.flatMap((entry, at) => {
    const [, wildcard = "", host = "", port] =
      /^(?:https?:\/\/)?(\*\.)?([^*/@?#]+?)(?::(\d+))?\/?$/i.exec(isIPv6(entry) ? `[${entry}]` : entry) ?? [];
    const name = URL.parse(`http://${host}`)?.hostname.replace(/\.$/, "");
    if (name) return `${wildcard}${name}${port ? `:${Number(port)}` : ""}`;
    const hint = "Write wiki.corp, wiki.corp:8080, *.corp or an IP address, with no path.";
    report.error(["web", "allow_hosts", at], "invalid_field", `"${entry}" in web.allow_hosts is not a host.`, hint);
    return [];
  });
  return {
    isAllowed,
    allowHosts,
    search: fields.search ? searchUpstream(fields.search, servers, isAllowed, report) : undefined,
  };
}

function isIPv6(entry: string): boolean {
  return /^[\da-f]*:[\da-f]*:[\da-f:.]*$/i.test(entry);
}

/** `named` is a server, or one of its tools as an agent would call it. */
function searchUpstream(
  named: string,
  { servers, serverProblems }: Servers,
  isAllowed: boolean,
  report: Report,
): SearchUpstream | undefined {
  const names = [...serverProblems.keys()];
  const name = names.includes(named) ? named : names.find((each) => named.startsWith(`${each}__`));
  if (name === undefined) {
    report.error(["web", "search"], "invalid_field", `No server is called "${named}".`, choiceHint(named, names));
    return undefined;
  }
  const server = servers[name];
  for (const { message, hint } of isAllowed ? (serverProblems.get(name)?.errors ?? []) : []) {
    report.error(["web", "search"], "invalid_server", `The search server "${name}" cannot be used. ${message}`, hint);
  }
  return server && { server, tool: named.slice(name.length + 2) || undefined };
}
