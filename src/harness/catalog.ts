import { checkedText, inputSchemaOf } from "../agents/agent-input.ts";
import { mayCall } from "../agents/required-scopes.ts";
import { AgentServeError, choiceHint, unknownAgent } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { compileSchema, type SchemaChecks } from "../base/json-schema.ts";
import { onceEach } from "../base/once.ts";
import { type UserMessage, userMessage } from "../messages/messages.ts";
import { callerNamesOf } from "../project/cards/caller-values.ts";
import { type AgentCard, type AppCard, membersOf, usesHistory } from "../project/cards/card.ts";
import { cardHash } from "../project/cards/card-hash.ts";
import { isPerUser } from "../project/per-user-servers.ts";
import type { Project } from "../project/project.ts";
import { annotationsOf } from "../tools/annotations.ts";
import type { AgentInfo, Principal, RunRequest } from "./harness.ts";

export interface PublishedAgent {
  readonly card: AgentCard;
  readonly info: AgentInfo;
  /** The agents whose conversations a run may read or add to. */
  conversations(inConversation: boolean): readonly string[];
  /** Its card, and those of all the agents that it may call. */
  readonly reached: readonly AgentCard[];
  /** The `{{caller…}}` names that those cards need before they can ask a model. */
  readonly callerNames: readonly string[];
  hash(): string;
}

/** What one load of the cards tells, with no model, graph or upstream. */
export class Catalog {
  readonly project: Project;
  readonly checks: SchemaChecks = onceEach(compileSchema);
  readonly #cards: ReadonlyMap<string, AgentCard>;
  readonly #published = new Map<string, PublishedAgent>();
  readonly #all: readonly AgentInfo[];
  /** Every scope that some card requires, and who sees what, by those of them that they have. */
  readonly #scopes: readonly string[];
  readonly #visible = new Map<string, readonly AgentInfo[]>();

  /** With `harness_app`, only the tools of the `app` are published, so none until it has loaded. */
  constructor(project: Project, app: readonly AppCard[] = []) {
    this.project = project;
    this.#cards = new Map(project.cards.map((card) => [card.name, card]));
    const published = project.config.harnessApp ? app : project.cards;
    for (const card of published) if (!card.toolOnly) this.#published.set(card.name, this.#publish(card));
    this.#all = [...this.#published.values()].map(({ info }) => info);
    this.#scopes = [...new Set(project.cards.flatMap(({ requiredScopes }) => requiredScopes))];
  }

  card(name: string): AgentCard | undefined {
    return this.#cards.get(name);
  }

  published(name: string): PublishedAgent | undefined {
    return this.#published.get(name);
  }

  /** The card of that name, and those of all the agents that it may call. */
  reachedFrom(name: string): readonly AgentCard[] | undefined {
    const card = this.#cards.get(name);
    return this.#published.get(name)?.reached ?? (card && this.#reach(card));
  }

  visibleTo(principal: Principal): readonly AgentInfo[] {
    const { scopes } = principal;
    if (this.#scopes.length === 0 || !scopes) return this.#all;
    const key = this.#scopes.filter((scope) => scopes.includes(scope)).join(" ");
    const visible =
      this.#visible.get(key) ??
      [...this.#published.values()].filter(({ card }) => mayCall(principal.scopes, card)).map(({ info }) => info);
    this.#visible.set(key, visible);
    return visible;
  }

  /** An agent that the principal may not call is not told apart from one that is not there. */
  find(name: string | undefined, principal: Principal): PublishedAgent {
    const wanted =
      name ?? (this.visibleTo(principal).find(({ isDefault }) => isDefault) ?? this.visibleTo(principal)[0])?.name;
    const entry = this.#published.get(wanted ?? "");
    if (entry && mayCall(principal.scopes, entry.card)) return entry;
    const names = this.visibleTo(principal).map((info) => info.name);
    if (name !== undefined) throw unknownAgent(name, names);
    throw new AgentServeError("unknown_agent", "There is no agent to call.", { hint: choiceHint("", names) });
  }

  /** The user message that a call becomes, once its arguments have passed the agent's schema. */
  async inputFor(
    { card }: PublishedAgent,
    input: RunRequest["input"],
  ): Promise<{ message: UserMessage; arguments?: JsonObject }> {
    if ("content" in input) return { message: { role: "user", content: [...input.content] } };
    const { args, text } = await checkedText(card, input.arguments, this.checks);
    return { message: userMessage(text), arguments: card.type === "app" ? args : undefined };
  }

  #publish(card: AgentCard): PublishedAgent {
    const reached = this.#reach(card);
    const info: AgentInfo = {
      name: card.name,
      title: card.title,
      description: card.description ?? `Send a message to ${card.name}.`,
      type: card.type,
      isDefault: card.isDefault,
      inputSchema: inputSchemaOf(card),
      takesAttachments: card.attachments === true,
      outputSchema: card.outputSchema,
      annotations: annotationsOf(card, (name) => this.#cards.get(name)),
      canPause: reached.some(canPause),
      needsConversation: usesHistory(card, true) && !usesHistory(card, false),
      givesFiles: reached.some(givesFiles),
      writesFiles: reached.some(writesFiles),
      hasKnowledge: reached.some((member) => member.type === "agent" && member.knowledge !== undefined),
      ui: card.ui,
    };
    const callerNames = reached.flatMap(callerNamesOf);
    let hash: string | undefined;
    const [named, unnamed] = [this.#conversationsOf(card, true), this.#conversationsOf(card, false)];
    const conversations = (inConversation: boolean): string[] => (inConversation ? named : unnamed);
    return { card, info, reached, callerNames, conversations, hash: () => (hash ??= cardHash(card)) };
  }

  #reach(card: AgentCard, follow: (card: AgentCard) => readonly string[] = membersOf): AgentCard[] {
    const reached = new Set([card]);
    for (const next of reached) {
      for (const name of follow(next)) reached.add(this.#cards.get(name) ?? card);
    }
    return [...reached];
  }

  #conversationsOf(card: AgentCard, inConversation: boolean): string[] {
    const withHistories = (parent: AgentCard): readonly string[] => {
      if (parent.type === "maker") return [];
      const isAfresh =
        parent.type === "agent" && parent.historySource !== "child" && parent.historyMergeTarget !== "child";
      return isAfresh ? [] : membersOf(parent);
    };
    return this.#reach(card, withHistories)
      .filter((member) => member.type === "a2a" || usesHistory(member, inConversation))
      .map(({ name }) => name);
  }
}

function givesFiles(card: AgentCard): boolean {
  if (card.type !== "agent") return false;
  const { memory, returnsToolFiles, servers, functionTools, codeTools, httpTools } = card;
  const hasTools = [servers, functionTools, codeTools, httpTools].flat().length > 0;
  return memory !== undefined || writesFiles(card) || (returnsToolFiles && hasTools);
}

function writesFiles(card: AgentCard): boolean {
  return card.type === "agent" && card.builtinTools.some((name) => name === "write_file" || name === "edit_file");
}

function canPause(card: AgentCard): boolean {
  // A graph can interrupt only if it has a checkpointer.
  if (card.type === "graph") return Boolean(Object(card.graph).checkpointer);
  return (
    card.type === "a2a" ||
    (card.type === "agent" &&
      (card.humanInput || card.approve.length > 0 || card.servers.some((use) => isPerUser(use.server))))
  );
}
