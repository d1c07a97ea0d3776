import { basename, dirname, isAbsolute, resolve } from "node:path";
import type { AgentCard } from "./cards/card.ts";
import type { Config, ServerConfig } from "./config/config.ts";
import { realPathOf } from "./files/files.ts";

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
  const distinct = [...new Set([...paths, ...modulesOf(cards, config)])].filter((path) => isAbsolute(path));
  return new Map(distinct.map((path) => [path, realPathOf(path)]));
}

function programsOf(server: ServerConfig): string[] {
  if (server.transport !== "stdio") return [];
  const scripts = server.args.filter((word) => SCRIPT.test(word));
  return [server.command, ...scripts.map((script) => resolve(server.cwd ?? "", script))];
}
