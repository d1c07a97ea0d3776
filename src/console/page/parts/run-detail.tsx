import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { type Json, path, request, saveAs, startRun } from "../api.ts";
import { countText, timeText } from "../format.ts";
import { useSession } from "../state/session.ts";
import { useAction } from "../state/use-action.ts";
import { useRerun } from "../state/use-rerun.ts";
import { useRun, useStreamed } from "../state/use-run.ts";
import { Icon } from "./icon.tsx";
import { Empty, Notice, Pending } from "./notices.tsx";
import { Questions } from "./question.tsx";
import { Result } from "./result.tsx";
import { Input, Outcome, Progress } from "./run-status.tsx";
import { Timeline } from "./timeline.tsx";

export function RunDetail({ id }: { id: string }): VNode {
  const loaded = useRun(id);
  const run = loaded.data;
  return (
    <section class="run-detail" aria-label="Run">
      {run ? (
        <WholeRun run={run} />
      ) : loaded.error?.status === 404 ? (
        <Empty title="This run was not found">
          It may have expired, or be somebody else's. <a href="#/runs">See your runs</a>.
        </Empty>
      ) : (
        <Pending of={loaded} />
      )}
    </section>
  );
}

/** Questions come first, so that nothing which grows can move them. */
function WholeRun({ run }: { run: Json<"Run"> }): VNode {
  const { id, agent, principal, front, conversation_id, usage, state } = run;
  const { server, agents } = useSession();
  const streamed = useStreamed(id);
  const rerun = useRerun(id);
  const { attempt, isBusy, problem } = useAction();
  const [test, setTest] = useState<Json<"TestFiles">>();
  const isOwn = principal === server.principal;
  const isServed = agents.some(({ name }) => name === agent);
  const hasAnswer = state === "completed" || state === "failed";

  async function retry(): Promise<void> {
    const { run_id } = await startRun(path`/runs/${id}/retry`, { conversation_id: conversation_id ?? "new" });
    location.assign(path`#/runs/${run_id}`);
  }
  async function makeTest(): Promise<void> {
    const made = await request<Json<"TestFiles">>(path`/evals/${id}/test`, { body: { save: server.may_save_tests } });
    setTest(made);
    const [file] = made.files;
    if (file && !server.may_save_tests) saveAs(file.text, file.path);
  }
  const button = (label: string, work: () => Promise<void>): VNode => (
    <button type="button" aria-disabled={isBusy} onClick={() => attempt(work)}>
      {label}
    </button>
  );

  return (
    <>
      <div class="heading">
        <div>
          <h2>{agent}</h2>
          <p class="facts">
            <code>{id}</code>
            <span>
              {timeText(run.created_at)} · {front} {!isOwn && `· ${principal}`}
            </span>
            {isOwn && conversation_id && (
              <a href={path`#/agents/${agent}?conversation=${conversation_id}`}>Conversation</a>
            )}
          </p>
        </div>
        <div class="actions">
          {isOwn && isServed && run.result && state !== "completed" && button("Retry", retry)}
          {hasAnswer && (server.may_replay || (isOwn && isServed)) && button("Run again", rerun.start)}
          {hasAnswer && button(server.may_save_tests ? "Save as test" : "Download test", makeTest)}
        </div>
      </div>
      <article class="turn">
        <Outcome run={run} />
        <Notice>{problem}</Notice>
        {test && <MadeTest test={test} isSaved={server.may_save_tests} />}
        <Questions run={run} />
        <Input run={run} />
        <Progress run={run} streamed={streamed} />
        <Result run={run} />
        {run.steps.length > 1 && (
          <h3 class="label steps-heading">
            Steps
            <span>
              {countText(usage.model_calls, "model call")}, {countText(usage.tool_calls, "tool call")}
            </span>
          </h3>
        )}
        <Timeline run={run} notes={streamed?.notes} />
      </article>
    </>
  );
}

function MadeTest({ test: { files, stale }, isSaved }: { test: Json<"TestFiles">; isSaved: boolean }): VNode {
  return (
    <div class="notice completed made-test" role="status">
      <strong>{isSaved ? "Saved." : "Put the test and its recording at these paths in your workspace."}</strong>
      {files.map(({ path, text }) =>
        isSaved ? (
          <code key={path}>{path}</code>
        ) : (
          <button key={path} type="button" class="file" onClick={() => saveAs(text, path)}>
            <Icon name="download" /> {path}
          </button>
        ),
      )}
      <p>
        Run it with <code>agent-serve eval</code>. The files hold a caller's text: read them before you commit them.
      </p>
      {stale && <p>It does not replay on the cards as they are now. {stale}</p>}
    </div>
  );
}
