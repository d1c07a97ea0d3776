import { hash as digest } from "node:crypto";
import { LRUCache } from "lru-cache";
import { isJsonObject } from "../../base/json.ts";
import type { Redact } from "../../base/redact.ts";
import type { Entry } from "../../run/record.ts";

// Entries are stored as JSON in which each large part is "#<hash>", a row of `contents`. So an instruction, a list of
// tools or a message is stored once, however many requests hold it. A long list is cut into pages, "#*<hash>", so that
// a request costs what is new in it. A text that itself begins with # gets a second one.

/** The fields that are taken apart. Any other, such as a tool's arguments, is kept in one piece. */
const OPENED = new Set(["input", "output", "result", "turn", "summary", "whole", "message", "messages", "content"]);
/** Stands for the field of an item in a list that is taken apart. */
const ITEM = "message";
const LONGEST_INLINE = 256;
const PAGE = 8;
const REFERENCES = /"#\*?([\w-]{22})"/g;

/** The entries of one write as JSON, and the contents that the store may lack. */
export interface Packed {
  readonly json: string;
  readonly contents: ReadonlyMap<string, string>;
  /** To be called once the contents are stored. */
  stored(): void;
}

/** Packs entries, and remembers what the store has, so that a history is neither hashed nor sent again. */
export class Packer {
  readonly #redact: Redact;
  readonly #objects = new WeakMap<object, { readonly stamp: string; readonly json: string }>();
  readonly #hashes = new LRUCache<string, string>({ max: 10_000 });

  constructor(redact: Redact) {
    this.#redact = redact;
  }

  /**
   * `owner` is part of each hash, so nothing is shared with another. What was stored with the same `stamp` is there,
   * and lasts long enough. With no owner, all stays inline.
   */
  pack(entries: readonly Entry[], owner?: string, stamp = ""): Packed {
    const contents = new Map<string, string>();
    const objects = new Map<object, string>();
    const refer = (json: string, mark = "#"): string => {
      const body = this.#redact(json);
      const hash = digest("sha256", `${owner}\n${body}`, "base64url").slice(0, 22);
      if (this.#hashes.get(hash) !== stamp) contents.set(hash, body);
      return `"${mark}${hash}"`;
    };
    const shortened = (json: string): string =>
      owner !== undefined && json.length > LONGEST_INLINE ? refer(json) : json;
    const cached = (value: object, make: () => string): string => {
      const known = this.#objects.get(value);
      const json = (known?.stamp === stamp ? known.json : objects.get(value)) ?? make();
      if (known?.stamp !== stamp) objects.set(value, json);
      return json;
    };
    const fields = (object: object): string => {
      let json = "";
      for (const [field, value] of Object.entries(object)) {
        if (value !== undefined) json += `,${JSON.stringify(field)}:${part(value, field)}`;
      }
      return `{${json.slice(1)}}`;
    };
    const list = (values: readonly object[], field: string): string => {
      const item = (value: object): string => shortened(part(value, ITEM));
      let items = values.map((value) => (field === "messages" ? cached(value, () => item(value)) : item(value)));
      while (owner !== undefined && items.length > PAGE) {
        const pages = Array.from({ length: Math.floor(items.length / PAGE) }, (_, at) =>
          refer(`[${items.slice(at * PAGE, (at + 1) * PAGE)}]`, "#*"),
        );
        items = pages.concat(items.slice(pages.length * PAGE));
      }
      return `[${items}]`;
    };
    const part = (value: unknown, field: string): string => {
      if (OPENED.has(field) && Array.isArray(value)) return list(value, field);
      if (OPENED.has(field) && isJsonObject(value)) return fields(value);
      const whole = (): string => shortened(JSON.stringify(isMarked(value) ? `#${value}` : value) ?? "null");
      return field === "tools" && Array.isArray(value) ? cached(value, whole) : whole();
    };
    return {
      json: this.#redact(`[${entries.map(fields)}]`),
      contents,
      stored: () => {
        for (const hash of contents.keys()) this.#hashes.set(hash, stamp);
        for (const [object, json] of objects) this.#objects.set(object, { stamp, json });
      },
    };
  }
}

/** Puts the contents back. `load` gives those that are still there, and one that is not becomes a text that says so. */
export async function unpack(
  entries: readonly object[],
  load: (hashes: readonly string[]) => Promise<[hash: string, body: string][]>,
): Promise<Entry[]> {
  const bodies = new Map<string, string>();
  for (let texts = [JSON.stringify(entries)]; texts.length > 0; ) {
    const named = texts.flatMap((text) => Array.from(text.matchAll(REFERENCES), (match) => String(match[1])));
    const wanted = [...new Set(named)].filter((hash) => !bodies.has(hash));
    const found = wanted.length > 0 ? await load(wanted) : [];
    for (const [hash, body] of found) bodies.set(hash, body);
    texts = found.map(([, body]) => body);
  }

  const built = new Map<string, unknown>();
  const fields = (object: object): object =>
    Object.fromEntries(Object.entries(object).map(([field, value]) => [field, part(value, field)]));
  const part = (value: unknown, field: string): unknown => {
    if (isMarked(value)) {
      if (value.startsWith("##")) return value.slice(1);
      const body = bodies.get(value.slice(-22));
      if (body === undefined) return field === ITEM || value.startsWith("#*") ? [] : "[no longer kept]";
      const key = `${OPENED.has(field)} ${value}`;
      if (!built.has(key)) built.set(key, part(JSON.parse(body), field));
      return built.get(key);
    }
    if (!OPENED.has(field)) return value;
    // Flattening spreads the pages.
    if (Array.isArray(value)) return value.flatMap((item) => part(item, ITEM));
    return isJsonObject(value) ? fields(value) : value;
  };
  return entries.map(fields) as Entry[];
}

function isMarked(value: unknown): value is string {
  return typeof value === "string" && value.startsWith("#");
}
