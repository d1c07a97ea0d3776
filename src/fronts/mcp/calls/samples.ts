import { AgentServeError } from "../../../base/errors.ts";
import type { JsonObject } from "../../../base/json.ts";
import type { ClientRequest } from "./call.ts";

/** How long a client may leave a request unanswered when the run cannot wait for ever. */
export const CLIENT_PATIENCE_MS = 600_000;

interface OpenSample {
  readonly request: ClientRequest;
  readonly settle: (outcome: JsonObject | Error) => void;
}

/** One run's requests for the client's model. Each waits here for whichever call attends the run. */
export class Samples {
  readonly open = new Map<string, OpenSample>();
  onOpen: (() => void) | undefined;
  #count = 0;

  readonly sample = (params: JsonObject, signal: AbortSignal): Promise<JsonObject> =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const key = `sample-${++this.#count}`;
      const settle = (outcome: JsonObject | Error): void => {
        this.open.delete(key);
        clearTimeout(patience);
        signal.removeEventListener("abort", abort);
        if (signal.aborted) reject(signal.reason);
        else if (outcome instanceof Error) reject(outcome);
        else resolve(outcome);
      };
      const abort = (): void => settle({});
      const patience = setTimeout(() => {
        settle(new AgentServeError("model_failed", "The client did not answer a sampling request in 10 minutes."));
      }, CLIENT_PATIENCE_MS).unref();
      signal.addEventListener("abort", abort);
      this.open.set(key, { request: { method: "sampling/createMessage", params }, settle });
      this.onOpen?.();
    });
}
