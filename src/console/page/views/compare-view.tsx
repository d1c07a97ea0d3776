import type { ComponentChildren, VNode } from "preact";
import { type Json, path } from "../api.ts";
import { Heading } from "../parts/controls.tsx";
import { Notice, Pending } from "../parts/notices.tsx";
import { Questions } from "../parts/question.tsx";
import { Result } from "../parts/result.tsx";
import { Input, Outcome, Progress } from "../parts/run-status.tsx";
import { Timeline } from "../parts/timeline.tsx";
import { Value } from "../parts/value.tsx";
import type { Route } from "../state/route.ts";
import { useSession } from "../state/session.ts";
import { useAction } from "../state/use-action.ts";
import { useRerun } from "../state/use-rerun.ts";
import { useRun, useStreamed } from "../state/use-run.ts";

/** A stored run beside its replay, or beside a second stored run. */
export function CompareView({ route }: { route: Route }): VNode {
  const [, id = "", otherId] = route.segments;
  const { server } = useSession();
  const [before, other] = [useRun(id), useRun(otherId)];
  const { replay, start, startReal } = useRerun(id);
  const { attempt, isBusy, problem } = useAction();
  const now = otherId ? other.data : replay?.data?.run;
  const unrecorded = (!otherId && replay?.data?.unrecorded) || [];
  const isOwn = before.data?.principal === server.principal;
  const about = otherId
    ? "The same input on today's cards, with real tools and no earlier turns."
    : "The same input on today's cards. The model is real, and tools give their recorded results.";

  function absence(): VNode {
    if (otherId) return <Pending of={other} />;
    if (replay?.error) return <Notice>{replay.error.message}</Notice>;
    return <p class="muted">{replay ? "Running again…" : "Edit the card, then press Run again."}</p>;
  }

  return (
    <>
      <Heading title={`Compare ${before.data?.agent ?? ""}`} about={about}>
        {isOwn && server.may_replay && (
          <button type="button" aria-disabled={isBusy} onClick={() => attempt(startReal)}>
            Run with real tools
          </button>
        )}
        {before.data && (
          <button type="button" class="primary" aria-disabled={isBusy} onClick={() => attempt(start)}>
            Run again
          </button>
        )}
      </Heading>
      {before.data ? (
        <div class="page">
          <Notice>{problem}</Notice>
          <Input run={before.data} />
          {now?.result && <p class="verdict">{verdictOn(before.data, now)}</p>}
          <div class="compare">
            <Side title="Before" run={before.data} other={now} isStored />
            <Side title="Now" run={now} other={before.data} isStored={Boolean(otherId)}>
              {!now && absence()}
              {unrecorded.length > 0 && (
                <div class="notice warning">
                  The first run did not make these calls, so they have no result and were not made now.
                  <Value value={unrecorded} />
                </div>
              )}
            </Side>
          </div>
        </div>
      ) : (
        <Pending of={before} />
      )}
    </>
  );
}

interface SideProps {
  readonly title: string;
  readonly run: Json<"Run"> | undefined;
  readonly other: Json<"Run"> | undefined;
  readonly isStored: boolean;
  readonly children?: ComponentChildren;
}

function Side({ title, run, other, isStored, children }: SideProps): VNode {
  const streamed = useStreamed(run?.id ?? "");
  const theirs = other?.result && new Set(other.steps.map(gistOf));
  return (
    <section class="turn" aria-label={title}>
      <h2>{title}</h2>
      {run && (
        <>
          <Outcome run={run}>{isStored && <a href={path`#/runs/${run.id}`}>Open run</a>}</Outcome>
          <Questions run={run} />
          <Progress run={run} streamed={streamed} />
          <Result run={run} isStored={isStored} />
          <Timeline run={run} isStored={isStored} isChanged={(step) => theirs?.has(gistOf(step)) === false} />
        </>
      )}
      {children}
    </section>
  );
}

function gistOf({ kind, agent, name, input, state }: Json<"Step">): string {
  return JSON.stringify([kind, agent, name, input, state]);
}

function verdictOn(before: Json<"Run">, now: Json<"Run">): string {
  const same = (of: (run: Json<"Run">) => unknown): boolean => JSON.stringify(of(before)) === JSON.stringify(of(now));
  const answer = same(({ result }) => [result?.answer, result?.structured]) ? "is the same" : "differs";
  return `The answer ${answer}. The steps ${same(({ steps }) => steps.map(gistOf)) ? "are the same" : "differ"}.`;
}
