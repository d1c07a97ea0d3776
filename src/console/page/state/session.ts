import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Json } from "../api.ts";
import type { News } from "./feed.ts";
import { type Resource, useResource } from "./use-resource.ts";

/** A run that waits for a person. Of another's run, an approver sees no more than this. */
export interface WaitingRun extends Pick<Json<"RunSummary">, "id" | "agent" | "principal" | "updated_at"> {
  readonly input?: string;
  readonly conversation_id?: string | undefined;
  readonly questions: readonly Json<"Question">[];
}

/** What every view knows. */
export interface ConsoleSession {
  readonly server: Json<"Server">;
  readonly agents: readonly Json<"Agent">[];
  /** The one that has waited longest comes first. */
  readonly waiting: Resource<readonly WaitingRun[]> & { readonly hasMore: boolean };
}

export const SessionContext = createContext<ConsoleSession>(undefined as never);

export function useSession(): ConsoleSession {
  return useContext(SessionContext);
}

export const POLL_SECONDS = 4;

export function isReload({ type }: News): boolean {
  return type === "reload";
}

/** They are asked for by their state, so no number of later runs can push one out of sight. */
export function useWaiting({ principal, needs_token }: Json<"Server">): ConsoleSession["waiting"] {
  const own = useResource<Json<"RunList">>("/runs?state=waiting&limit=500", {
    pollSeconds: () => POLL_SECONDS,
    isOutdatedBy: (news, list) =>
      news.type === "run"
        ? news.run.state === "waiting" || !list || list.runs.some(({ id }) => id === news.run.id)
        : news.type === "acted",
  });
  const toApprove = useResource<Json<"ApprovalList">>(needs_token ? "/approvals" : undefined, {
    pollSeconds: () => POLL_SECONDS,
    isOutdatedBy: ({ type }) => type === "acted",
  });

  const runs = new Map<string, WaitingRun>(own.data?.runs.map((run) => [run.id, run]));
  for (const { run_id: id, question, ...run } of toApprove.data?.approvals ?? []) {
    if (run.principal !== principal)
      runs.set(id, { ...run, id, questions: [...(runs.get(id)?.questions ?? []), question] });
  }
  const isLoaded = own.data && (toApprove.data || !needs_token);
  return {
    data: isLoaded ? [...runs.values()].sort((a, b) => a.updated_at.localeCompare(b.updated_at)) : undefined,
    error: own.error ?? toApprove.error,
    hasMore: own.data?.next_cursor !== undefined,
  };
}
