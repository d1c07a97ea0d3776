import type { JsonObject } from "../../base/json.ts";
import type { LiveRun } from "../../run/live-run.ts";
import type { Began, Entry } from "../../run/record.ts";
import { type AuditLine, ledgerName } from "../../store/ledger.ts";
import type { LedgerWriter } from "./ledger-writer.ts";

export type AuditEvent = Pick<AuditLine, "kind" | "principal" | "agent" | "details">;

export const AUDIT_RETENTION_MS = 365 * 24 * 3600_000;
const WINDOW_MS = 60_000;
/** In one window. Past these, a refusal only raises the `count` of a line. */
const MOST_REFUSALS = { ofOne: 20, ofAll: 200 };
const MOST_TALLIES = 200;

/** Writes who did what. It is given names, hashes, verdicts and numbers, and never what anybody wrote. */
export class AuditLog {
  readonly #writer: LedgerWriter;
  readonly #keepMs: number;
  #window = newWindow(Number.NEGATIVE_INFINITY);

  constructor(writer: LedgerWriter, keepMs: number) {
    this.#writer = writer;
    this.#keepMs = keepMs;
  }

  write(event: AuditEvent, id: string = crypto.randomUUID(), at: number = Date.now(), isProvisional = false): void {
    const [principal, agent] = [event.principal, event.agent].map((name) => name && ledgerName(name));
    this.#writer.line({ ...event, id, at, principal, agent, expiresAt: Math.ceil(at + this.#keepMs), isProvisional });
  }

  /** For what may come again and again: within a minute, equal events share a line. */
  tally(event: AuditEvent): void {
    const { tallies } = this.#current();
    const key = JSON.stringify(event);
    const tally = tallies.get(key) ?? { id: crypto.randomUUID(), at: Date.now(), count: 0 };
    tallies.set(key, tally);
    this.write({ ...event, details: { ...event.details, count: ++tally.count } }, tally.id, tally.at);
  }

  refusal(code: string, { principal, agent, details }: Omit<AuditEvent, "kind">): void {
    const window = this.#current();
    const ofOne = window.refusalsOf.get(principal) ?? 0;
    if (ofOne < MOST_REFUSALS.ofOne && window.refusals < MOST_REFUSALS.ofAll) {
      window.refusals++;
      window.refusalsOf.set(principal, ofOne + 1);
      this.write({ kind: "refusal", principal, agent, details: { code, ...details } });
    } else {
      this.tally({
        kind: "refusal",
        principal: window.tallies.size < MOST_TALLIES ? principal : undefined,
        details: { code },
      });
    }
  }

  /**
   * Gives a reader of the run's record. A run and a tool call get their line as they begin, so that a crash cannot hide
   * them, and the line is completed when they end.
   */
  follow(run: LiveRun, cardHash: string | undefined): (entry: Entry) => void {
    const { id, principal, agent, front, at } = run.started;
    const openCalls = new Map<string, Began>();
    const write = (kind: AuditLine["kind"], key: string, since: number, details: JsonObject): void => {
      const event = { kind, principal, agent, details: { run_id: id, card_hash: cardHash, ...details } };
      this.write(event, key ? `${id} ${key}` : id, since, details.outcome === "unfinished");
    };
    const member = (name: string): string | undefined => (name === agent ? undefined : name);
    const writeCall = (began: Began, outcome: string, end?: number): void => {
      // The name of a tool that is not there is the model's own text.
      const tool = began.source === undefined ? undefined : began.name;
      const details = { member: member(began.agent), tool, source: began.source, outcome };
      write("tool", began.id, began.at, { ...details, duration_ms: end && end - began.at });
    };

    write("run", "", at, { front, outcome: "unfinished" });
    return (entry) => {
      if (entry.type === "began" && entry.kind === "tool") {
        openCalls.set(entry.id, entry);
        writeCall(entry, "unfinished");
      } else if (entry.type === "ended" && !run.signal.aborted) {
        const began = openCalls.get(entry.id);
        openCalls.delete(entry.id);
        if (began) writeCall(began, began.refused ? "refused" : entry.failed ? "failed" : "completed", entry.at);
      } else if (entry.type === "answered" && entry.answer) {
        const question = run.fold.questions.get(entry.questionId);
        if (question?.kind !== "approval") return;
        const { tool, source } = question;
        const outcome = entry.answer.action === "accept" ? "approved" : "denied";
        write("approval", question.id, entry.at, {
          member: member(question.agent),
          tool,
          source,
          outcome,
          approver: entry.by,
        });
      } else if (entry.type === "finished") {
        for (const began of openCalls.values()) writeCall(began, "interrupted", entry.at);
        const { state, error, usage } = entry.result;
        const used = { input_tokens: usage.inputTokens, output_tokens: usage.outputTokens, cost_usd: usage.costUsd };
        write("run", "", at, { front, outcome: state, code: error?.code, duration_ms: entry.at - at, ...used });
      }
    };
  }

  #current(): Window {
    const now = performance.now();
    if (now - this.#window.since >= WINDOW_MS) this.#window = newWindow(now);
    return this.#window;
  }
}

interface Window {
  readonly since: number;
  readonly tallies: Map<string, { readonly id: string; readonly at: number; count: number }>;
  readonly refusalsOf: Map<string | undefined, number>;
  refusals: number;
}

function newWindow(since: number): Window {
  return { since, tallies: new Map(), refusalsOf: new Map(), refusals: 0 };
}

/** A line as commands and routes show it. */
export function auditJson({ at, kind, principal, agent, details }: AuditLine): JsonObject {
  return { time: new Date(at).toISOString(), kind, principal, agent, ...details };
}
