import { AsyncLocalStorage } from "node:async_hooks";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { createFetch } from "../../net/fetch.ts";
import { HttpClient } from "../../net/http-client.ts";
import type { ModelsOptions } from "../target.ts";

const lent = new AsyncLocalStorage<typeof fetch>();

/** `owner/repo`, with a quantization or a file after it if the default will not do. */
const ON_HUB = /^\w[\w.-]*\/[\w.-]+(:[\w.-]+|\/.+\.gguf)?$/i;

/** A file on this machine, or something to download. Throws if it is neither. */
export function sourceOf(name: string, { workspace = "." }: ModelsOptions): { path: string } | { uri: string } {
  if (/^(https?|hf):/.test(name)) return { uri: name };
  const path = resolve(workspace, name.replace(/^~(?=[/\\])/, homedir));
  if (existsSync(path)) return { path };
  if (ON_HUB.test(name) && !/^[^/]+\/[^/]+\.gguf$/i.test(name)) return { uri: `hf:${name}` };
  throw new AgentServeError("model_failed", `There is no file ${path}.`, {
    hint: "Name a GGUF file, or a Hugging Face repository as local.<owner>/<repo>[:<quantization>].",
  });
}

/** The path of the model's file. A download is kept in the user's cache, and resumes if it was cut short. */
export async function modelFile(
  name: string,
  options: ModelsOptions,
  signal: AbortSignal,
  report: (message: string) => void,
): Promise<string> {
  const source = sourceOf(name, options);
  if ("path" in source) return source.path;
  const { env } = options;
  const { resolveModelFile } = await import("node-llama-cpp");
  let shown = -1;
  try {
    return await withOurFetch(env, () =>
      resolveModelFile(source.uri, {
        directory: join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "agent-serve", "models"),
        cli: false,
        deleteTempFileOnCancel: false,
        endpoints: { huggingFace: env.HF_ENDPOINT },
        tokens: { huggingFace: env.HF_TOKEN },
        signal,
        onProgress({ downloadedSize, totalSize }) {
          const percent = Math.floor((20 * downloadedSize) / totalSize) * 5;
          if (percent > shown) report(`Downloading ${name}: ${percent}% of ${Math.ceil(totalSize / 1e6)} MB`);
          shown = percent;
        },
      }),
    );
  } catch (error) {
    throw new AgentServeError("model_failed", `The model could not be downloaded: ${messageOf(error)}.`, {
      hint: "Check its name and the network, or name a file as local.<path>.gguf.",
    });
  }
}

let usual: typeof fetch;
let borrowers = 0;

/** For a library that knows only the global `fetch`: within `work` that is our client, and for all other code as it was. */
async function withOurFetch<T>(env: NodeJS.ProcessEnv, work: () => Promise<T>): Promise<T> {
  if (borrowers++ === 0) {
    usual = globalThis.fetch;
    globalThis.fetch = (input, init) => (lent.getStore() ?? usual)(input, init);
  }
  try {
    return await lent.run(createFetch(new HttpClient(env)), work);
  } finally {
    if (--borrowers === 0) {
      globalThis.fetch = usual;
      // On Node 20 it slows every promise for as long as it is on.
      lent.disable();
    }
  }
}
