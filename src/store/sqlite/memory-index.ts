import type { Collection } from "../../tools/knowledge/collection.ts";
import { openCollection } from "../sql/knowledge-index.ts";
import { KNOWLEDGE_TABLES } from "../sql/knowledge-tables.ts";
import { HAS_SQLITE } from "./driver.ts";
import { SqliteDatabase } from "./sqlite-database.ts";

export interface MemoryIndex {
  collection(name: string): Promise<Collection>;
  close(): Promise<void>;
}

/** The knowledge index of the store that has no file. No other process can reach it, so it needs no lock. */
export async function openMemoryIndex(): Promise<MemoryIndex> {
  if (!HAS_SQLITE) {
    const { memoryCollection } = await import("../memory-collection.ts");
    const collections = new Map<string, Collection>();
    return {
      async collection(name) {
        const collection = collections.get(name) ?? memoryCollection();
        collections.set(name, collection);
        return collection;
      },
      close: async () => collections.clear(),
    };
  }
  const database = new SqliteDatabase(":memory:");
  for (const statement of KNOWLEDGE_TABLES.sqlite) await database.write(statement);
  const lock = async () => async (): Promise<void> => {};
  return {
    collection: (name) => openCollection(name, { database, dialect: "sqlite", lock }),
    close: () => database.close(),
  };
}
