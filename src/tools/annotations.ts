import {
  type AgentCard,
  type Annotations,
  type BuiltinTool,
  membersOf,
  type PlainCard,
  WEB_TOOLS,
} from "../project/cards/card.ts";
import { isToolDefinition } from "./define-tool.ts";

/** MCP's defaults for missing hints are the cautious ones: not read-only, destructive, open world. */
const UNKNOWN: Annotations = {};

export const READS: Annotations = { readOnlyHint: true, destructiveHint: false, openWorldHint: false };

export const READS_WEB: Annotations = { ...READS, openWorldHint: true };

const OVERWRITES: Annotations = { readOnlyHint: false, destructiveHint: true, openWorldHint: false };

const WRITING_TOOLS: readonly BuiltinTool[] = ["write_file", "edit_file", "delete"];

export function httpAnnotations(method: string): Annotations {
  const readOnlyHint = ["GET", "HEAD", "OPTIONS"].includes(method.toUpperCase());
  return { readOnlyHint, destructiveHint: !readOnlyHint, openWorldHint: true };
}

/** The hints to publish for an agent, from its tools and members. The card's own win. */
export function annotationsOf(card: AgentCard, cardByName: (name: string) => AgentCard | undefined): Annotations {
  const known = new Map<string, Annotations>();
  const derive = (current: AgentCard | undefined): Annotations => {
    if (!current) return UNKNOWN;
    const seen = known.get(current.name);
    if (seen) return seen;
    known.set(current.name, UNKNOWN);
    const members = membersOf(current).map((name) => derive(cardByName(name)));
    const derived = current.annotations?.readOnlyHint ? { destructiveHint: false } : {};
    const hints = { ...combine([...ownHints(current), ...members]), ...derived, ...current.annotations };
    known.set(current.name, hints);
    return hints;
  };
  return derive(card);
}

function combine(parts: readonly Annotations[]): Annotations {
  return {
    readOnlyHint: parts.every((part) => part.readOnlyHint === true),
    destructiveHint: parts.some((part) => part.readOnlyHint !== true && part.destructiveHint !== false),
    openWorldHint: parts.some((part) => part.openWorldHint !== false),
  };
}

function ownHints(card: AgentCard): Annotations[] {
  if (card.type === "agent") return toolHints(card);
  return ["a2a", "graph", "app"].includes(card.type) ? [UNKNOWN] : [];
}

function toolHints(card: PlainCard): Annotations[] {
  const doesAnything =
    card.servers.some((use) => use.tools?.length !== 0) ||
    card.functionTools.length > 0 ||
    Object.keys(card.hooks).length > 0 ||
    card.builtinTools.includes("execute");
  // Scratch files are the conversation's own notes, and change nothing outside it.
  const { builtinTools, engineTools = [] } = card;
  const writes = [...(card.filesystem === "workspace" ? builtinTools : []), ...engineTools].some((name) =>
    WRITING_TOOLS.includes(name),
  );
  return [
    doesAnything ? UNKNOWN : READS,
    writes ? OVERWRITES : READS,
    card.memory ? { ...READS, readOnlyHint: false } : READS,
    WEB_TOOLS.some((name) => builtinTools.includes(name) || engineTools.includes(name)) ? READS_WEB : READS,
    ...card.httpTools.map((spec) => httpAnnotations(spec.method)),
    ...card.codeTools.map((tool) => (isToolDefinition(tool) && tool.annotations) || UNKNOWN),
  ];
}
