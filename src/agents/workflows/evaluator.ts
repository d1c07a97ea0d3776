import { hasCode } from "../../base/errors.ts";
import { textOf } from "../../messages/messages.ts";
import { type EvaluatorCard, RATINGS } from "../../project/cards/card.ts";
import type { Agent } from "../agent.ts";
import {
  aboutRequest,
  callMember,
  requestText,
  type Workflow,
  type WorkflowAnswer,
  workflowAgent,
} from "./workflow.ts";

interface Evaluation {
  readonly rating: (typeof RATINGS)[number];
  readonly feedback: string;
  readonly needs_improvement: boolean;
  readonly focus_areas?: readonly string[];
}

const EVALUATION = {
  type: "object",
  properties: {
    rating: { type: "string", enum: RATINGS },
    feedback: { type: "string" },
    needs_improvement: { type: "boolean" },
    focus_areas: { type: "array", items: { type: "string" } },
  },
  required: ["rating", "feedback", "needs_improvement"],
};

const UNREADABLE: Evaluation = {
  rating: "POOR",
  feedback: "The evaluation could not be read.",
  needs_improvement: true,
};

interface EvaluatorState {
  readonly refinements: number;
  readonly draft: WorkflowAnswer;
  readonly evaluation?: Evaluation;
  /** The best draft so far, and its rank among the ratings. */
  readonly reply?: WorkflowAnswer;
  readonly best: number;
  readonly next: "generate" | "evaluate" | "end";
}

/** One agent writes and another rates, until the rating is good enough or the rewrites are spent. */
export function evaluatorAgent(card: EvaluatorCard): Agent {
  const prompt = (lead: string, workflow: Workflow, draft: WorkflowAnswer, ...more: string[]): string =>
    [
      lead,
      `<request>\n${requestText(workflow)}\n</request>`,
      `<response>\n${textOf(draft.content)}\n</response>`,
      ...more,
      ...(card.refinementInstruction ? [card.refinementInstruction] : []),
    ].join("\n\n");

  async function evaluationOf({ draft, refinements }: EvaluatorState, workflow: Workflow): Promise<Evaluation> {
    const lead = `Evaluate this response to the request. Rate it ${RATINGS.join(", ")}, and say what to improve.`;
    const how = {
      key: `e${refinements}`,
      messages: [aboutRequest(prompt(lead, workflow, draft), workflow, draft)],
      outputSchema: EVALUATION,
    };
    try {
      return (await callMember(card.evaluator, workflow, how)).structured as Evaluation;
    } catch (error) {
      if (hasCode(error, "invalid_output")) return UNREADABLE;
      throw error;
    }
  }

  return workflowAgent<EvaluatorState>(
    { refinements: 0, draft: { content: [] }, best: -1, next: "generate" },
    {
      async generate(state, workflow) {
        const lead =
          "Improve your response to the request, using the feedback. Reply with the improved response alone.";
        const feedback = `<feedback>\n${JSON.stringify(state.evaluation)}\n</feedback>`;
        const messages = state.evaluation
          ? [aboutRequest(prompt(lead, workflow, state.draft, feedback), workflow)]
          : workflow.input.messages;
        const { content } = await callMember(card.generator, workflow, {
          key: `g${state.refinements}`,
          messages,
          answers: true,
        });
        return { ...state, draft: { content }, next: "evaluate" };
      },
      async evaluate(state, workflow) {
        const evaluation = await evaluationOf(state, workflow);
        if (!evaluation.needs_improvement) return { ...state, reply: state.draft, next: "end" };
        const rank = RATINGS.indexOf(evaluation.rating);
        const ranked = rank > state.best ? { ...state, reply: state.draft, best: rank } : state;
        const enough = rank >= RATINGS.indexOf(card.minRating) || state.refinements >= card.maxRefinements;
        return enough
          ? { ...ranked, next: "end" }
          : { ...ranked, evaluation, refinements: state.refinements + 1, next: "generate" };
      },
    },
  );
}
