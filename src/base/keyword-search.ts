import MiniSearch from "minisearch";

interface Described {
  readonly name: string;
  readonly description?: string | undefined;
}

/** Finds tools or agents by words of their names and descriptions, best first. One of exactly that name comes first. */
export function keywordSearch<T extends Described>(items: readonly T[]): (query: string) => T[] {
  const byName = new Map(items.map((item) => [item.name, item]));
  const index = new MiniSearch<T>({
    idField: "name",
    fields: ["name", "description"],
    tokenize: (text) => text.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2").split(/[^\p{L}\p{N}]+/u),
    searchOptions: { boost: { name: 3 }, prefix: (term) => term.length > 2, fuzzy: 0.2 },
  });
  index.addAll(items);
  return (query) => {
    const names = new Set<string>([query.trim(), ...index.search(query).map(({ id }) => id)]);
    return [...names].flatMap((name) => byName.get(name) ?? []);
  };
}
