import { createParser } from "eventsource-parser";
import type { Json } from "../../fronts/rest/json.ts";

export type { Json };

/** For this tab only, and never in a URL or a cookie. The page that ends a sign-in writes it too. */
export const TOKEN_KEY = "token";

export class ApiError extends Error {
  /** 0 if no answer came. */
  readonly status: number;
  /** Unset if the answer is not the server's own, such as a proxy's. */
  readonly problem: Json<"Problem"> | undefined;

  constructor(status: number, problem?: Json<"Problem">) {
    super(problem?.detail ?? (status === 0 ? "The server cannot be reached." : `The server answered ${status}.`));
    this.status = status;
    this.problem = problem;
  }

  /** Whether the same request may get through later. */
  get isPassing(): boolean {
    return this.status === 0 || this.status >= 500;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A template for a path, in which each value stays one segment. */
export function path(pieces: TemplateStringsArray, ...values: readonly string[]): string {
  return String.raw({ raw: pieces }, ...values.map(encodeURIComponent));
}

/** Empty values are left out. */
export function withQuery(start: string, query: Readonly<Record<string, string | undefined>>): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return given.length > 0 ? `${start}?${new URLSearchParams(given)}` : start;
}

interface ApiOptions {
  /** GET if unset, or POST with a body. */
  readonly method?: "DELETE";
  readonly body?: object;
  readonly signal?: AbortSignal;
}

/** Routes are relative, so that the page works under a proxy's prefix. */
async function send(route: string, accept: string, { body, method, signal }: ApiOptions = {}): Promise<Response> {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const response = await fetch(`api${route}`, {
    method: method ?? (body ? "POST" : "GET"),
    headers: { accept, "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
    // The browser's cache would make the same request of two tabs wait in line.
    cache: "no-store",
    signal,
  }).catch(unreachable);
  if (response.ok) return response;
  throw new ApiError(response.status, await response.json().catch(() => undefined));
}

function unreachable(): never {
  throw new ApiError(0);
}

/** Rejects with an `ApiError`. */
export async function request<T = void>(route: string, options?: ApiOptions): Promise<T> {
  const response = await send(route, "application/json", options);
  return response.status === 204 ? (undefined as T) : response.json().catch(unreachable);
}

/** Resolves when the stream ends. The browser's EventSource can send neither a token nor a body. */
export async function readEvents<T>(
  route: string,
  onEvent: (event: T) => void,
  options: ApiOptions & { readonly onOpen?: () => void },
): Promise<void> {
  const response = await send(route, "text/event-stream", options);
  options.onOpen?.();
  const parser = createParser({ onEvent: ({ data }) => onEvent(JSON.parse(data)) });
  await response.body
    ?.pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: parser.feed }))
    .catch(unreachable);
}

type StartedEvent = Extract<Json<"RunEvent">, { type: "started" }>;

/** Asking for events makes the model stream. They also come by the feed, so the connection is given back at once. */
export function startRun(route: string, body: object): Promise<StartedEvent> {
  const begun = new AbortController();
  return new Promise((resolve, reject) => {
    const onEvent = (event: Json<"RunEvent">): void => {
      if (event.type !== "started") return;
      resolve(event);
      begun.abort();
    };
    readEvents(route, onEvent, { body: { ...body, background: true }, signal: begun.signal })
      .then(unreachable)
      .catch(reject);
  });
}

/** A plain link could not carry the token. */
export async function download(route: string, name: string): Promise<void> {
  saveAs(await (await send(route, "*/*")).blob(), name);
}

const DOWNLOAD_MS = 60_000;

/** It gets no type that a browser would show, as a model may have written it. */
export function saveAs(content: BlobPart, name: string): void {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name.split("/").at(-1) }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}
