import { type ChildProcess, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire as requireFrom } from "node:module";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import pLimit from "p-limit";
import { untilAborted } from "../base/abort.ts";
import { AgentServeError } from "../base/errors.ts";
import { NODE } from "../base/own-node.ts";
import { prefixed } from "./embeddings.ts";
import type { Embedder } from "./model.ts";
import type { ModelsOptions } from "./target.ts";

const LIBRARY = "@huggingface/transformers";
const DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2";

/** One text at a time: a batch is padded to its longest, which on a CPU is slower and changes the others' vectors. */
const PROGRAM = `
const { library, model, cacheDir, host, pooling } = JSON.parse(process.argv[1]);
const { env, pipeline } = require(library);
Object.assign(env, { cacheDir, remoteHost: host ?? env.remoteHost });
const session_options = { extra: { session: { intra_op: { allow_spinning: "0" } } } };
let embed;
process.on("SIGINT", () => {}).on("disconnect", () => process.exit());
process.on("message", async (texts) => {
  try {
    embed ??= await pipeline("feature-extraction", model, { dtype: "q8", session_options });
    const vectors = [];
    for (const text of texts) vectors.push([...(await embed(text, { pooling })).data]);
    process.send({ vectors });
  } catch (error) {
    process.send({ fault: String(error?.message ?? error) });
  }
});`;

/** What it takes to load the library and download a model. No provider's key is among them. */
const PASSED_ON = /^(PATH|SYSTEMROOT|NODE_EXTRA_CA_CERTS|NODE_USE_ENV_PROXY|(HTTPS?|NO)_PROXY|HF_TOKEN)$/i;

type EmbedReply = { readonly vectors: number[][] } | { readonly fault: string };

/** An ONNX model from Hugging Face or a folder. It runs in a process of its own, since its library never yields. */
export class LocalEmbedder implements Embedder {
  readonly id: string;
  readonly #name: string;
  readonly #settings: string;
  readonly #env: NodeJS.ProcessEnv;
  readonly #turn = pLimit(1);
  #child: ChildProcess | undefined;

  constructor(given: string | undefined, { env, workspace = "." }: ModelsOptions) {
    this.#name = given ?? DEFAULT_MODEL;
    this.id = `local.${this.#name}`;
    this.#env = Object.fromEntries(Object.entries(env).filter(([name]) => PASSED_ON.test(name)));
    const folder = resolve(workspace, this.#name);
    this.#settings = JSON.stringify({
      library: libraryPath(this.id),
      model: existsSync(folder) ? folder : this.#name,
      cacheDir: join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "agent-serve", "models"),
      host: env.HF_ENDPOINT,
      pooling: /\bbge-|arctic-embed|mxbai-embed/i.test(this.#name) ? "cls" : "mean",
    });
  }

  embed(texts: readonly string[], { isQuery, signal }: Parameters<Embedder["embed"]>[1]): Promise<number[][]> {
    const embedding = this.#turn(async () => {
      signal.throwIfAborted();
      const reply = await this.#ask(prefixed(this.#name, texts, isQuery));
      if ("vectors" in reply) return reply.vectors;
      throw new AgentServeError("model_failed", reply.fault, {
        place: this.id,
        hint: "Name a repository or a folder that has onnx/model_quantized.onnx, and check the network.",
      });
    });
    return untilAborted(embedding, signal);
  }

  close(): void {
    this.#child?.kill("SIGKILL");
  }

  #ask(texts: readonly string[]): Promise<EmbedReply> {
    this.#child ??= this.#start();
    const child = this.#child;
    return new Promise((resolve) => {
      const settle = (reply: EmbedReply): void => {
        child.off("message", settle).off("exit", ended).off("error", ended).unref();
        child.channel?.unref();
        resolve(reply);
      };
      const ended = (): void => settle({ fault: `The process that runs ${LIBRARY} ended.` });
      child.once("message", settle).once("exit", ended).once("error", ended).ref();
      child.send(texts, () => {});
    });
  }

  #start(): ChildProcess {
    const forget = (): void => {
      this.#child = undefined;
    };
    return spawn(NODE, ["--input-type=commonjs", "-e", PROGRAM, this.#settings], {
      env: this.#env,
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      windowsHide: true,
    })
      .on("exit", forget)
      .on("error", forget);
  }
}

function libraryPath(place: string): string {
  try {
    return requireFrom(import.meta.url).resolve(LIBRARY);
  } catch {
    const hint = `Run \`npm install ${LIBRARY}\` where agent-serve is installed.`;
    throw new AgentServeError("model_failed", `${LIBRARY} is not installed.`, { place, hint });
  }
}
