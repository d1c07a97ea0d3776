import type { JsonObject, JsonSchema } from "../base/json.ts";
import type { SchemaChecks } from "../base/json-schema.ts";
import type { Log } from "../base/log.ts";
import type { Block, Message } from "../messages/messages.ts";
import type { Caller, Models } from "../models/model.ts";
import type { AgentCard, ModelChoice } from "../project/cards/card.ts";
import type { Budget } from "../project/config/config.ts";
import type { Project } from "../project/project.ts";
import type { Question, RunEvent, RunUsage } from "../run/view.ts";
import type { LoadLocalTools, UpstreamContext, Upstreams } from "../tools/sources.ts";
import type { Answer, Belongings, Host, Scratch, Tool } from "../tools/tool.ts";

/** What a run has done, by key. It reaches the store only if the run has to outlive its caller. */
export interface Journal {
  get(key: string): string | undefined;
  set(key: string, value: string): void;
  /** Resolves when all that was set is as safe as the run is. */
  flush(): Promise<void>;
}

/** What the harness lends to the agents of one run. */
export interface RunContext {
  readonly id: string;
  readonly principal: string;
  readonly scopes: readonly string[] | undefined;
  readonly caller: Caller | undefined;
  readonly host: Host | undefined;
  readonly stream: boolean;
  readonly approveAll: boolean;
  readonly instance: Belongings;
  readonly scratch: Scratch;
  /** Unset for a run that can neither pause nor be detached. */
  readonly journal: Journal | undefined;
  emit(event: RunEvent): void;
  /** Ends the whole run, whoever is waiting for the part that called this. */
  abort(reason: Error): void;
  /** What this step and those below it have used. */
  usageUnder(stepId: string): RunUsage;
  /** A timer that stands still while the run waits for a person. Gives the way to clear it. */
  after(seconds: number, fire: () => void): () => void;
  traceOf(stepId: string): Readonly<Record<string, string>>;
  /** The agent's conversation, with the turns of this run. */
  history(agent: string): readonly Message[];
  /** Adds to the agent's conversation once the run succeeds. A second time under one `stepId` does nothing. */
  remember(stepId: string, turn: { agent: string; messages: readonly Message[]; reset?: boolean }): void;
  ask(question: Question, signal: AbortSignal): Promise<Answer>;
  answerTo(questionId: string): Answer | undefined;
}

/** A place in a run. Step ids are paths, the same each time that the run is taken up again. */
export interface Call {
  readonly run: RunContext;
  readonly roster: Roster;
  readonly stepId: string;
  readonly agent: string;
  readonly depth: number;
  readonly signal: AbortSignal;
  /** Whether the answer given here is the run's. */
  readonly final: boolean;
  readonly budgets: readonly { readonly agent: string; readonly stepId: string; readonly budget: Budget }[];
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
  card(name: string): AgentCard;
  /** Built on first use, once. */
  agent(card: AgentCard): Promise<Agent>;
  model(choice: ModelChoice): ReturnType<Models["get"]>;
}
