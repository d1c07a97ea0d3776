import { useEffect, useRef, useState } from "preact/hooks";
import { type ApiError, request } from "../api.ts";
import { type News, onNews } from "./feed.ts";

/** With neither field, it is loading. A passing error leaves the data as it last was. */
export interface Resource<T> {
  readonly data?: T | undefined;
  readonly error?: ApiError | undefined;
}

interface Freshness<T> {
  readonly isOutdatedBy?: (news: News, data: T | undefined) => boolean;
  /** For what the feed does not tell of: other replicas, and other people's runs. */
  readonly pollSeconds?: (data: T | undefined) => number | undefined;
}

const RETRY_SECONDS = 2;
const LEAST_PAUSE_MS = 80;
/** However much news there is, reading takes at most a third of the time. */
const PAUSE_PER_READ = 2;

/** What a GET gives, kept current. With no route, nothing is read. */
export function useResource<T>(route: string | undefined, freshness: Freshness<T> = {}): Resource<T> {
  const [held, setHeld] = useState<Resource<T> & { readonly route?: string }>({});
  const latest = useRef(freshness);
  latest.current = freshness;

  useEffect(() => {
    if (route === undefined) return;
    const leaving = new AbortController();
    const { signal } = leaving;
    let data: T | undefined;
    let [isReading, isOutdated] = [false, false];
    let poll: ReturnType<typeof setTimeout> | undefined;

    const read = async (): Promise<void> => {
      isOutdated = isReading;
      if (isReading || signal.aborted) return;
      isReading = true;
      clearTimeout(poll);
      const began = performance.now();
      let error: ApiError | undefined;
      try {
        data = await request<T>(route, { signal });
      } catch (thrown) {
        error = thrown as ApiError;
        if (!error.isPassing) data = undefined;
      }
      if (signal.aborted) return;
      setHeld({ route, data, error });
      const pause = Math.min((performance.now() - began) * PAUSE_PER_READ, RETRY_SECONDS * 1000);
      await new Promise((resolve) => setTimeout(resolve, Math.max(pause, LEAST_PAUSE_MS)));
      isReading = false;
      const seconds = error?.isPassing ? RETRY_SECONDS : latest.current.pollSeconds?.(data);
      if (isOutdated) void read();
      else if (seconds) poll = setTimeout(() => document.hidden || read(), seconds * 1000);
    };

    const stop = onNews((news) => (news.type === "gap" || latest.current.isOutdatedBy?.(news, data)) && read());
    const catchUp = (): unknown => !document.hidden && latest.current.pollSeconds?.(data) && read();
    document.addEventListener("visibilitychange", catchUp, { signal });
    void read();
    return () => {
      leaving.abort();
      stop();
      clearTimeout(poll);
    };
  }, [route]);

  return held.route === route ? held : {};
}
