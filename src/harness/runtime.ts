import pLimit from "p-limit";
import type { Reply, Roster } from "../agents/agent.ts";
import { checkedText } from "../agents/agent-input.ts";
import { callRoot } from "../agents/call-agent.ts";
import { runHook } from "../agents/hooks.ts";
import { createRoster } from "../agents/roster.ts";
import { untilAborted } from "../base/abort.ts";
import { AgentServeError, messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { once } from "../base/once.ts";
import type { DocumentReader } from "../documents/document-reader.ts";
import type { UserMessage } from "../messages/messages.ts";
import { createModels } from "../models/create-models.ts";
import type { Models } from "../models/model.ts";
import type { AgentCard, PlainCard } from "../project/cards/card.ts";
import type { Project } from "../project/project.ts";
import type { LiveRun } from "../run/live-run.ts";
import type { RunRequest } from "../run/request.ts";
import type { Store } from "../store/store.ts";
import type { KnowledgeBases } from "../tools/knowledge/knowledge-bases.ts";
import type { UpstreamState, Upstreams } from "../tools/sources.ts";
import type { Vault } from "../tools/upstream/oauth/vault.ts";
import type { Catalog, PublishedAgent } from "./catalog.ts";

const MOST_READING = 16;
const MOST_WAITING_TO_READ = 200;

/** All that listing agents does not need. Models and upstreams outlast a reload; agents are built anew. */
export class Runtime {
  readonly models: Models;
  readonly #project: Project;
  readonly #log: Log;
  readonly #rosters = new WeakMap<Catalog, Roster>();
  /** By agent and hook, so that a card which is only edited does not start again. */
  readonly #starts = new Map<string, () => Promise<void>>();
  readonly #started: PlainCard[] = [];
  readonly #store: () => Promise<Store>;
  readonly #reading = pLimit(MOST_READING);
  #upstreams: Upstreams | undefined;
  #reader: DocumentReader | undefined;
  #knowledge: KnowledgeBases | undefined;

  constructor(project: Project, log: Log, store: () => Promise<Store>) {
    this.#store = store;
    const { config, env, workspace } = project;
    this.#project = project;
    this.#log = log;
    this.models = createModels({ config, env, workspace, log });
  }

  /** Runs each `on_start` hook among these cards that has not run yet. One that failed is tried again. */
  async startHooks(cards: readonly AgentCard[]): Promise<void> {
    for (const card of cards) {
      if (card.type !== "agent" || !(card.hooks.on_start || card.hooks.on_shutdown)) continue;
      const key = JSON.stringify([card.name, card.hooks.on_start, card.hooks.on_shutdown]);
      const start =
        this.#starts.get(key) ?? once(() => runHook(card, "on_start").then(() => void this.#started.push(card)));
      this.#starts.set(key, start);
      await start();
    }
  }

  readonly vault = once(async (): Promise<Vault> => {
    const { Vault } = await import("../tools/upstream/oauth/vault.ts");
    return new Vault(this.#project.env, this.#store, this.#log);
  });

  readonly #openUpstreams = once(async (): Promise<Upstreams> => {
    const { createUpstreams } = await import("../tools/upstream/create-upstreams.ts");
    this.#upstreams = createUpstreams({ project: this.#project, log: this.#log, vault: this.vault });
    return this.#upstreams;
  });

  readonly reader = once(async (): Promise<DocumentReader> => {
    this.#reader = new (await import("../documents/document-reader.ts")).DocumentReader();
    return this.#reader;
  });

  readonly knowledge = once(async (): Promise<KnowledgeBases> => {
    const { KnowledgeBases } = await import("../tools/knowledge/knowledge-bases.ts");
    this.#knowledge = new KnowledgeBases({
      reader: await this.reader(),
      models: this.models,
      log: this.#log,
      collection: async (name) => (await this.#store()).collection(name),
    });
    return this.#knowledge;
  });

  roster(catalog: Catalog): Roster {
    const { project, checks } = catalog;
    const roster =
      this.#rosters.get(catalog) ??
      createRoster({
        project,
        checks,
        log: this.#log,
        models: this.models,
        upstreams: this.#openUpstreams,
        reader: this.reader,
        knowledge: this.knowledge,
      });
    this.#rosters.set(catalog, roster);
    return roster;
  }

  /** The user message of a call that brings files. They are held in memory, so only a few calls read at once. */
  async readFiles(
    catalog: Catalog,
    { card }: PublishedAgent,
    request: RunRequest & { signal: AbortSignal },
  ): Promise<UserMessage> {
    const { input: given, signal } = request;
    const input =
      "content" in given ? given : { arguments: (await checkedText(card, given.arguments, catalog.checks)).args };
    const { messageWithFiles } = await import("../agents/files/attachments.ts");
    if (this.#reading.pendingCount >= MOST_WAITING_TO_READ) {
      throw new AgentServeError("overloaded", "Too many calls are waiting for their files to be read.", {
        retryAfterSeconds: 5,
      });
    }
    const read = (): Promise<UserMessage> => {
      signal.throwIfAborted();
      return messageWithFiles(card, { ...request, input }, this.roster(catalog));
    };
    return untilAborted(this.#reading(read), signal);
  }

  async answer(catalog: Catalog, { card, reached }: PublishedAgent, run: LiveRun): Promise<Reply> {
    await this.startHooks(reached);
    return callRoot(card, run, this.roster(catalog));
  }

  upstreamStates(): readonly UpstreamState[] {
    return this.#upstreams?.states() ?? [];
  }

  async close(): Promise<void> {
    for (const card of this.#started)
      await runHook(card, "on_shutdown").catch((error) => this.#log.warn(messageOf(error)));
    await this.#knowledge?.close();
    this.#reader?.close();
    await Promise.all([this.#upstreams?.close(), this.models.close()]);
  }
}
