import { AgentServeError } from "../../base/errors.ts";
import { textOf } from "../../messages/messages.ts";
import type { MakerCard } from "../../project/cards/card.ts";
import type { Agent } from "../agent.ts";
import { sortedJson } from "../agent-input.ts";
import { callMember, type WorkflowAnswer, workflowAgent } from "./workflow.ts";

interface Tally {
  readonly key: string;
  readonly reply: WorkflowAnswer;
  readonly votes: number;
}

interface MakerState {
  readonly samples: number;
  readonly candidates: readonly Tally[];
  readonly reply?: WorkflowAnswer;
  readonly next: "sample" | "end";
}

/** What two answers must have in common to count as one. */
const VOTE_KEYS: Record<MakerCard["matchStrategy"], (text: string) => string> = {
  exact: (text) => text,
  normalized: (text) => text.toLowerCase().trim().replace(/\s+/g, " "),
  structured(text) {
    try {
      return sortedJson(JSON.parse(text));
    } catch {
      return text;
    }
  },
};

/** Asks one agent again and again, until an answer is `k` votes ahead. */
export function makerAgent(card: MakerCard): Agent {
  function withVote(candidates: readonly Tally[], reply: WorkflowAnswer): readonly Tally[] {
    const text = textOf(reply.content);
    if (text.length > (card.redFlagMaxLength ?? Number.POSITIVE_INFINITY)) return candidates;
    const key = VOTE_KEYS[card.matchStrategy](text);
    if (!candidates.some((candidate) => candidate.key === key)) return [...candidates, { key, reply, votes: 1 }];
    return candidates.map((candidate) =>
      candidate.key === key ? { key, reply, votes: candidate.votes + 1 } : candidate,
    );
  }

  return workflowAgent<MakerState>(
    { samples: 0, candidates: [], next: "sample" },
    {
      async sample(state, workflow) {
        const how = { key: `${state.samples}`, messages: workflow.input.messages, afresh: true, answers: true };
        const { content } = await callMember(card.worker, workflow, how);
        const samples = state.samples + 1;
        const candidates = withVote(state.candidates, { content });
        const [first, second] = candidates.toSorted((a, b) => b.votes - a.votes);
        const lead = (first?.votes ?? 0) - (second?.votes ?? 0);
        if (lead < card.k && samples < card.maxSamples) return { samples, candidates, next: "sample" };
        if (first) return { samples, candidates: [], reply: first.reply, next: "end" };
        const reason = `All ${samples} answers of "${card.worker}" were longer than red_flag_max_length (${card.redFlagMaxLength}).`;
        throw new AgentServeError("workflow_failed", reason);
      },
    },
  );
}
