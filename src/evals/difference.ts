import { isJsonObject } from "../base/json.ts";
import { clip } from "../base/text.ts";

export interface Difference {
  /** Such as `messages[2].text`. */
  readonly path: string;
  readonly recorded: string;
  readonly now: string;
}

const CHARS_BEFORE = 40;
const CHARS_SHOWN = 200;

/** Where two JSON values first differ. Texts that `tidy` makes equal do not. */
export function firstDifference(
  recorded: unknown,
  now: unknown,
  tidy: (text: string) => string,
  path = "",
): Difference | undefined {
  if (recorded === now) return undefined;
  if (typeof recorded === "string" && typeof now === "string") return inText(tidy(recorded), tidy(now), path);
  if (Array.isArray(recorded) && Array.isArray(now)) {
    for (let at = 0; at < Math.max(recorded.length, now.length); at++) {
      const found = firstDifference(recorded[at], now[at], tidy, `${path}[${at}]`);
      if (found) return found;
    }
    return undefined;
  }
  if (isJsonObject(recorded) && isJsonObject(now)) {
    for (const key of new Set([...Object.keys(now), ...Object.keys(recorded)])) {
      const found = firstDifference(recorded[key], now[key], tidy, path ? `${path}.${key}` : key);
      if (found) return found;
    }
    return undefined;
  }
  const [was = "(nothing)", is = "(nothing)"] = [recorded, now].map((value) => JSON.stringify(value));
  return was === is ? undefined : { path, recorded: clip(tidy(was), CHARS_SHOWN), now: clip(tidy(is), CHARS_SHOWN) };
}

function inText(recorded: string, now: string, path: string): Difference | undefined {
  if (recorded === now) return undefined;
  let same = 0;
  while (recorded[same] === now[same]) same++;
  const earliest = Math.max(same - CHARS_BEFORE, 0);
  const start = earliest === 0 ? 0 : earliest + recorded.slice(earliest, same).search(/\s/) + 1;
  const excerpt = (text: string): string =>
    JSON.stringify(`${start > 0 ? "…" : ""}${clip(text.slice(start), CHARS_SHOWN / 2 + same - start)}`);
  return { path, recorded: excerpt(recorded), now: excerpt(now) };
}
