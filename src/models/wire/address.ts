import type { Env } from "../../project/config/config.ts";
import type { RemoteProvider } from "../../project/config/providers.ts";
import type { Target } from "../target.ts";
import type { Address } from "../transport.ts";

export interface Route {
  readonly target: Target;
  readonly entry: RemoteProvider;
  readonly env: Env;
  readonly base: string;
  readonly path: string;
  readonly key: string;
  /** The format's own, with the key among them. */
  readonly headers: Readonly<Record<string, string>>;
}

/** The URL and headers of a request. They do not change between calls, so this runs once for a model. */
export async function locate(route: Route): Promise<Address> {
  const { url, headers } = route.entry.openai
    ? await (await import("./openai-address.ts")).openAiAddress(route)
    : plainAddress(route);
  const all = {
    "content-type": "application/json",
    ...headers,
    "user-agent": "agent-serve",
    ...route.target.settings.default_headers,
  };
  return { url, headers: Object.fromEntries(Object.entries(all).map(([name, value]) => [name.toLowerCase(), value])) };
}

function plainAddress({ base, path, headers }: Route): Address {
  const url = new URL(base);
  const [pathname = "", query] = path.split("?");
  // A base URL is written both with and without the version that starts some paths.
  const version = /^\/v1\w*/.exec(pathname)?.[0];
  const folder = url.pathname.replace(/\/+$/, "");
  url.pathname = (version && folder.endsWith(version) ? folder.slice(0, -version.length) : folder) + pathname;
  for (const [name, value] of new URLSearchParams(query)) url.searchParams.set(name, value);
  return { url, headers };
}
