import { type Json, readEvents } from "../api.ts";

/** What may outdate the page. After `gap`, anything may have changed unheard. `acted` is this tab's own doing. */
export type News = Json<"FeedEvent"> | { readonly type: "gap" | "acted" };

const RECONNECT_MS = 1000;

const listeners = new Set<(news: News) => void>();

/** Gives the way to stop. */
export function onNews(listener: (news: News) => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function announce(news: News): void {
  for (const listener of [...listeners]) listener(news);
}

/**
 * A browser has six connections for all the tabs of a server. So one tab holds the feed and passes it on, and when
 * that tab goes, the next takes over. Gives the way to stop.
 */
export function joinFeed(principal: string): () => void {
  const name = `feed ${location.pathname} ${principal}`;
  const leaving = new AbortController();
  const { signal } = leaving;
  if (isSecureContext) {
    const others = new BroadcastChannel(name);
    others.onmessage = ({ data }: MessageEvent<News>) => announce(data);
    const share = (news: News): void => {
      announce(news);
      others.postMessage(news);
    };
    navigator.locks.request(name, { signal }, () => holdFeed(share, signal)).catch(() => {});
    signal.addEventListener("abort", () => others.close());
  } else holdWhileVisible(signal);
  return () => leaving.abort();
}

/** Over plain HTTP off loopback a page has no locks. */
function holdWhileVisible(signal: AbortSignal): void {
  let shown = new AbortController();
  const update = (): void => {
    shown.abort();
    shown = new AbortController();
    if (!document.hidden) void holdFeed(announce, AbortSignal.any([signal, shown.signal]));
  };
  document.addEventListener("visibilitychange", update, { signal });
  update();
}

async function holdFeed(tell: (news: News) => void, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    let wasOpen = false;
    const onOpen = (): void => {
      wasOpen = true;
      tell({ type: "gap" });
    };
    await readEvents("/events?deltas=true", tell, { signal, onOpen }).catch(() => {});
    if (signal.aborted) return;
    if (wasOpen) tell({ type: "gap" });
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}
