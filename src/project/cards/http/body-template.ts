import { stringifyExact } from "../../../base/exact-json.ts";
import { isJsonObject } from "../../../base/json.ts";
import { argumentText, fillText, soleName, type Values } from "./arguments.ts";

/** The body as a tree of JSON values in which every placeholder is inside a string. */
export function bodyTree(body: unknown, contentType: string): unknown {
  if (typeof body !== "string") return withQuotes(body);
  if (isForm(contentType)) return soleName(body) ? body : Object.fromEntries(new URLSearchParams(body));
  if (isText(contentType)) return body;
  try {
    return JSON.parse(body.replace(/"(?:[^"\\]|\\.)*"|\{\{[^{}"]+\}\}/g, (token) => token.replace(/^\{.*/s, '"$&"')));
  } catch {
    throw new Error("The body is not JSON. Write it as a map, or set the header Content-Type: text/plain.");
  }
}

/** YAML reads an unquoted `{{name}}` as a map whose only key is another map. */
function withQuotes(node: unknown): unknown {
  if (Array.isArray(node)) return node.map(withQuotes);
  if (!isJsonObject(node)) return node;
  const entries = Object.entries(node);
  const name = entries.length === 1 && entries[0]?.[1] === null && /^\{ ?([^{}\s]+) ?\}$/.exec(entries[0][0])?.[1];
  return name ? `{{${name}}}` : Object.fromEntries(entries.map(([key, value]) => [key, withQuotes(value)]));
}

const isForm = (contentType: string): boolean => /^application\/x-www-form-urlencoded/i.test(contentType);

const isText = (contentType: string): boolean => /^text\/plain/i.test(contentType);

export function fillBody(tree: unknown, contentType: string, values: Values): string {
  const value = fill(tree, values);
  if (isText(contentType)) return argumentText(value);
  if (!isForm(contentType)) return stringifyExact(value ?? null);
  const pairs = Object.entries(Object(value)).flatMap(([key, field]) =>
    [field ?? []].flat().map((item): [string, string] => [key, argumentText(item)]),
  );
  return new URLSearchParams(pairs).toString();
}

function fill(node: unknown, values: Values): unknown {
  if (Array.isArray(node)) return node.map((item) => fill(item, values));
  if (isJsonObject(node))
    return Object.fromEntries(Object.entries(node).map(([key, value]) => [key, fill(value, values)]));
  if (typeof node !== "string") return node;
  const name = soleName(node);
  return name === undefined ? fillText(node, values) : values(name);
}
