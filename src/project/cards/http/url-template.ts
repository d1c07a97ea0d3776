import { argumentText, fillText, placeholdersIn, soleName, type Values } from "./arguments.ts";

const MOST_URL_CHARS = 16_384;

/** The round trip through bytes replaces a lone surrogate, on which `encodeURIComponent` throws. */
const encode = (text: string): string => encodeURIComponent(Buffer.from(text).toString());

/** Throws if an argument could choose the host. */
export function compileUrl(template: string): (values: Values) => URL {
  const [, origin = "", path = "", query] =
    /^(https?:\/\/[^/\\?#]+)([^?#]*)(?:\?([^#]*))?/i.exec(template.trim()) ?? [];
  if (origin.includes("{{")) throw new Error("A placeholder may stand in the url's path or query, not in its host.");
  if (origin.includes("@")) throw new Error("The url may not hold a user or a password. Use an Authorization header.");
  if (!URL.canParse(origin)) throw new Error("The url must start with http:// or https:// and a host.");
  const segments = path.split(/[/\\]/);
  const pairs = query?.split("&") ?? [];
  return (values) => {
    const filledPath = segments.map((segment) => fillSegment(segment, values)).join("/");
    const filledQuery = pairs.flatMap((pair) => fillPair(pair, values)).join("&");
    const url = `${origin}${filledPath}${filledQuery && `?${filledQuery}`}`;
    if (url.length > MOST_URL_CHARS) throw new Error(`The URL would have over ${MOST_URL_CHARS} characters.`);
    return new URL(url);
  };
}

/** No escape hides dots from a URL parser, and an empty segment names the collection instead of one item. */
function fillSegment(segment: string, values: Values): string {
  const filled = fillText(segment, values, encode);
  const [name] = placeholdersIn(segment);
  if (name !== undefined && /^(\.|%2e){0,2}$/i.test(filled)) {
    throw new Error(`"${name}" is part of the URL's path, so it cannot be missing, empty, "." or "..".`);
  }
  return filled;
}

/** `key={{name}}` is left out with its argument, and repeated for each item of a list. */
function fillPair(pair: string, values: Values): string[] {
  const split = pair.indexOf("=") + 1;
  const name = split > 0 ? soleName(pair.slice(split)) : undefined;
  if (name === undefined) return [fillText(pair, values, encode)];
  const key = fillText(pair.slice(0, split), values, encode);
  return [values(name) ?? []].flat().map((value) => key + encode(argumentText(value)));
}
