import { createHmac, randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { within } from "../../base/abort.ts";
import { digest } from "../../base/digest.ts";
import { AgentServeError } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import type { Log } from "../../base/log.ts";
import { createFetch, reasonOf } from "../../net/fetch.ts";
import { HttpClient } from "../../net/http-client.ts";
import type { Notify } from "../../project/config/config.ts";
import { makeHome } from "../../project/files/home.ts";
import type { Project } from "../../project/project.ts";
import type { LiveRun } from "../../run/live-run.ts";
import type { Entry } from "../../run/record.ts";

const RETRY_PAUSES_MS = [1000, 5000, 30_000];
const TIMEOUT_MS = 10_000;
const CLOSE_PATIENCE_MS = 2000;
const AT_ONCE = 8;
const MOST_PENDING = 1000;

/** Tells `notify.url` of each run that waits or fails. It sends names and codes, and nothing that anybody wrote. */
export class Webhook {
  readonly #url: string;
  readonly #secret: string;
  readonly #log: Log;
  readonly #fetch: typeof fetch;
  readonly #limit = pLimit(AT_ONCE);
  readonly #pending = new Set<Promise<void>>();
  readonly #closing = new AbortController();
  #isFailing = false;

  constructor({ url, secret }: Notify, { env, home }: Project, log: Log) {
    this.#url = url;
    this.#secret = secret ?? secretIn(home, log);
    this.#log = log;
    this.#fetch = createFetch(new HttpClient(env));
    setMaxListeners(0, this.#closing.signal);
  }

  /** Gives a reader of the run's record. */
  follow(run: LiveRun): (entry: Entry) => void {
    const { id, agent, principal } = run.started;
    const about = { run_id: id, agent, principal };
    // A run that is taken up again puts its open questions anew.
    const told = new Set(run.fold.questions.keys());
    // The event comes once the question is stored, and so can be answered at any replica.
    run.listeners.add((event) => {
      if (event.type !== "question" || told.has(event.question.id)) return;
      const { id: questionId, kind } = event.question;
      const { tool, approvers } = event.question.kind === "approval" ? event.question : ({} as JsonObject);
      const text = `Run ${id} of ${agent} waits for ${tool ? `approval of ${tool}` : "an answer"}.`;
      this.#send([id, questionId], {
        event: "run.waiting",
        ...about,
        question: { id: questionId, kind, tool, approvers },
        text,
      });
    });
    return (entry) => {
      if (entry.type !== "finished" || entry.result.state !== "failed") return;
      const code = entry.result.error?.code;
      this.#send([id], { event: "run.failed", ...about, code, text: `Run ${id} of ${agent} failed: ${code}.` });
    };
  }

  async close(): Promise<void> {
    const patience = setTimeout(() => this.#closing.abort(), CLOSE_PATIENCE_MS);
    await Promise.all(this.#pending);
    clearTimeout(patience);
  }

  #send(key: readonly string[], fields: JsonObject): void {
    if (this.#pending.size >= MOST_PENDING) {
      this.#warn(`${MOST_PENDING} are waiting already`);
      return;
    }
    const body = JSON.stringify({ id: digest(key).slice(0, 22), time: new Date().toISOString(), ...fields });
    const sending = this.#deliver(body).finally(() => this.#pending.delete(sending));
    this.#pending.add(sending);
  }

  async #deliver(body: string): Promise<void> {
    const { signal } = this.#closing;
    const signature = `sha256=${createHmac("sha256", this.#secret).update(body).digest("hex")}`;
    const headers = { "content-type": "application/json", "x-agent-serve-signature": signature };
    const post = async (signal: AbortSignal): Promise<number> => {
      const response = await this.#fetch(this.#url, { method: "POST", headers, body, signal, redirect: "manual" });
      await response.body?.cancel();
      return response.status;
    };
    for (const pause of [...RETRY_PAUSES_MS, undefined]) {
      const outcome = await this.#limit(() => within(TIMEOUT_MS, signal, post)).catch(reasonOf);
      if (typeof outcome === "number" && outcome < 300) break;
      const isPassing = typeof outcome === "string" || outcome >= 500 || outcome === 429;
      if (!isPassing || pause === undefined || signal.aborted)
        return this.#warn(typeof outcome === "number" ? `it answered ${outcome}` : outcome);
      await sleep(pause, undefined, { signal }).catch(() => {});
    }
    this.#isFailing = false;
  }

  /** The URL is not repeated, since it may be a secret. */
  #warn(reason: string): void {
    if (!this.#isFailing) this.#log.warn(`notify.url: A webhook was not delivered: ${reason}.`);
    this.#isFailing = true;
  }
}

/** With none in the config, one is made and kept, so that a receiver can still check what it gets. */
function secretIn(home: string | undefined, log: Log): string {
  if (home === undefined) {
    const hint = "Set notify.secret, such as ${NOTIFY_SECRET}.";
    throw new AgentServeError("invalid_config", "There is no secret with which to sign webhooks.", {
      place: "notify.url",
      hint,
    });
  }
  const file = join(home, "notify-secret");
  makeHome(home, "notify-secret");
  if (!existsSync(file)) writeFileSync(file, `${randomBytes(32).toString("hex")}\n`, { mode: 0o600 });
  log.warn(`notify.secret is not set, so webhooks are signed with the secret in ${file}.`);
  return readFileSync(file, "utf8").trim();
}
