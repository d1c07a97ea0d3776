import { setMaxListeners } from "node:events";
import { messageOf } from "../base/errors.ts";
import { once } from "../base/once.ts";
import type { AppCard } from "../project/cards/card.ts";
import type { Store, StoreSource } from "../store/store.ts";
import { storeSource } from "../store/store-source.ts";
import { Catalog } from "./catalog.ts";
import { conversationsOf } from "./conversations.ts";
import { Dispatcher } from "./dispatcher.ts";
import type { Engine } from "./engine.ts";
import type { Harness, HarnessOptions } from "./harness.ts";
import { Instances } from "./instances.ts";
import { runsOf } from "./runs.ts";
import { sessionsOf } from "./sessions.ts";

const IDLE_TIMEOUT_SECONDS = 1800;
const RETENTION_SECONDS = 7 * 24 * 3600;
const PRUNE_MS = 3600_000;

/** Long enough for a client that has just started us to list the tools first. */
const BACKGROUND_DELAY_MS = 250;

export function createHarness(options: HarnessOptions): Harness {
  const { log, scope = "shared", resume = false } = options;
  const idleMs = (options.idleTimeoutSeconds ?? IDLE_TIMEOUT_SECONDS) * 1000;
  const retentionMs = (options.retentionSeconds ?? RETENTION_SECONDS) * 1000;
  const closing = new AbortController();
  // Any number of requests may wait on it at once.
  setMaxListeners(0, closing.signal);
  const reloadListeners = new Set<() => void>();
  const timers: NodeJS.Timeout[] = [];
  let catalog = new Catalog(options.project);
  let app: readonly AppCard[] = [];
  let loadedEngine: Engine | undefined;

  const engine = once(async () => {
    const { Engine } = await import("./engine.ts");
    loadedEngine = new Engine(options.project, log);
    return loadedEngine;
  });
  const unopened = storeSource({ url: options.store, home: options.project.home, log });
  const source: StoreSource = {
    kind: unopened.kind,
    exists: () => unopened.exists(),
    open: once(async () => look(await unopened.open())),
    close: () => unopened.close(),
  };
  const most = options.project.config.limits.maxSessions;
  const instances = new Instances({ scope, source, log, resume, idleMs, retentionMs, most });
  const dispatcher = new Dispatcher(options, {
    log,
    instances,
    retentionMs,
    engine,
    store: source.open,
    closing: closing.signal,
  });

  /** Keeps an eye on a store that has just been opened. */
  function look(store: Store): Store {
    store.watchRuns({
      accepts: (agent) => options.adoptRuns === true && !dispatcher.draining && catalog.has(agent),
      adopted: (run) => void dispatcher.adopt(catalog, run, store),
      signalled: (id, signal) => dispatcher.deliver(id, signal),
      lost: (id) => dispatcher.lose(id),
    });
    // A one-off command does not know the retention of the server whose store it reads.
    if (!options.adoptRuns && options.retentionSeconds === undefined) return store;
    const prune = (): void => {
      const cutoff = { before: Date.now() - retentionMs, sessionsBefore: instances.sessionCutoff };
      store
        .prune(cutoff)
        .catch((error) => log.warn(`Old conversations and runs could not be removed: ${messageOf(error)}`));
    };
    timers.push(setInterval(prune, Math.min(retentionMs / 2, PRUNE_MS)).unref());
    prune();
    return store;
  }

  async function inBackground(): Promise<void> {
    const { reportChoice, warnOfModels } = await import("./model-warnings.ts");
    const { models } = await engine();
    await reportChoice(catalog.project.cards, models, log);
    if (!options.attended) await warnOfModels(catalog.project.cards, models, log);
  }

  const close = once(async () => {
    await dispatcher.drain(0);
    closing.abort();
    for (const timer of timers) clearTimeout(timer);
    await Promise.all([instances.close(), loadedEngine?.close()]);
    await source.close();
  });

  return {
    scope,
    retentionSeconds: retentionMs / 1000,
    replicated: source.kind === "postgres",
    get project() {
      return catalog.project;
    },
    runs: runsOf(dispatcher, source),
    sessions: sessionsOf(instances, source),
    conversations: conversationsOf(instances, source),
    agents: (principal) => catalog.visibleTo(principal),
    run: (request) => dispatcher.start(catalog, request),

    async describe(agent, asker, { connect = false, host } = {}) {
      const now = catalog;
      const card =
        (asker === "operator" && now.card(agent)) ||
        now.find(agent, asker === "operator" ? { name: asker } : asker).card;
      const { describeAgent } = await import("./describe-agent.ts");
      return describeAgent(card, (await engine()).roster(now), { connect, host, signal: closing.signal });
    },

    async start() {
      if (options.project.config.harnessApp) {
        app = await (await import("../agents/app.ts")).loadApp(catalog.project);
        catalog = new Catalog(catalog.project, app);
      }
      if (options.store !== undefined && source.exists()) await source.open();
      if (
        catalog.project.cards.some((card) => card.type === "agent" && (card.hooks.on_start || card.hooks.on_shutdown))
      ) {
        await (await engine()).startHooks();
      }
      const warn = (error: unknown): void => log.warn(messageOf(error));
      const later = (): void => {
        inBackground().catch(warn);
        if (options.adoptRuns && source.exists()) source.open().catch(warn);
      };
      timers.push(setTimeout(later, BACKGROUND_DELAY_MS).unref());
    },

    reload(project) {
      catalog = new Catalog(project, app);
      for (const listener of reloadListeners) listener();
    },
    onReload(listener) {
      reloadListeners.add(listener);
      return () => reloadListeners.delete(listener);
    },

    async ready() {
      dispatcher.refuseIfDraining();
      if (source.exists()) await (await source.open()).ping();
    },
    stats() {
      const { running, queued, waiting } = dispatcher.pool.counts;
      return {
        running,
        queued,
        waiting,
        sessions: instances.sessionCount,
        upstreams: loadedEngine?.upstreamStates() ?? [],
      };
    },
    drain: (seconds) => dispatcher.drain(seconds),
    close,
  };
}
