import type { LimitFunction } from "p-limit";
import type { Message } from "../../messages/messages.ts";
import type { Model } from "../../models/model.ts";
import type { PlainCard } from "../../project/cards/card.ts";
import type { Scratch } from "../../tools/tool.ts";
import type { AgentInput, Call } from "../agent.ts";
import type { Engines } from "../engine/engines.ts";
import type { OfferedTool } from "./offered-tool.ts";
import { cutResultsOf } from "./tool-output.ts";
import type { ToolSearch } from "./tool-search.ts";
import type { Toolset } from "./toolset.ts";

/** What stays the same during one turn of a plain agent. */
export interface TurnContext {
  readonly card: PlainCard;
  readonly call: Call;
  readonly input: AgentInput;
  readonly model: Model;
  /** Set if the model, or a fallback, is an engine. */
  readonly engines: Engines | undefined;
  readonly system: string;
  readonly memory: Scratch | undefined;
  readonly seeds: readonly Message[];
  readonly history: readonly Message[];
  readonly toolset: Toolset;
  readonly search: ToolSearch | undefined;
  readonly paging: OfferedTool;
  readonly childLimit: LimitFunction | undefined;
}

/** What changes during a turn. It is the state of the agent's graph. */
export interface TurnState {
  /** From the user's message on. */
  readonly messages: Message[];
  /** Stands in for the history, once that has been summarised. */
  readonly compacted?: Message[];
  readonly rounds: number;
  readonly repairs: number;
  /** The replies that were turned down for a slip: in all, and since the last round of tools. */
  readonly slips?: { readonly total: number; readonly inRow: number } | undefined;
  /** Whether a call has come as far as its tool, or the person who approves it. */
  readonly hasCalled?: boolean;
  readonly structured?: unknown;
  readonly next: "model" | "tools" | "end";
}

export function conversationOf(state: TurnState, { seeds, history }: TurnContext): Message[] {
  return [...seeds, ...(state.compacted ?? history), ...state.messages];
}

export function offeredTools(turn: TurnContext, conversation: readonly Message[]): readonly OfferedTool[] {
  const tools = turn.search?.offered(conversation) ?? turn.toolset.all;
  if (tools.length === 0) return tools;
  return cutResultsOf(turn.call.run.keeper.instance, turn.call.agent).isEmpty ? tools : [...tools, turn.paging];
}
