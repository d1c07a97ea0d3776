import { useEffect, useState } from "preact/hooks";
import { type Json, path } from "../api.ts";
import { onNews } from "./feed.ts";
import { POLL_SECONDS } from "./session.ts";
import { type Resource, useResource } from "./use-resource.ts";

export function useRun(id: string | undefined): Resource<Json<"Run">> {
  return useResource<Json<"Run">>(id && path`/runs/${id}`, {
    pollSeconds: (run) => (!run || run.result ? undefined : run.state === "waiting" ? POLL_SECONDS : 1),
    isOutdatedBy: (news, run) => (news.type === "run" ? news.run.id === id : news.type === "acted" && !run?.result),
  });
}

/** What an unfinished run has streamed, which no record keeps. */
export interface Streamed {
  /** Of each step: its thoughts, or its latest progress. */
  readonly notes: Record<string, string>;
  /** The answer as it is being written. */
  draft?: { readonly stepId: string; readonly text: string } | undefined;
}

const MOST_FOLLOWED = 200;
const RENDER_MS = 50;

/** Filled whatever is on screen, since nothing can be asked for again. */
const streams = new Map<string, Streamed>();

onNews((news) => {
  if (news.type === "gap") streams.clear();
  if (news.type === "run" && !streams.has(news.run.id)) streams.set(news.run.id, { notes: {} });
  if (news.type === "delta") streams.set(news.run_id, withDelta(streams.get(news.run_id), news.event));
  for (const oldest of streams.keys()) if (streams.size <= MOST_FOLLOWED || !streams.delete(oldest)) break;
});

function withDelta(known: Streamed | undefined, event: Json<"RunEvent">): Streamed {
  if (!("step_id" in event)) return known ?? { notes: {} };
  const { step_id: stepId } = event;
  // Each step's beginning is news of its run, so with none the start of this text was missed.
  const stream = known ?? { notes: {}, draft: { stepId, text: "… " } };
  const { notes, draft } = stream;
  const written = draft?.stepId === stepId ? draft.text : "";
  if ("message" in event) notes[stepId] = `${event.message}\n`;
  else if (event.type === "thought") notes[stepId] = (notes[stepId] ?? "") + event.text;
  else if (event.final) stream.draft = { stepId, text: written + event.text };
  if (event.type === "retry" && written) stream.draft = undefined;
  return stream;
}

export function useStreamed(id: string): Streamed | undefined {
  const [, render] = useState({});
  useEffect(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const flush = (): void => {
      timer = undefined;
      render({});
    };
    flush();
    const stop = onNews((news) => {
      if (news.type === "delta" && news.run_id === id) timer ??= setTimeout(flush, RENDER_MS);
    });
    return () => {
      stop();
      clearTimeout(timer);
    };
  }, [id]);
  return streams.get(id);
}
