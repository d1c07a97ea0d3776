import type { LimitFunction } from "p-limit";
import type { JsonObject } from "../../base/json.ts";
import type { Message } from "../../messages/messages.ts";
import type { Tool, ToolContext, ToolResult } from "../../tools/tool.ts";
import type { Call } from "../agent.ts";

/** The agent's own tools also see where in the run they are. */
export interface TurnToolContext extends ToolContext {
  readonly call: Call;
  /** All that the model saw before it asked for this tool. */
  readonly conversation: readonly Message[];
  readonly childLimit: LimitFunction | undefined;
}

export interface OfferedTool extends Omit<Tool, "call"> {
  call(args: JsonObject, context: TurnToolContext): Promise<ToolResult>;
}

/** The source of the tools that only serve the agent loop, and touch nothing outside it. */
export const LOOP_SOURCE = "loop";

export const AGENT_SOURCE = "agent";

/** The source of the steps that an engine takes with tools of its own. */
export const ENGINE_SOURCE = "engine";
