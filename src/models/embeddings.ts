import * as z from "zod";
import { AgentServeError } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { isRemote } from "../project/config/providers.ts";
import type { Embedder } from "./model.ts";
import { placed, withRetries } from "./retry.ts";
import type { ModelBackend, ModelsOptions, Target } from "./target.ts";

interface EmbeddingApi {
  path(name: string): string;
  body(name: string, texts: readonly string[], isQuery: boolean): JsonObject;
  readonly reply: z.ZodType<number[][]>;
}

const vector = z.array(z.number()).min(1);
const googleName = (name: string): string => `models/${encodeURIComponent(name.replace(/^models\//, ""))}`;

const OPENAI: EmbeddingApi = {
  path: () => "/embeddings",
  body: (model, input) => ({ model, input, encoding_format: "float" }),
  reply: z
    .object({ data: z.array(z.object({ index: z.number().default(0), embedding: vector })) })
    .transform(({ data }) => data.sort((a, b) => a.index - b.index).map(({ embedding }) => embedding)),
};

const GOOGLE: EmbeddingApi = {
  path: (name) => `/v1beta/${googleName(name)}:batchEmbedContents`,
  body: (name, texts, isQuery) => ({
    requests: texts.map((text) => ({
      model: googleName(name),
      content: { parts: [{ text }] },
      taskType: isQuery ? "RETRIEVAL_QUERY" : "RETRIEVAL_DOCUMENT",
    })),
  }),
  reply: z
    .object({ embeddings: z.array(z.object({ values: vector })) })
    .transform(({ embeddings }) => embeddings.map(({ values }) => values)),
};

const APIS: Readonly<Record<string, EmbeddingApi>> = { chat: OPENAI, responses: OPENAI, google: GOOGLE };

/** Families that were trained with a word before each query and each passage. */
const PREFIXES: readonly (readonly [RegExp, query: string, passage: string])[] = [
  [/\be5-/i, "query: ", "passage: "],
  [/nomic-embed/i, "search_query: ", "search_document: "],
];

export function prefixed(name: string, texts: readonly string[], isQuery: boolean): string[] {
  const [, query = "", passage = ""] = PREFIXES.find(([family]) => family.test(name)) ?? [];
  return texts.map((text) => (isQuery ? query : passage) + text);
}

/** An embedding model behind a provider's API, with that provider's key, address and retries. */
export function remoteEmbedder(target: Target, { post }: ModelBackend, { config, log }: ModelsOptions): Embedder {
  const { id, name } = target;
  const api = isRemote(target.entry) && target.entry.cloud !== "vertex" ? APIS[target.entry.api] : undefined;
  if (!api || !post) {
    throw new AgentServeError("no_model", "This provider has no embedding models.", {
      place: id,
      hint: "Use local, or one such as openai.text-embedding-3-small or generic.nomic-embed-text.",
    });
  }
  return {
    id,
    async embed(texts, { isQuery, signal }) {
      const attempt = async (): Promise<number[][]> => {
        const body = api.body(name, prefixed(name, texts, isQuery), isQuery);
        const vectors = api.reply.safeParse(await post(api.path(name), body, signal)).data;
        if (vectors?.length === texts.length) return vectors;
        throw new AgentServeError("model_failed", "The reply does not have a vector for each text.");
      };
      return withRetries({ id, attempt }, { signal }, config.llmRetries, (message) => log.warn(message)).catch(
        (error: unknown) => {
          signal.throwIfAborted();
          throw placed(error, id);
        },
      );
    },
  };
}
