import type { JsonObject, JsonSchema } from "../base/json.ts";
import type { SchemaChecks } from "../base/json-schema.ts";
import type { Log } from "../base/log.ts";
import type { DocumentReader } from "../documents/document-reader.ts";
import type { Block, Message } from "../messages/messages.ts";
import type { Models } from "../models/model.ts";
import type { AgentCard, ModelChoice } from "../project/cards/card.ts";
import type { Project } from "../project/project.ts";
import type { Place } from "../run/step.ts";
import type { LoadLocalTools, UpstreamContext, Upstreams } from "../tools/sources.ts";
import type { Host, Tool } from "../tools/tool.ts";

/** A place in a run, with what the agent there needs. */
export interface Call extends Place {
  readonly roster: Roster;
  readonly depth: number;
  /** Those of the nearest card that names any. */
  readonly approvers?: readonly string[] | undefined;
  /** Whether the answer given here is the run's. */
  readonly final: boolean;
}

export interface AgentInput {
  readonly messages: readonly Message[];
  /** What the last message was made of, for a tool of the operator's app. */
  readonly arguments?: JsonObject | undefined;
  readonly outputSchema?: JsonSchema | undefined;
  /** What comes before the messages. If set, the agent's own conversation is neither read nor added to. */
  readonly history?: readonly Message[] | undefined;
  /** Whether tool results are the answer, whatever the card says. */
  readonly passthrough?: boolean | undefined;
}

export interface Reply {
  readonly content: readonly Block[];
  readonly structured?: unknown;
  /** The whole turn, for an agent that has one. */
  readonly messages?: readonly Message[];
}

export interface Agent {
  answer(input: AgentInput, call: Call): Promise<Reply>;
  /** The tools that its model is offered at the start of a turn. */
  tools?(context: UpstreamContext, host?: Host): Promise<readonly Omit<Tool, "call">[]>;
}

/** The agents of one load of the cards, and what they share. */
export interface Roster {
  readonly project: Project;
  readonly log: Log;
  readonly models: Models;
  readonly checks: SchemaChecks;
  readonly localTools: LoadLocalTools;
  upstreams(): Promise<Upstreams>;
  reader(): Promise<DocumentReader>;
  card(name: string): AgentCard;
  /** Built on first use, once. */
  agent(card: AgentCard): Promise<Agent>;
  model(choice: ModelChoice): ReturnType<Models["get"]>;
}
