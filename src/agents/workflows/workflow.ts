import type { Block, Message } from "../../messages/messages.ts";
import { textOf } from "../../messages/messages.ts";
import type { Agent, AgentInput, Call, Reply } from "../agent.ts";
import { callAgent } from "../call-agent.ts";
import { compileGraph } from "../graph.ts";

export interface Workflow {
  readonly input: AgentInput;
  readonly call: Call;
}

/** What a workflow keeps of a member's reply. */
export interface WorkflowAnswer {
  readonly content: readonly Block[];
}

interface WorkflowState {
  readonly next: string;
  readonly reply?: WorkflowAnswer;
}

export function workflowAgent<State extends WorkflowState>(
  start: State,
  nodes: Parameters<typeof compileGraph<State, Workflow>>[0],
): Agent {
  const graph = compileGraph<State, Workflow>(nodes);
  return { answer: async (input, call) => (await graph(start, { input, call })).reply ?? { content: [] } };
}

interface MemberCall extends Pick<AgentInput, "messages" | "outputSchema"> {
  readonly key: string;
  /** The member gets its seeded messages only, and remembers nothing. */
  readonly afresh?: boolean;
  /** Its reply may become the workflow's, so it gets the workflow's output schema. */
  readonly answers?: boolean;
  readonly final?: boolean;
}

/** Members are the instance's own agents, with their histories, unless the workflow was called without its own. */
export async function callMember(
  name: string,
  { input, call }: Workflow,
  how: MemberCall,
): Promise<WorkflowAnswer & Pick<Reply, "structured">> {
  const { key, final, afresh, answers = final, ...own } = how;
  const card = call.roster.card(name);
  const seeds = "seedMessages" in card ? card.seedMessages : [];
  const inherited = {
    history: afresh || input.history ? seeds : undefined,
    outputSchema: answers ? input.outputSchema : undefined,
  };
  const { content, structured } = await callAgent(card, { ...inherited, ...own }, call, {
    key,
    final,
  });
  return { content, structured };
}

export function requestText({ input }: Workflow): string {
  return input.messages.map(({ content }) => textOf(content)).join("\n");
}

/** A prompt that quotes the request, with the images and files that came with it. */
export function aboutRequest(text: string, { input }: Workflow, ...replies: WorkflowAnswer[]): Message {
  return { role: "user", content: [{ type: "text", text }, ...mediaOf([...input.messages, ...replies])] };
}

export function asUser({ content }: WorkflowAnswer): Message {
  return { role: "user", content: [...content] };
}

/** Images and the like, which a combined text would lose. */
export function mediaOf(replies: readonly WorkflowAnswer[]): Block[] {
  return replies.flatMap(({ content }) => content.filter(({ type }) => type !== "text"));
}
