import { basename, dirname, isAbsolute, relative, resolve } from "node:path";
import { AgentServeError } from "../base/errors.ts";
import type { AgentCard } from "./cards/card.ts";
import type { Config, ServerConfig } from "./config/config.ts";
import { realPathOf } from "./files/files.ts";
import type { Project } from "./project.ts";

/** Counted as a whole, as a new file there would be served. */
const CARD_FOLDERS = ["agents", "agent-cards", "tool-cards"];
const SCRIPT = /\.(py|[cm]?[jt]sx?|sh|rb)$/i;

/** The user's code that runs inside the server. */
export function modulesOf(cards: readonly AgentCard[], { harnessApp }: Config): string[] {
  const refs = cards.flatMap((card) =>
    card.type === "agent" ? [...card.functionTools, ...Object.values(card.hooks)] : [],
  );
  return [...refs, ...(harnessApp ? [harnessApp] : [])].map(({ path }) => path);
}

/** What the server reads or runs after the load, each with its real path. */
export function laterSources(cards: readonly AgentCard[], config: Config): Map<string, string> {
  const paths = cards.flatMap((card) => {
    const folder = dirname(card.source ?? "");
    return [
      CARD_FOLDERS.includes(basename(folder)) ? folder : "",
      card.ui ?? "",
      ...(card.type === "agent"
        ? [...card.skillFolders, ...card.servers.flatMap(({ server }) => programsOf(server))]
        : []),
    ];
  });
  const engines = Object.values(config.acpAgents).flatMap(({ command, args }) => [
    command,
    ...args.filter((word) => SCRIPT.test(word)),
  ]);
  const distinct = [...new Set([...paths, ...engines, ...modulesOf(cards, config)])].filter((path) => isAbsolute(path));
  return new Map(distinct.map((path) => [path, realPathOf(path)]));
}

function programsOf(server: ServerConfig): string[] {
  if (server.transport !== "stdio") return [];
  const scripts = server.args.filter((word) => SCRIPT.test(word));
  return [server.command, ...scripts.map((script) => resolve(server.cwd ?? "", script))];
}

/** The files of the cards that set a key, a header or a program's environment. */
export function cardsWithSecrets(cards: readonly AgentCard[], config: Config): string[] {
  const secretsOf = (card: AgentCard): object[] => {
    if (card.type === "a2a") return [card.headers];
    if (card.type !== "agent") return [];
    const own = card.servers.map(({ server }) => server).filter((server) => server !== config.servers[server.name]);
    const clients = own.flatMap((server) =>
      "auth" in server && server.auth.client?.secret ? [server.auth.client] : [],
    );
    return [
      ...clients,
      ...[...own, ...card.httpTools].map((it) => ("headers" in it ? it.headers : "env" in it ? it.env : {})),
    ];
  };
  const holdsSecret = (card: AgentCard): boolean =>
    ("apiKey" in card && !!card.apiKey) || secretsOf(card).some((values) => Object.keys(values).length > 0);
  return cards.filter(holdsSecret).flatMap(({ source }) => source ?? []);
}

const WRITES = ["write_file", "edit_file", "delete"];

/** Whether an agent may write in the workspace but nowhere else. From a shell with no sandbox, nothing can be kept. */
export function hasConfinedWriter(cards: readonly AgentCard[], sandbox: boolean): boolean {
  return cards.some((card) => {
    if (card.type !== "agent") return false;
    if (card.builtinTools.includes("execute")) return sandbox;
    if (card.engineTools?.some((tool) => WRITES.includes(tool))) return true;
    return card.filesystem === "workspace" && card.builtinTools.some((tool) => WRITES.includes(tool));
  });
}

export function notTaken(place: string | undefined): AgentServeError {
  return new AgentServeError("forbidden", "An agent could have written this, so a reload does not take it.", {
    place,
    hint: "Review it, and restart the server.",
  });
}

/** Gives a check that throws for all but what agents could not write: earlier sources, the home, and what is outside. */
export function fenceAround({ workspace, home, sources }: Project): (path: string, real: string) => void {
  const root = realPathOf(workspace);
  const guarded = new Set([...sources.values(), ...(home ? [realPathOf(home)] : [])]);
  const isWritable = (path: string): boolean =>
    path === root || (!guarded.has(path) && dirname(path) !== path && isWritable(dirname(path)));
  return (path, real) => {
    // Where the path itself is writable it may be a link, which is as good as a copy of any file.
    const written = resolve(root, relative(workspace, path));
    if (sources.get(path) !== real && [path, written, real].some(isWritable)) throw notTaken(path);
  };
}
