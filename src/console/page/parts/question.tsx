import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { type Json, path, request } from "../api.ts";
import { fieldsOf } from "../form-fields.ts";
import { useSession, type WaitingRun } from "../state/session.ts";
import { useAction } from "../state/use-action.ts";
import { Notice } from "./notices.tsx";
import { SchemaForm } from "./schema-form.tsx";
import { Value } from "./value.tsx";

/** Longer than a double click. */
const SETTLE_MS = 700;

/** Whether focus was in a question that has been answered, and so belongs to the next. */
let handsOnFocus = false;

interface Props {
  readonly run: WaitingRun;
  readonly question: Json<"Question">;
  /** Changes when what is above it does. */
  readonly place: string;
}

/** `above` names what comes before them in a longer list. */
export function Questions({ run, above = "" }: { run: WaitingRun; above?: string }): VNode {
  const placeOf = (at: number): string => `${above} ${run.questions.slice(0, at).map(({ id }) => id)}`;
  return (
    <>
      {run.questions.map((question, at) => (
        <Question key={question.id} run={run} question={question} place={placeOf(at)} />
      ))}
    </>
  );
}

/** What a run waits for: an approval, the fields of a form, or a visit to a page. */
function Question({ run, question, place }: Props): VNode {
  const { server, waiting } = useSession();
  const box = useRef<HTMLFieldSetElement>(null);
  const [isAnswered, setAnswered] = useState(false);
  const { attempt, isBusy, problem } = useAction();
  // A question that has just come, or moved, may lie under a click that was meant for another.
  const [settledAt, settle] = useState<string>();
  useEffect(() => {
    const timer = setTimeout(settle, SETTLE_MS, place);
    if (handsOnFocus && document.activeElement === document.body) box.current?.focus({ preventScroll: true });
    return () => clearTimeout(timer);
  }, [place]);

  async function send(action: "reply" | "approve" | "deny", body = {}): Promise<void> {
    await request(path`/runs/${run.id}/${action}`, { body: { ...body, question_id: question.id } });
    handsOnFocus = true;
    setAnswered(true);
  }
  const isInert = isBusy || isAnswered || settledAt !== place;
  const button = (label: string, look: string, ...order: Parameters<typeof send>): VNode => (
    <button type="button" class={look} aria-disabled={isInert} onClick={() => isInert || attempt(() => send(...order))}>
      {label}
    </button>
  );
  const decline = button("Decline", "", "reply", { action: "decline" });
  const isOwn = run.principal === server.principal;
  const isListed = waiting.data?.some(
    ({ id, questions }) => id === run.id && questions.some((one) => one.id === question.id),
  );

  function controls(): VNode {
    const isTheirs = isOwn || isListed;
    const others = <small>This waits for {run.principal} or an approver, not for you.</small>;
    if (question.kind === "approval") {
      const approvers = isOwn ? question.approvers : undefined;
      return (
        <>
          <Value value={question.arguments} />
          {approvers && <small>Somebody else has to approve this, with the scope {approvers.join(" or ")}.</small>}
          {isTheirs ? (
            <div class="actions">
              {button("Deny", "", "deny")}
              {!approvers && button("Approve", "primary", "approve")}
            </div>
          ) : (
            others
          )}
        </>
      );
    }
    if (!isTheirs) return others;
    if (question.kind === "form") {
      return (
        <SchemaForm
          name={`answer ${run.id} ${question.id}`}
          fields={fieldsOf(question.schema)}
          isInert={isAnswered}
          onSubmit={(content) => send("reply", { content })}
          submit="Answer"
        >
          {decline}
        </SchemaForm>
      );
    }
    return (
      <>
        <a href={/^https?:\/\//i.test(question.url) ? question.url : undefined} target="_blank" rel="noreferrer">
          {question.url}
        </a>
        <div class="actions">
          {decline}
          {button("Done", "primary", "reply")}
        </div>
      </>
    );
  }

  return (
    <fieldset class="question" ref={box} tabIndex={-1} aria-label={`Question of ${question.agent}`}>
      <p role="alert" class="text">
        <strong>{question.agent}</strong>{" "}
        {question.kind === "approval" ? (
          <>
            wants to call <code>{question.tool}</code>
          </>
        ) : (
          `asks: ${question.message}`
        )}
      </p>
      {controls()}
      <Notice>{problem}</Notice>
    </fieldset>
  );
}
