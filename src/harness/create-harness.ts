import { setMaxListeners } from "node:events";
import { messageOf } from "../base/errors.ts";
import { once } from "../base/once.ts";
import { type Redact, redactor, secretsIn } from "../base/redact.ts";
import type { AppCard } from "../project/cards/card.ts";
import { refuseEngines } from "../project/config/engines.ts";
import { warnOfSharedMemory } from "../project/memory-warnings.ts";
import { perUserServers } from "../project/per-user-servers.ts";
import type { Project } from "../project/project.ts";
import type { Store, StoreSource } from "../store/store.ts";
import { storeSource } from "../store/store-source.ts";
import { Archive } from "./archive.ts";
import { Catalog } from "./catalog.ts";
import { conversationsOf } from "./conversations.ts";
import { Dispatcher, type DispatcherServices } from "./dispatcher.ts";
import type { FileCopies } from "./file-copies.ts";
import { Governance } from "./governance/governance.ts";
import type { Harness, HarnessOptions } from "./harness.ts";
import { Instances, mintId } from "./instances.ts";
import { StoredMemories } from "./memories.ts";
import { ShownQuestions } from "./questions.ts";
import { runsOf } from "./runs.ts";
import type { Runtime } from "./runtime.ts";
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
  let loadedRuntime: Runtime | undefined;
  let exposure: string | undefined;
  let loadedCopies: FileCopies | undefined;

  const runtime = once(async () => {
    const { Runtime } = await import("./runtime.ts");
    if (options.project.sandbox && options.store !== undefined && records.kind === "sqlite") {
      // A sandbox can hide only what is there when it starts, and the store makes its last file with its first lock.
      const release = await (await records.open()).lock([mintId("sandbox")], closing.signal);
      await release();
    }
    loadedRuntime = new Runtime(options.project, log, records.open);
    return loadedRuntime;
  });
  const asked = options.record ?? options.project.config.record;
  const settings = { log, redact: keyRedactor(options.project) };
  const named = storeSource({ url: options.store, home: options.project.home, ...settings });
  const records = whenOpened(named, options.recordsOnly ? prune : (store) => prune(watch(store)));
  const source = options.recordsOnly ? whenOpened(storeSource(settings), watch) : records;
  const most = options.project.config.limits.maxSessions;
  const instances = new Instances({ scope, source, log, resume, idleMs, retentionMs, most });
  const level = asked ?? (scope === "request" ? "off" : "content");
  const archive = new Archive({ level, keepMs: retentionMs, log, store: records.open, isApart: source !== records });
  const governance = new Governance(options, catalog, records, level !== "off");
  const memories = new StoredMemories(records, source !== records);
  const copies = once(async () => {
    const { FileCopies } = await import("./file-copies.ts");
    loadedCopies = new FileCopies(named.kind === "memory" ? undefined : options.project.home, options.store, log);
    return loadedCopies;
  });
  const services: DispatcherServices = {
    copies: options.copiesFiles ? copies : undefined,
    ...{ log, instances, archive, governance, memories, retentionMs, runtime },
    observers: options.observers ?? [],
    shown: new ShownQuestions(source),
    // A stateless host that asks for nothing keeps the answers of its detached runs, which any replica may be asked for.
    dropsText: asked === "metadata" || asked === "off",
    runsCommand: options.runsCommand ?? ((words) => `agent-serve runs ${words}`),
    catalog: () => catalog,
    store: source.open,
    closing: closing.signal,
  };
  const dispatcher = new Dispatcher(options, services);
  const runs = runsOf(dispatcher, services, source);

  function watch(store: Store): Store {
    store.watchRuns({
      accepts: (agent) => options.adoptRuns === true && !dispatcher.draining && catalog.published(agent) !== undefined,
      adopted: (run) => void dispatcher.adopt(run, store),
      signalled: (id, signal) => dispatcher.deliver(id, signal),
      lost: (id) => dispatcher.lose(id),
      async forget(principal) {
        const theirs = [...dispatcher.live.values()].filter(({ run }) => run.started.principal === principal);
        for (const { run } of theirs) dispatcher.deliver(run.id, { type: "cancel" });
        await Promise.all(theirs.map(({ result }) => result));
        instances.forget(principal);
        await archive.flush();
        archive.forget(principal);
      },
    });
    return store;
  }

  function prune(store: Store): Store {
    // A one-off command does not know the retention of the server whose store it uses.
    const sparesUndated = !options.adoptRuns && options.retentionSeconds === undefined;
    if (sparesUndated && !options.recordsOnly) return store;
    const now = (): void => {
      const [before, auditBefore] = [Date.now() - retentionMs, Date.now() - governance.auditKeepMs];
      store
        .prune({ before, auditBefore, sessionsBefore: instances.sessionCutoff, sparesUndated })
        .then(async () => (await copies()).prune(store, retentionMs))
        .catch((error) => {
          if (!closing.signal.aborted) log.warn(`Old conversations and runs could not be removed: ${messageOf(error)}`);
        });
    };
    timers.push(setInterval(now, Math.min(retentionMs / 2, governance.auditKeepMs / 2, PRUNE_MS)).unref());
    now();
    return store;
  }

  /** Rejects if a hook fails. */
  async function startHooks({ cards }: Project): Promise<void> {
    const hooked = cards.filter((card) => card.type === "agent" && (card.hooks.on_start || card.hooks.on_shutdown));
    if (hooked.length > 0) await (await runtime()).startHooks(hooked);
  }

  async function inBackground(): Promise<void> {
    const { reportChoice, warnOfModels } = await import("./model-warnings.ts");
    const { models } = await runtime();
    await reportChoice(catalog.project.cards, models, log);
    if (!options.attended) await warnOfModels(catalog.project.cards, models, log);
  }

  /** A server builds its indexes ahead of the first search. Each logs its own failure. */
  async function indexKnowledge(): Promise<void> {
    const { project } = catalog;
    for (const card of options.adoptRuns ? project.cards : []) {
      if (card.type !== "agent" || !card.knowledge) continue;
      const bases = await (await runtime()).knowledge();
      if (!closing.signal.aborted)
        await bases
          .get(card.knowledge, project)
          .refresh()
          .catch(() => {});
    }
  }

  const close = once(async () => {
    await dispatcher.drain(0);
    await Promise.all([archive.flush(), governance.close()]);
    closing.abort();
    for (const timer of timers) clearTimeout(timer);
    await Promise.all([instances.close(), loadedRuntime?.close(), loadedCopies?.close()]);
    await Promise.all([source.close(), records.close()]);
  });

  return {
    scope,
    retentionSeconds: retentionMs / 1000,
    replicated: source.kind === "postgres",
    get project() {
      return catalog.project;
    },
    runs,
    runsCommand: services.runsCommand,
    admin: governance,
    sessions: sessionsOf(instances, source),
    conversations: conversationsOf(instances, runs, source),
    memories,
    async connections() {
      const { connectionsOf } = await import("../tools/upstream/oauth/connect.ts");
      return connectionsOf(catalog.project, await (await runtime()).vault(), log);
    },
    agents: (principal) => catalog.visibleTo(principal),
    run: (request) => dispatcher.start(request),

    async describe(agent, asker, { connect = false, host, caller } = {}) {
      const now = catalog;
      const card =
        (asker === "operator" && now.card(agent)) ||
        now.find(agent, asker === "operator" ? { name: asker } : asker).card;
      const { describeAgent } = await import("./describe-agent.ts");
      return describeAgent(card, (await runtime()).roster(now), {
        connect,
        host,
        caller,
        signal: closing.signal,
        principal: asker === "operator" ? undefined : asker,
      });
    },

    async start() {
      if (options.project.config.harnessApp) {
        app = await (await import("../agents/app.ts")).loadApp(catalog.project);
        catalog = new Catalog(catalog.project, app);
        governance.serve(catalog);
      }
      const [perUser] = perUserServers(catalog.project);
      if (perUser && options.adoptRuns) (await (await runtime()).vault()).requireKey(`upstream "${perUser.name}"`);
      await records.check();
      if (options.store !== undefined && source.exists()) await source.open();
      if (!options.attended) warnOfSharedMemory(catalog.project, log);
      await governance.start(runtime);
      await startHooks(catalog.project);
      const warn = (error: unknown): void => log.warn(messageOf(error));
      const later = (): void => {
        inBackground().catch(warn);
        if (!options.isTest) indexKnowledge().catch(warn);
        if (options.adoptRuns && source.exists()) source.open().catch(warn);
      };
      timers.push(setTimeout(later, BACKGROUND_DELAY_MS).unref());
    },

    expose(why) {
      refuseEngines(catalog.project, why);
      exposure = why;
    },
    reload(project, by = "operator") {
      if (exposure) refuseEngines(project, exposure);
      catalog = new Catalog(project, app);
      governance.reloaded(catalog, by);
      startHooks(project).catch((error) => log.warn(messageOf(error)));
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
        upstreams: loadedRuntime?.upstreamStates() ?? [],
      };
    },
    drain: (seconds) => dispatcher.drain(seconds),
    close,
  };
}

/** The source, with `prepare` applied to its store once that is open. */
function whenOpened(source: StoreSource, prepare: (store: Store) => Store): StoreSource {
  return { ...source, open: once(async () => prepare(await source.open())) };
}

/** A shorter value may be an ordinary word, and a resumed run would find it missing from its own steps. */
const SHORTEST_KEY = 12;

/** Blots out provider keys and tokens, should a tool or an error quote one. */
function keyRedactor({ env, config, cards }: Project): Redact {
  const variables = Object.entries(env).filter(([name]) => /(_KEY|TOKENS?)$/i.test(name));
  const ofCards = cards.map((card) => "apiKey" in card && { key: card.apiKey });
  return redactor(secretsIn([Object.fromEntries(variables), config.providers, ofCards], SHORTEST_KEY));
}
