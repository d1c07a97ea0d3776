import { digest } from "../base/digest.ts";
import type { JsonObject } from "../base/json.ts";

// What outlasts runs and their principals, and holds no text of theirs.

/** What is added up for each day. */
export type Measure =
  | "runs"
  | "failures"
  | "run_ms"
  | "model_calls"
  | "tool_calls"
  | "input_tokens"
  | "output_tokens"
  | "cached_tokens"
  | "cost_usd"
  | "unpriced_calls";

export const DIMENSIONS = ["day", "principal", "agent", "model"] as const;

export type Dimension = (typeof DIMENSIONS)[number];

/** A day is `2026-05-01`, in UTC. The model is "" for what is no model call. */
export interface Amount extends Readonly<Record<Dimension, string>> {
  readonly measure: Measure;
  readonly amount: number;
}

/** The dollars of one day that count against the limits of an account: `server`, `principal:ann` or `agent:writer`. */
export interface Charge {
  readonly account: string;
  readonly day: string;
  readonly usd: number;
}

export const AUDIT_KINDS = ["run", "tool", "approval", "refusal", "reload", "admin"] as const;

export interface AuditLine {
  /** A line with the id of an earlier one replaces it, as when a run has ended. */
  readonly id: string;
  /** It replaces none: a process that has lost a run may be late with what it knew of it. */
  readonly isProvisional?: boolean | undefined;
  readonly at: number;
  readonly expiresAt: number;
  readonly kind: (typeof AUDIT_KINDS)[number];
  readonly principal?: string | undefined;
  readonly agent?: string | undefined;
  /** The line's other fields, under the names by which they are shown. */
  readonly details: JsonObject;
}

/** All of this is written, or none. A batch that is sent again, under the same `id`, changes nothing. */
export interface LedgerBatch {
  readonly id: string;
  /** No two have the same key. */
  readonly amounts: readonly Amount[];
  readonly charges: readonly Charge[];
  readonly lines: readonly AuditLine[];
}

export interface UsageFilter {
  readonly by: readonly Dimension[];
  /** The first day and the last. */
  readonly since?: string | undefined;
  readonly until?: string | undefined;
  readonly principal?: string | undefined;
  readonly agent?: string | undefined;
}

export type UsageSum = Partial<Record<Dimension, string>> & Pick<Amount, "measure" | "amount">;

export interface AuditFilter {
  readonly principal?: string | undefined;
  readonly agent?: string | undefined;
  readonly kind?: AuditLine["kind"] | undefined;
  readonly since?: number | undefined;
  readonly oldestFirst?: boolean | undefined;
  /** The last line of the page before. */
  readonly after?: Pick<AuditLine, "at" | "id"> | undefined;
  readonly limit: number;
}

/** Pruning keeps this many of the newest refusals, whatever their retention. */
export const MOST_REFUSALS = 100_000;

export interface Ledger {
  add(batch: LedgerBatch): Promise<void>;
  /** From that day on, of these accounts or of all. */
  charges(since: string, accounts?: readonly string[]): Promise<Charge[]>;
  /** One sum for each measure and each value of the dimensions asked for. */
  usage(filter: UsageFilter): Promise<UsageSum[]>;
  audit(filter: AuditFilter): Promise<AuditLine[]>;
}

export function dayOf(time: number): string {
  return new Date(time).toISOString().slice(0, 10);
}

const LONGEST_NAME = 200;

/** A name that both databases can index, and a person can still read. It is the name itself unless that is freakish. */
export function ledgerName(name: string): string {
  if (name.length <= LONGEST_NAME && !/[\0\p{Cs}]/u.test(name)) return name;
  return `${name.slice(0, LONGEST_NAME / 2).replace(/[\0\p{Cs}]/gu, "\ufffd")}#${digest(name)}`;
}
