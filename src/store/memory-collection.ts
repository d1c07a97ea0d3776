import MiniSearch from "minisearch";
import { digest } from "../base/digest.ts";
import type { Collection, IndexedFile, IndexedPassage } from "../tools/knowledge/collection.ts";
import { termsOf, wordsOf } from "./sql/search-words.ts";

/** A knowledge index for a process that has no SQLite at all. It does not stem, so it also matches a word's start. */
export function memoryCollection(): Collection {
  const files = new Map<string, IndexedFile & { readonly passages: readonly IndexedPassage[] }>();
  const byId = new Map<number, IndexedPassage>();
  const vectors = new Map<string, string>();
  const index = new MiniSearch<IndexedPassage>({
    fields: ["path", "heading", "text"],
    tokenize: wordsOf,
    searchOptions: {
      boost: { heading: 2 },
      tokenize: termsOf,
      prefix: (term) => term.length > 3,
      fuzzy: (term) => (term.length > 4 ? 1 : false),
    },
  });
  let lastId = 0;

  const drop = (path: string): void => {
    for (const passage of files.get(path)?.passages ?? []) {
      index.remove(passage);
      byId.delete(passage.id);
    }
    files.delete(path);
  };

  return {
    update: (_signal, work) => work(),
    files: async () => [...files.values()].map(({ passages: _, ...file }) => file),
    async write(written) {
      for (const { passages: cut, ...file } of written) {
        if (cut) drop(file.path);
        const added = cut?.map((passage, at) => ({ ...passage, id: ++lastId, path: file.path, place: at + 1 }));
        files.set(file.path, { ...file, passages: added ?? files.get(file.path)?.passages ?? [] });
        for (const passage of added ?? []) byId.set(passage.id, passage);
        if (added) await index.addAllAsync(added, { chunkSize: 100 });
      }
    },
    remove: async (paths) => paths.forEach(drop),
    search: async (query, limit) =>
      index
        .search(query)
        .slice(0, limit)
        .map(({ id }) => id),
    passages: async (ids) => ids.flatMap((id) => byId.get(id) ?? []),
    read: async (path, from, limit) =>
      (files.get(path)?.passages ?? [])
        .filter(({ place, page = from.page }) => place >= from.place && page >= from.page)
        .slice(0, limit),
    ids: async () => [...byId.keys()],
    async vectors(model, afterId, limit) {
      const later = [...byId.values()].filter(({ id }) => id > afterId).slice(0, limit);
      return later.map(({ id, heading, text: body }) => {
        const text = body.includes(heading) ? body : `${heading}\n${body}`;
        return { id, text, digest: digest(text), vector: vectors.get(`${model} ${digest(text)}`) ?? null };
      });
    },
    async saveVectors(model, found) {
      for (const [key, vector] of found) vectors.set(`${model} ${key}`, vector);
    },
  };
}
