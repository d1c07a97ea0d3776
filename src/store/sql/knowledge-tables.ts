import type { SqlDialect } from "./backend.ts";

const TABLES = [
  `CREATE TABLE knowledge_collections (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, next_passage BIGINT NOT NULL, used_at BIGINT NOT NULL)`,
  `CREATE TABLE knowledge_files (
    collection INTEGER NOT NULL, path TEXT NOT NULL, stamp TEXT NOT NULL, digest TEXT NOT NULL, fault TEXT,
    PRIMARY KEY (collection, path))`,
  "CREATE TABLE knowledge_vectors (digest TEXT NOT NULL, model TEXT NOT NULL, vector TEXT NOT NULL, PRIMARY KEY (digest, model))",
];

const passageTables = (idType: string): string[] => [
  `CREATE TABLE knowledge_passages (
    id ${idType} PRIMARY KEY, collection INTEGER NOT NULL, path TEXT NOT NULL, place INTEGER NOT NULL, line INTEGER,
    page INTEGER, digest TEXT NOT NULL, heading TEXT NOT NULL, body TEXT NOT NULL, UNIQUE (collection, path, place))`,
  "CREATE INDEX knowledge_passages_by_digest ON knowledge_passages (digest)",
];

/** A part of format 2, which the store that has no file makes too. */
export const KNOWLEDGE_TABLES: Readonly<Record<SqlDialect, readonly string[]>> = {
  sqlite: [
    ...TABLES,
    ...passageTables("INTEGER"),
    `CREATE VIRTUAL TABLE knowledge_words USING fts5 (
      heading, body, content = '', contentless_delete = 1, tokenize = "porter unicode61 categories 'L* N* M*'")`,
    `CREATE TRIGGER knowledge_passage_deleted AFTER DELETE ON knowledge_passages
      BEGIN DELETE FROM knowledge_words WHERE rowid = old.id; END`,
  ],
  postgres: [
    ...TABLES,
    ...passageTables("BIGINT"),
    // As `english`, but with no stop words, which `termsOf` decides on.
    "CREATE TEXT SEARCH DICTIONARY knowledge_stems (TEMPLATE = pg_catalog.snowball, LANGUAGE = english)",
    "CREATE TEXT SEARCH CONFIGURATION knowledge (COPY = pg_catalog.english)",
    "ALTER TEXT SEARCH CONFIGURATION knowledge ALTER MAPPING REPLACE pg_catalog.english_stem WITH knowledge_stems",
    `CREATE TABLE knowledge_words (
      id BIGINT PRIMARY KEY REFERENCES knowledge_passages ON DELETE CASCADE, words TSVECTOR NOT NULL)`,
    "CREATE INDEX knowledge_words_by_word ON knowledge_words USING GIN (words) WITH (fastupdate = off)",
  ],
};
