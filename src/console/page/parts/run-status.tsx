import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { isJsonObject, parseJson } from "../../../base/json.ts";
import type { Message } from "../../../messages/messages.ts";
import { type Json, path, request } from "../api.ts";
import { costText, spanText, usageText } from "../format.ts";
import { useAction } from "../state/use-action.ts";
import type { Streamed } from "../state/use-run.ts";
import { Content, LongText } from "./content.tsx";
import { Markdown } from "./markdown.tsx";
import { Notice, Pending } from "./notices.tsx";
import { useWholeStep } from "./step-details.tsx";
import { Value } from "./value.tsx";

/** The caller's message. A run's summary has only its start. */
export function Input({ run }: { run: Json<"Run"> }): VNode | null {
  const [wantsWhole, setWantsWhole] = useState(false);
  const [root] = run.steps;
  const whole = useWholeStep(run.id, wantsWhole ? root : undefined);
  const message = (whole.data?.input?.messages as Message[] | undefined)?.at(-1);
  const fields = parseJson(run.input);
  const hasMore = root && (run.input.endsWith("…") || run.input.includes("[Attachment: "));
  if (run.input === "") return null;
  return (
    <div class="said">
      {message ? (
        <Content blocks={message.content} isWhole />
      ) : isJsonObject(fields) && !/\d{16}/.test(run.input) ? (
        <Value value={fields} />
      ) : (
        <LongText text={run.input} />
      )}
      {hasMore && !wantsWhole && (
        <button type="button" class="link" onClick={() => setWantsWhole(true)}>
          Show the whole message
        </button>
      )}
      {wantsWhole && !whole.data && <Pending of={whole} />}
    </div>
  );
}

/** What an unfinished run has to show: its plan, what it is queued behind, and its answer so far. */
export function Progress({ run, streamed }: { run: Json<"Run">; streamed: Streamed | undefined }): VNode {
  const { plan = [], queue, result } = run;
  return (
    <>
      {queue && (
        <p class="notice queued">
          {queue.reason} {queue.run_id && <a href={path`#/runs/${queue.run_id}`}>Open that run</a>}
        </p>
      )}
      {plan.length > 0 && (
        <ul class="plan" aria-label="Plan">
          {plan.map(({ content, status }) => (
            <li key={content} data-status={status}>
              {content}
            </li>
          ))}
        </ul>
      )}
      {!result && streamed?.draft && <Markdown text={streamed.draft.text} />}
    </>
  );
}

/** The state and the totals in one line, then whatever can be done with the run. */
export function Outcome({ run, children }: { run: Json<"Run">; children?: ComponentChildren }): VNode {
  const { id, state, result, usage } = run;
  const { attempt, problem } = useAction();
  return (
    <>
      <div class="outcome">
        <span class={`state ${state}`} role="status">
          {state}
        </span>
        {result && <span>{spanText(run.created_at, run.updated_at)}</span>}
        {usage.model_calls > 0 && <span>{usageText(usage)}</span>}
        {usage.cost_usd !== undefined && <span>{costText(usage.cost_usd)}</span>}
        {!result && (
          <button
            type="button"
            class="small"
            onClick={() => attempt(() => request(path`/runs/${id}/cancel`, { body: {} }))}
          >
            Cancel
          </button>
        )}
        {children}
      </div>
      <Notice>{!result && problem}</Notice>
    </>
  );
}
