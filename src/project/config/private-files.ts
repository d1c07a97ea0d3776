import type { AgentCard } from "../cards/card.ts";
import type { Config } from "./config.ts";

/** The files of a SQLite store, which holds every caller's history. */
export function storeFiles(url: string | undefined): string[] {
  const file = /^sqlite:(?:\/\/)?(.+)$/i.exec(url ?? "")?.[1];
  return file ? ["", "-wal", "-shm", "-processes"].map((ending) => file + ending) : [];
}

/** The files of the cards that set a key, a header or a program's environment. */
export function cardsWithSecrets(cards: readonly AgentCard[], config: Config): string[] {
  const secretsOf = (card: AgentCard): object[] => {
    if (card.type === "a2a") return [card.headers];
    if (card.type !== "agent") return [];
    const own = card.servers.map(({ server }) => server).filter((server) => server !== config.servers[server.name]);
    return [...own, ...card.httpTools].map((it) => ("headers" in it ? it.headers : "env" in it ? it.env : {}));
  };
  const holdsSecret = (card: AgentCard): boolean =>
    ("apiKey" in card && !!card.apiKey) || secretsOf(card).some((values) => Object.keys(values).length > 0);
  return cards.filter(holdsSecret).flatMap(({ source }) => source ?? []);
}
