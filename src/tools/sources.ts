import type { PlainCard, ServerUse } from "../project/cards/card.ts";
import type { Tool, ToolContext } from "./tool.ts";

export type UpstreamContext = Pick<ToolContext, "signal" | "instance" | "caller">;

export interface UpstreamListing {
  /** Named `<server>__<tool>`, at any length. The same array until the upstream's list changes. */
  readonly tools: readonly Tool[];
  readonly instructions?: string | undefined;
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
