import { existsSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { AgentServeError } from "../base/errors.ts";
import { assembleProject } from "./assemble-project.ts";
import type { AgentCard } from "./cards/card.ts";
import type { ServerConfig } from "./config/config.ts";
import { SourceFiles } from "./files/files.ts";
import type { Problem, Project, ProjectOptions } from "./project.ts";
import { type ProjectDraft, readProject } from "./read-project.ts";
import { fenceAround, notTaken } from "./sources.ts";

/**
 * Loads again. The result can always be served: a card whose edit is broken keeps its last good version, and `errors`
 * says what is wrong. Cards and servers that did not change are the same objects as before.
 */
export async function reloadProject(options: ProjectOptions, previous: Project): Promise<Project> {
  const { isFenced } = previous.origin;
  const admit = isFenced ? fenceAround(previous) : undefined;
  const files = new SourceFiles(admit);
  try {
    const given = { ...options, skipInvalid: false };
    const next = bestOf(await readProject(given, previous.workspace, previous.origin.drafts, files), options, previous);
    if (isFenced && next.home !== previous.home) throw notTaken(next.home);
    for (const [path, real] of next.sources) admit?.(path, real);
    // A source stays one, since a card that is broken for now may need it again.
    const sources = existing([...previous.sources, ...next.sources]);
    return { ...next, sources, origin: { ...next.origin, isFenced: isFenced || next.origin.isFenced } };
  } catch (thrown) {
    if (!(thrown instanceof AgentServeError)) throw thrown;
    return {
      ...previous,
      errors: [{ file: thrown.place, code: thrown.code, message: thrown.reason, hint: thrown.hint }],
      sources: existing([...previous.sources]),
      origin: { ...previous.origin, isStale: () => files.changed() },
    };
  }
}

/** The sandbox cannot make a missing file read-only, so one that comes back may be a command's. */
function existing(sources: readonly [string, string][]): Map<string, string> {
  return new Map(sources.filter(([, real]) => existsSync(real)));
}

function bestOf(reading: ProjectDraft, options: ProjectOptions, previous: Project): Project {
  const lastGood = previous.origin.drafts;
  const fresh = assembleProject(reading);
  if (fresh.errors.length === 0) return keepUnchanged(fresh, previous);

  const faulty = new Set(fresh.errors.map(({ file }) => file));
  const drafts = reading.drafts.map((draft) => (faulty.has(draft.source) && lastGood.get(draft.source ?? "")) || draft);
  const mended = assembleProject({ ...reading, drafts });
  const isLost = ({ source = "" }): boolean => lastGood.has(source) && !mended.origin.drafts.has(source);
  const isUsable =
    reading.problems.errors.length === 0 && !drafts.some(isLost) && mended.cards.some(({ isDefault }) => isDefault);
  const project = isUsable
    ? keepUnchanged(mended, previous)
    : { ...previous, origin: { ...previous.origin, isStale: fresh.origin.isStale } };
  const isSkipped = ({ file = "" }: Problem): boolean => !!options.skipInvalid && isUsable && !lastGood.has(file);
  return {
    ...project,
    errors: fresh.errors.filter((problem) => !isSkipped(problem)),
    warnings: [...fresh.errors.filter(isSkipped), ...fresh.warnings],
  };
}

/** Connections and compiled graphs are kept by the identity of a server and of a card. */
function keepUnchanged(project: Project, previous: Project): Project {
  const oldCards = new Map(previous.cards.map((card) => [card.name, card]));
  const oldServers = new Map(Object.entries(previous.config.servers));
  const same = <T>(fresh: T, old: T | undefined): T => (old && isDeepStrictEqual(fresh, old) ? old : fresh);
  const serversOf = (card: AgentCard | undefined): ServerConfig[] =>
    card?.type === "agent" ? card.servers.map(({ server }) => server) : [];

  const cards = project.cards.map((card) => {
    const old = oldCards.get(card.name);
    if (card.type !== "agent") return same(card, old);
    const servers = card.servers.map((use) => {
      const own = serversOf(old).find(({ name }) => name === use.server.name);
      return { ...use, server: same(same(use.server, own), oldServers.get(use.server.name)) };
    });
    return same({ ...card, servers }, old);
  });
  const servers = Object.entries(project.config.servers).map(([name, server]) => [
    name,
    same(server, oldServers.get(name)),
  ]);
  const config = same({ ...project.config, servers: Object.fromEntries(servers) }, previous.config);
  return { ...project, cards, config, env: same(project.env, previous.env) };
}
