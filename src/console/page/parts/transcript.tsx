import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { path } from "../api.ts";
import { useAction } from "../state/use-action.ts";
import type { Chat, Exchange } from "../state/use-chat.ts";
import { useRun, useStreamed } from "../state/use-run.ts";
import { Content } from "./content.tsx";
import { Markdown } from "./markdown.tsx";
import { Empty, Notice, Pending } from "./notices.tsx";
import { Result } from "./result.tsx";
import { Input, Outcome, Progress } from "./run-status.tsx";
import { Timeline } from "./timeline.tsx";

const NEAR_THE_END_PIXELS = 60;
/** Older turns show what was said, and link to their runs. */
const TURNS_WITH_STEPS = 10;
const STEPS_OF_A_TURN = 12;

export function Transcript({ chat }: { chat: Chat }): VNode {
  const { turns, error, isLoading } = chat;
  const box = useRef<HTMLElement>(null);
  const follows = useRef(true);

  // New text is followed, unless the reader has scrolled up or opened something.
  useLayoutEffect(() => {
    const element = box.current;
    if (!element?.firstElementChild) return;
    follows.current = true;
    const observer = new ResizeObserver(() => follows.current && element.scrollTo(0, element.scrollHeight));
    for (const each of [element, element.firstElementChild]) observer.observe(each);
    let top = element.scrollTop;
    element.onscroll = () => {
      const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_THE_END_PIXELS;
      if (isAtEnd || element.scrollTop < top) follows.current = isAtEnd;
      top = element.scrollTop;
    };
    element.onclick = ({ target }) => {
      if (target instanceof Element && target.closest("summary, .link")) follows.current = false;
    };
    return () => observer.disconnect();
  }, [turns.at(-1)?.key]);

  const isGone = error?.status === 404;
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must be able to reach it
    <section class="transcript" aria-label="Conversation" ref={box} tabIndex={0}>
      <div>
        {turns.map((turn, at) => (
          <ExchangeView key={turn.key} turn={turn} chat={chat} isRecent={at >= turns.length - TURNS_WITH_STEPS} />
        ))}
        {isGone && (
          <p class="notice queued">This conversation was deleted or has expired. Your next message begins a new one.</p>
        )}
        {turns.length === 0 && !isGone && (isLoading || error) && <Pending of={chat} />}
        {turns.length === 0 && !isLoading && !error && (
          <Empty title="Try this agent">Each model call and tool call shows here as it happens.</Empty>
        )}
      </div>
    </section>
  );
}

function ExchangeView({ turn, chat, isRecent }: { turn: Exchange; chat: Chat; isRecent: boolean }): VNode {
  const { runId = "", message, answer } = turn;
  const loaded = useRun(isRecent || !answer ? turn.runId : undefined);
  const streamed = useStreamed(runId);
  const { attempt, problem } = useAction();
  const { data: run, error } = loaded;
  const link = <a href={path`#/runs/${runId}`}>Open run</a>;

  // With --record metadata, the conversation has the text that the run has dropped.
  if (run && !(answer && run.result?.error)) {
    return (
      <article class="turn">
        <Input run={run} />
        <Timeline run={run} notes={streamed?.notes} most={STEPS_OF_A_TURN} />
        <Progress run={run} streamed={streamed} />
        <Result run={run} />
        <Outcome run={run}>
          {(run.state === "failed" || run.state === "cancelled") && (
            <button type="button" class="small" onClick={() => attempt(() => chat.retry(runId))}>
              Retry
            </button>
          )}
          {link}
        </Outcome>
        <Notice>{problem}</Notice>
      </article>
    );
  }
  if (!message && !answer) {
    return (
      <article class="turn">
        {error?.status === 404 ? (
          <p class="muted">This run was not found. It may have expired.</p>
        ) : (
          <Pending of={loaded} />
        )}
      </article>
    );
  }
  return (
    <article class="turn">
      {message && (
        <div class="said">
          <Content blocks={message.content} />
        </div>
      )}
      {answer && <Markdown text={answer.text} />}
      {runId && !error && <div class="outcome">{link}</div>}
    </article>
  );
}
