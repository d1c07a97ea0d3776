import { useLayoutEffect, useState } from "preact/hooks";
import { withQuery } from "../api.ts";

/** `#/runs/<id>?state=failed`. It is in the fragment, so the server needs one page only. */
export interface Route {
  readonly segments: readonly string[];
  readonly query: Readonly<Record<string, string | undefined>>;
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const update = (): void => setHash(location.hash);
    update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return routeOf(hash);
}

function routeOf(hash: string): Route {
  const [, segments = "", query] = /^#?\/?([^?]*)\??(.*)/s.exec(hash) ?? [];
  return { segments: segments.split("/").map(decoded), query: Object.fromEntries(new URLSearchParams(query)) };
}

function decoded(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** The address of this view with other filters. They begin at the first page, unless `change` has a cursor. */
export function filtered(change: Route["query"]): string {
  const { segments, query } = routeOf(location.hash);
  return withQuery(`#/${segments.map(encodeURIComponent).join("/")}`, { ...query, cursor: undefined, ...change });
}
