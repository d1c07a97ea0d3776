import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../base/errors.ts";
import { SourceFiles } from "./files/files.ts";
import type { Project, ProjectOptions } from "./project.ts";
import { reloadProject } from "./reload-project.ts";
import { modulesOf } from "./sources.ts";

const LEAST_PAUSE_MS = 250;
/** Looking takes at most this share of the time, however many files there are. */
const DUTY = 0.02;
/** Time for an editor to finish a save that takes several steps. */
const SETTLE_MS = 50;

/**
 * Calls `onChange` when a card, an included file, a module or the config has changed. It looks at the files rather than wait for
 * events, which are lost on container mounts, network drives, replaced folders and swapped links.
 */
export function watchProject(
  options: ProjectOptions,
  project: Project,
  onChange: (project: Project) => void,
): { close(): Promise<void> } {
  const closing = new AbortController();
  const pause = (ms: number): Promise<boolean> =>
    sleep(ms, true, { signal: closing.signal, ref: false }).catch(() => false);

  async function watch(): Promise<void> {
    let current = project;
    let known = gistOf(project);
    let wait = LEAST_PAUSE_MS;
    while (await pause(wait)) {
      let next = current;
      try {
        const start = performance.now();
        const isStale = current.origin.isStale();
        wait = Math.max(LEAST_PAUSE_MS, (performance.now() - start) / DUTY);
        if (isStale && (await pause(SETTLE_MS))) next = await reloadProject(options, current);
      } catch (thrown) {
        next = { ...current, errors: [{ code: "unreadable", message: messageOf(thrown) }] };
      }
      const gist = next === current ? known : gistOf(next);
      const isNews = !isDeepStrictEqual(gist, known);
      [current, known] = [next, gist];
      if (isNews && !closing.signal.aborted) onChange(next);
    }
  }

  const watching = watch();
  return {
    close() {
      closing.abort();
      return watching;
    },
  };
}

/** A card only names its modules, so an edit to one shows in nothing but the file. */
function gistOf({ cards, config, env, errors, warnings }: Project): unknown {
  const files = new SourceFiles();
  const edits = modulesOf(cards, config).map((path) => files.stat(path)?.mtimeMs);
  return [cards, config, env, errors, warnings, edits];
}
