import type { KnownCaller } from "../project/cards/caller-values.ts";
import type { PlainCard, ServerUse } from "../project/cards/card.ts";
import type { Tool, ToolContext } from "./tool.ts";

/** With no `principal`, the operator is only looking. */
export type UpstreamContext = Pick<ToolContext, "signal" | "instance" | "caller"> &
  Partial<Pick<ToolContext, "principal" | "claims" | "baseUrl" | "visit">>;

export function callerOf({ principal, claims = {} }: UpstreamContext): KnownCaller | undefined {
  return principal === undefined ? undefined : { principal, claims };
}

/** People's own sign-ins to the upstreams that have `auth.per_user`. Methods reject with `unknown_upstream`. */
export interface Connections {
  list(principal: string): Promise<{ upstream: string; connected: boolean }[]>;
  /**
   * Where to send the browser of a person who has proved to be `principal`, or nothing if they are connected.
   * `pseudonym` is from their link, and one that is another's is `forbidden`. Only that browser may learn `ticket`.
   */
  begin(
    upstream: string,
    principal: string,
    options: { pseudonym: string | undefined; redirectUrl: string },
  ): Promise<{ url: string; state: string; ticket: string } | undefined>;
  /** `answer` is the query with which the browser came back. */
  finish(upstream: string, principal: string, options: { ticket: string; answer: URLSearchParams }): Promise<void>;
  disconnect(upstream: string, principal: string): Promise<void>;
}

export interface UpstreamListing {
  /** Named `<server>__<tool>`, at any length. The same array until the upstream's list changes. */
  readonly tools: readonly Tool[];
  readonly instructions?: string | undefined;
  /** Its tools can be listed only for a caller, and there is none. */
  readonly needsCaller?: boolean;
}

export interface UpstreamState {
  readonly name: string;
  readonly connections: number;
  readonly state: "unused" | "up" | "down";
}

/** Methods reject with `upstream_failed`, naming the server, in bounded time. */
export interface Upstreams {
  /** The tools that `use` allows. The list is fetched once for all instances. */
  list(use: ServerUse, context: UpstreamContext): Promise<UpstreamListing>;
  readResource(use: ServerUse, uri: string, context: UpstreamContext): Promise<string>;
  states(): readonly UpstreamState[];
  close(): Promise<void>;
}

/** A card's functions, HTTP tools, built-in tools (all but `task`) and skills. */
export interface LocalTools {
  readonly tools: readonly Tool[];
  /** The text for `{{agentSkills}}`, or empty. */
  readonly skillsPrompt: string;
}

export type LoadLocalTools = (card: PlainCard) => Promise<LocalTools>;
