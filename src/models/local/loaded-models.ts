import { availableParallelism } from "node:os";
import type { Llama, LlamaContextSequence } from "node-llama-cpp";
import pLimit, { type LimitFunction } from "p-limit";
import { untilAborted } from "../../base/abort.ts";
import { AgentServeError } from "../../base/errors.ts";
import type { ModelRequest } from "../model.ts";
import type { ModelsOptions, Target } from "../target.ts";
import { INSTALL_HINT, localIsInstalled } from "./installed.ts";
import { modelFile, sourceOf } from "./model-file.ts";

interface LoadedModel {
  readonly ready: Promise<LlamaContextSequence>;
  readonly turn: LimitFunction;
  readonly listeners: Set<ModelRequest["onProgress"]>;
}

/** The models loaded in this process. Cards that name one model share it, and their calls take turns. */
export class LoadedModels {
  readonly #options: ModelsOptions;
  readonly #loaded = new Map<string, LoadedModel>();
  readonly #closing = new AbortController();
  #llama: Promise<Llama> | undefined;

  constructor(options: ModelsOptions) {
    this.#options = options;
  }

  check({ name }: Target): void {
    if (!localIsInstalled()) {
      throw new AgentServeError("model_failed", "node-llama-cpp is not installed.", { hint: INSTALL_HINT });
    }
    sourceOf(name, this.#options);
  }

  /** A caller who cancels stops waiting at once, but the download goes on for the next one. */
  use<T>(
    target: Target,
    request: ModelRequest,
    work: (sequence: LlamaContextSequence, signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const { ready, turn, listeners } = this.#loadedFor(target);
    const signal = AbortSignal.any([request.signal, this.#closing.signal]);
    listeners.add(request.onProgress);
    const done = turn(async () => {
      const sequence = await ready;
      signal.throwIfAborted();
      return work(sequence, signal);
    });
    return untilAborted(done, signal).finally(() => listeners.delete(request.onProgress));
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([...this.#loaded.values()].map(({ turn }) => turn(() => undefined)));
    await (await this.#llama?.catch(() => undefined))?.dispose();
  }

  #loadedFor(target: Target): LoadedModel {
    const key = `${target.contextWindow} ${target.name}`;
    const known = this.#loaded.get(key);
    if (known) return known;
    this.check(target);
    const listeners: LoadedModel["listeners"] = new Set();
    const ready = this.#load(target, (message) => {
      this.#options.log.info(message);
      for (const listener of listeners) listener?.(message);
    });
    ready.catch(() => this.#loaded.delete(key));
    const model = { ready, turn: pLimit(1), listeners };
    this.#loaded.set(key, model);
    return model;
  }

  async #load({ name, contextWindow }: Target, report: (message: string) => void): Promise<LlamaContextSequence> {
    const { signal } = this.#closing;
    const modelPath = await modelFile(name, this.#options, signal, report);
    report(`Loading ${name}`);
    this.#llama ??= this.#start();
    const model = await (await this.#llama).loadModel({ modelPath, loadSignal: signal });
    const context = await model.createContext({ contextSize: { max: contextWindow }, createSignal: signal });
    return context.getSequence();
  }

  async #start(): Promise<Llama> {
    const { getLlama } = await import("node-llama-cpp");
    // Left to itself, it prints to stdout, and downloads and compiles llama.cpp where no binary fits.
    const logger = (_: unknown, message: string): void => this.#options.log.debug(message.trim());
    const llama = await getLlama({ build: "never", progressLogs: false, logger });
    // Its threads spin while they wait, so more of them than cores is many times slower.
    llama.maxThreads = Math.min(llama.cpuMathCores, availableParallelism());
    return llama;
  }
}
