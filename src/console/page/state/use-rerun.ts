import { type ApiError, type Json, path, request, startRun } from "../api.ts";
import { useSession } from "./session.ts";
import { useKept } from "./use-kept.ts";
import type { Resource } from "./use-resource.ts";

export interface RerunControls {
  /** Unset until one is asked for: opening a link must never cost money. */
  readonly replay: Resource<Json<"Replay">> | undefined;
  /** A replay for whoever may have one, or else `startReal`. Each goes to the comparison. */
  start(): Promise<void>;
  /** An ordinary run of the same input, whose tools are called. */
  startReal(): Promise<void>;
}

export function useRerun(id: string): RerunControls {
  const { server } = useSession();
  const [replay, setReplay] = useKept<RerunControls["replay"]>(`replay ${id}`, undefined, { inMemory: true });

  async function startReal(): Promise<void> {
    const { run_id } = await startRun(path`/runs/${id}/retry`, { conversation_id: "new" });
    location.assign(path`#/compare/${id}/${run_id}`);
  }
  async function startReplay(): Promise<void> {
    location.assign(path`#/compare/${id}`);
    if (replay && !replay.data && !replay.error) return;
    setReplay({});
    const ask = (): Promise<void> =>
      request<Json<"Replay">>(path`/evals/${id}/replay`, { body: {} }).then(
        (data) => setReplay({ data }),
        (error: ApiError) => setReplay({ error }),
      );
    // It holds a connection until it ends, so tabs take turns.
    await (isSecureContext ? navigator.locks.request("replay", ask) : ask());
  }
  return { replay, startReal, start: server.may_replay ? startReplay : startReal };
}
