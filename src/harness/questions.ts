import { LRUCache } from "lru-cache";
import { AgentServeError, choiceHint } from "../base/errors.ts";
import { excessIn } from "../base/json.ts";
import { compileSchema } from "../base/json-schema.ts";
import type { Question } from "../run/record.ts";
import type { Fold } from "../run/view.ts";
import type { StoreSource } from "../store/store.ts";
import type { Answer } from "../tools/tool.ts";
import type { Catalog } from "./catalog.ts";
import type { Principal, WhichQuestion } from "./harness.ts";

const MOST_REMEMBERED = 10_000;

/** Which questions a caller has seen, in any process on the store. */
export class ShownQuestions {
  readonly #source: StoreSource;
  readonly #shown = new LRUCache<string, true>({ maxSize: MOST_REMEMBERED, sizeCalculation: () => 1 });

  constructor(source: StoreSource) {
    this.#source = source;
  }

  /** It never rejects: at worst, another process asks for the question's id. */
  async mark(runId: string, questions: readonly Question[], approver?: string): Promise<void> {
    const unmarked = questions
      .map((question) => shownKey(question, approver))
      .filter((key) => !this.#shown.has(`${runId} ${key}`));
    for (const key of unmarked) this.#shown.set(`${runId} ${key}`, true);
    for (const key of this.#source.exists() ? unmarked : []) {
      await this.#source
        .open()
        .then((store) => store.markShown(runId, key))
        .catch(() => {});
    }
  }

  /**
   * The open question that an answer goes to. One that names none must not reach a question that nobody has seen. An
   * `approver` can reach only the questions given, and must have seen it in person.
   */
  async questionFor(
    fold: Fold,
    { questionId, kind }: WhichQuestion,
    approver?: { name: string; questions: readonly Question[] },
  ): Promise<Question> {
    const { id } = fold.started;
    const open = (approver?.questions ?? [...fold.questions.values()]).filter(
      (question) => question.kind === (kind ?? question.kind),
    );
    const question = open.find((each) => each.id === (questionId ?? each.id));
    if (!question) {
      const what = `${questionId === undefined ? "an" : "that"} ${kind ?? "answer"}`;
      const ids = open.map((each) => each.id);
      const hint = questionId !== undefined && ids.length > 0 ? choiceHint(questionId, ids) : undefined;
      throw new AgentServeError("not_waiting", `Run ${id} is not waiting for ${what}. It is ${fold.state}.`, { hint });
    }
    if (questionId !== undefined || question.id === fold.firstQuestion) return question;
    const key = shownKey(question, approver?.name);
    if (this.#shown.has(`${id} ${key}`)) return question;
    if (this.#source.exists() && (await (await this.#source.open()).wasShown(id, key))) return question;
    throw new AgentServeError("not_waiting", `Run ${id} has moved on to a question that nobody has seen yet.`, {
      hint: "Look at the run first, and answer with the question's id.",
    });
  }
}

function shownKey({ id }: Question, approver: string | undefined): string {
  return approver === undefined ? id : `${id} to ${approver}`;
}

/** Unset where the caller approves. A card that has been reloaded since the question was put has the last word. */
export function approversOf(question: Question, catalog: Catalog): readonly string[] | undefined {
  if (question.kind !== "approval" || question.routine) return undefined;
  return catalog.card(question.agent)?.approvers ?? question.approvers;
}

export function mayApprove(
  { name, scopes }: Principal,
  caller: string,
  approvers: readonly string[] | undefined,
): boolean {
  if (!approvers) return name === caller;
  return name !== caller && approvers.some((scope) => scopes?.includes(scope) ?? true);
}

/** The answer as the run gets it. Rejects with `forbidden` or `invalid_input`. */
export async function vetAnswer(
  question: Question,
  answer: Answer,
  by: "person" | "model",
  approveCommand: string,
): Promise<Answer> {
  if (answer.action !== "accept") return { action: answer.action };
  if (question.kind === "approval" && by !== "person") {
    const hint = `They can run: ${approveCommand}`;
    throw new AgentServeError("forbidden", `Only a person can approve the call of ${question.tool}.`, { hint });
  }
  if (question.kind !== "form") return { action: "accept" };
  const excess = excessIn(answer.content);
  if (excess) throw new AgentServeError("invalid_input", `The answer is ${excess}.`);
  const content = structuredClone(answer.content ?? {});
  const fault = await (await compileSchema(question.schema))(content);
  if (fault) throw new AgentServeError("invalid_input", `The answer does not fit the question: ${fault}.`);
  return { action: "accept", content };
}
