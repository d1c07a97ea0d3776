import { useEffect, useRef } from "preact/hooks";
import { type ApiError, type Json, path, startRun } from "../api.ts";
import { useSession, type WaitingRun } from "./session.ts";
import { useKept } from "./use-kept.ts";
import { useResource } from "./use-resource.ts";

type MessageJson = Json<"Conversation">["messages"][number];

/** A message and what came of it, be that a turn or a failure. A turn may outlast its run. */
export interface Exchange {
  readonly key: string;
  readonly runId: string | undefined;
  readonly message?: MessageJson;
  answer?: MessageJson;
}

export interface Chat {
  readonly turns: readonly Exchange[];
  readonly waiting: readonly WaitingRun[];
  readonly isLoading: boolean;
  readonly error: ApiError | undefined;
  /** These two reject if the server refuses to begin. */
  send(body: Pick<Json<"RunRequest">, "prompt" | "input" | "attachments">): Promise<void>;
  retry(runId: string): Promise<void>;
  startOver(): void;
}

/** A conversation lists only the runs that completed, so the tab remembers each that it began, and its place. */
interface Begun {
  readonly conversation: string;
  readonly runs: readonly { readonly id: string; readonly after: string | undefined }[];
}

/** The agent's current conversation in this tab, which `reopened` replaces. */
export function useChat(agent: string, reopened: string | undefined): Chat {
  const [kept, keep] = useKept<Begun | undefined>(`chat ${agent}`, undefined);
  const begun = reopened && reopened !== kept?.conversation ? { conversation: reopened, runs: [] } : kept;
  const id = begun?.conversation;
  useEffect(() => {
    if (!reopened) return;
    keep(begun);
    location.replace(path`#/agents/${agent}`);
  }, [reopened]);

  const { data, error } = useResource<Json<"Conversation">>(id && path`/conversations/${id}`, {
    isOutdatedBy: (news) => news.type === "run" && news.run.conversation_id === id && news.run.state === "completed",
  });
  const isGone = error?.status === 404;
  const waiting = (useSession().waiting.data ?? []).filter((run) => id && run.conversation_id === id);
  // One that another tab began must stay once it has its answer.
  const met = useRef(new Map<string, string | undefined>()).current;
  for (const run of waiting) met.set(run.id, id);

  const turns = exchangesIn(data?.messages ?? []);
  const placeOf = (runId: string | undefined): number => turns.findIndex((turn) => runId && turn.runId === runId);
  for (const { id: runId, after } of begun?.runs ?? []) {
    if (placeOf(runId) < 0) turns.splice(placeOf(after) + 1, 0, { key: runId, runId });
  }
  for (const [runId, of] of met) if (of === id && placeOf(runId) < 0) turns.push({ key: runId, runId });

  async function begin(route: string, body: object): Promise<void> {
    const goesOn = begun && !isGone;
    const { run_id, conversation_id = "" } = await startRun(route, { ...body, conversation_id: goesOn ? id : "new" });
    const run = { id: run_id, after: turns.at(-1)?.runId };
    keep({ conversation: conversation_id, runs: [...(goesOn ? begun.runs : []), run] });
  }

  return {
    ...{ turns, waiting, error, isLoading: id !== undefined && !data && !error },
    send: (body) => begin(path`/agents/${agent}/runs`, body),
    retry: (runId) => begin(path`/runs/${runId}/retry`, {}),
    startOver: () => keep(undefined),
  };
}

function exchangesIn(messages: readonly MessageJson[]): Exchange[] {
  const turns: Exchange[] = [];
  for (const message of messages) {
    const { role, run_id: runId } = message;
    const last = turns.at(-1);
    if (role === "assistant" && last && !last.answer && last.runId === runId) last.answer = message;
    else turns.push({ key: runId ?? String(turns.length), runId, [role === "user" ? "message" : "answer"]: message });
  }
  return turns;
}
