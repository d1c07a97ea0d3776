import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { path } from "../api.ts";
import { timeText } from "../format.ts";
import { Heading } from "../parts/controls.tsx";
import { Empty, Pending } from "../parts/notices.tsx";
import { Questions } from "../parts/question.tsx";
import { useSession } from "../state/session.ts";

export function WaitingView(): VNode {
  const { server, waiting } = useSession();
  // A run keeps its place when it changes, and a new one comes last.
  const places = useRef(new Map<string, number>()).current;
  for (const { id } of waiting.data ?? []) if (!places.has(id)) places.set(id, places.size);
  const runs = waiting.data?.toSorted((a, b) => (places.get(a.id) ?? 0) - (places.get(b.id) ?? 0));
  const countAbove = (at: number): string =>
    String(runs?.slice(0, at).reduce((sum, run) => sum + run.questions.length, 0));

  return (
    <>
      <Heading title="Inbox" about="Approvals and questions, the oldest first." />
      {!runs && <Pending of={waiting} />}
      {runs?.length === 0 && <Empty title="Nothing waits for you">An approval or a question shows here at once.</Empty>}
      {runs?.[0] && (
        <ol class="page inbox" aria-label="Waiting runs">
          {runs.map((run, at) => (
            <li key={run.id}>
              <p class="facts">
                <strong>{run.agent}</strong>
                <span class="clip">{run.input ?? `called by ${run.principal}`}</span>
                <small>{timeText(run.updated_at)}</small>
                {(run.principal === server.principal || server.admin) && <a href={path`#/runs/${run.id}`}>Open run</a>}
              </p>
              <Questions run={run} above={countAbove(at)} />
            </li>
          ))}
          {waiting.hasMore && (
            <li>
              <a href="#/runs?state=waiting">Older runs wait too.</a>
            </li>
          )}
        </ol>
      )}
    </>
  );
}
