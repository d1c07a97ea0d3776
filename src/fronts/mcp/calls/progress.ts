import { clip } from "../../../base/text.ts";

/** Well inside the shortest time-outs that clients reset on progress. */
const HEARTBEAT_MS = 1000;
const LONGEST_MESSAGE = 500;

/** Rising progress for one call, with a heartbeat while nothing else happens. */
export class Progress {
  readonly #send: (progress: number, message: string) => void;
  readonly #heartbeat: NodeJS.Timeout;
  #count = 0;

  constructor(send: (progress: number, message: string) => void) {
    const startedAt = Date.now();
    this.#send = send;
    this.#heartbeat = setInterval(() => {
      send(++this.#count, `still working (${Math.round((Date.now() - startedAt) / 1000)} s)`);
    }, HEARTBEAT_MS);
  }

  report(message: string | undefined): void {
    if (message === undefined) return;
    this.#send(++this.#count, clip(message, LONGEST_MESSAGE));
    this.#heartbeat.refresh();
  }

  close(): void {
    clearInterval(this.#heartbeat);
  }
}
