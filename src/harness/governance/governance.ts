import { setTimeout as sleep } from "node:timers/promises";
import { AgentServeError } from "../../base/errors.ts";
import { cardHash } from "../../project/cards/card-hash.ts";
import type { LiveRun } from "../../run/live-run.ts";
import type { Entry } from "../../run/record.ts";
import { type AuditFilter, type Ledger, ledgerName, type UsageFilter } from "../../store/ledger.ts";
import type { StoreSource } from "../../store/store.ts";
import type { Catalog } from "../catalog.ts";
import type { Admin, AdminAction, Asker, HarnessOptions, Principal, RefusedRequest, UsageRow } from "../harness.ts";
import type { Runtime } from "../runtime.ts";
import { AUDIT_RETENTION_MS, AuditLog, auditJson } from "./audit-log.ts";
import { LedgerWriter } from "./ledger-writer.ts";
import { accountsFor, accountsOf, SpendLimits } from "./spend-limits.ts";
import { countUsage, usageRows } from "./usage.ts";
import type { Webhook } from "./webhook.ts";

/** How long an answer waits for its lines to be written. */
const SETTLE_MS = 2000;
const GROUP = "group:";

/** What is counted, audited and announced of one run. */
export interface RunReader {
  /** Each entry, before the run's fold has it. */
  read(entry: Entry): void;
  /** The check that comes before this model call. Unset if no limit covers it. */
  spendCheck(stepId: string): (() => Promise<void>) | undefined;
}

/** Roles, spend limits, usage and the audit log. All that it knows of runs, it reads from their records. */
export class Governance implements Admin {
  readonly auditKeepMs: number;
  readonly #options: HarnessOptions;
  readonly #source: StoreSource;
  readonly #writer: LedgerWriter;
  readonly #audit: AuditLog;
  readonly #audits: boolean;
  #catalog: Catalog;
  #limits: SpendLimits | undefined;
  #webhook: Webhook | undefined;

  constructor(options: HarnessOptions, catalog: Catalog, source: StoreSource, isRecording: boolean) {
    this.auditKeepMs = options.auditRetentionSeconds ? options.auditRetentionSeconds * 1000 : AUDIT_RETENTION_MS;
    this.#options = options;
    this.#source = source;
    this.#writer = new LedgerWriter(source.open, options.log);
    this.#audit = new AuditLog(this.#writer, this.auditKeepMs);
    this.#audits = isRecording || this.names !== undefined;
    this.#catalog = catalog;
    this.serve(catalog);
  }

  get names(): readonly string[] | undefined {
    return this.#options.admins;
  }

  serve(catalog: Catalog): void {
    const limits = new SpendLimits(catalog, this.#options.spendLimit, this.#source, this.#writer);
    this.#catalog = catalog;
    this.#limits = limits.areSet && !this.#options.isTest ? limits : undefined;
  }

  /** Rejects if a setting cannot be kept to. */
  async start(runtime: () => Promise<Runtime>): Promise<void> {
    const { project, log, adoptRuns } = this.#options;
    if (this.#limits) await this.#limits.verify((await runtime()).models);
    if (!project.config.notify || !adoptRuns) return;
    this.#webhook = new (await import("./webhook.ts")).Webhook(project.config.notify, project, log);
  }

  /** Rejects with `spend_limit`. Unset if there is nothing to wait for. */
  admitRun(principal: string, agent: string): Promise<void> | undefined {
    return this.#limits?.check(accountsFor(principal, [agent]));
  }

  follow(run: LiveRun, cardHash: string | undefined): RunReader {
    const readers = [this.#audits && this.#audit.follow(run, cardHash), this.#webhook?.follow(run)];
    const count = countUsage(run, this.#writer);
    return {
      read: (entry) => {
        if (this.#audits || this.#limits) count(entry);
        for (const read of readers) if (read) read(entry);
        // Other replicas are to know at once what has been spent.
        if (this.#limits && entry.type === "ended" && entry.usage) void this.flush();
      },
      spendCheck: (stepId) => {
        const limits = this.#limits;
        const accounts = limits && accountsOf(run, stepId);
        return accounts && limits.cover(accounts) ? () => limits.check(accounts) : undefined;
      },
    };
  }

  /** Comes before an answer, where limits or admins count on its lines. It never rejects. */
  settle(): Promise<unknown> | undefined {
    if (!(this.#limits || this.names) || this.#writer.isFailing) return undefined;
    return Promise.race([this.flush(), sleep(SETTLE_MS, undefined, { ref: false })]);
  }

  reloaded(catalog: Catalog, by: string): void {
    const before = this.#catalog;
    this.serve(catalog);
    if (!this.#audits) return;
    const hashes = ({ project }: Catalog): Map<string, string> =>
      new Map(project.cards.map((card) => [card.name, cardHash(card)]));
    const [old, now] = [hashes(before), hashes(catalog)];
    const changed = [...new Set([...old.keys(), ...now.keys()])].filter((name) => old.get(name) !== now.get(name));
    const cards = Object.fromEntries(changed.map((name) => [name, now.get(name) ?? null]));
    const event = {
      kind: "reload",
      principal: by,
      details: { outcome: catalog.project.errors.length > 0 ? "failed" : "completed", cards },
    } as const;
    if (changed.length > 0) this.#audit.write(event);
    else this.#audit.tally(event);
  }

  includes({ name, groups }: Principal): boolean {
    const isTheirs = (admin: string): boolean =>
      admin.startsWith(GROUP) ? Boolean(groups?.includes(admin.slice(GROUP.length))) : admin === name;
    return this.#options.admins?.some(isTheirs) ?? false;
  }

  authorize(asker: Asker, action: AdminAction, { subject, run_id }: Parameters<Admin["authorize"]>[2] = {}): void {
    const principal = asker === "operator" ? asker : asker.name;
    if (asker !== "operator" && !this.includes(asker)) {
      this.refused({ code: "forbidden", principal, action });
      throw new AgentServeError("forbidden", "Only an admin may do this.", { hint: "The setting is --admins." });
    }
    // Whoever can open the store can also read it with no trace.
    const isUntraceable = asker === "operator" && (action === "read_usage" || action === "read_audit");
    if (this.#audits && !isUntraceable && action !== "reload")
      this.#audit.tally({
        kind: "admin",
        principal,
        details: { action, subject: subject && ledgerName(subject), run_id },
      });
  }

  refused({ code, principal, agent, ...details }: RefusedRequest): void {
    if (!this.#audits) return;
    // Any other name is the caller's own text.
    const known = this.#catalog.published(agent ?? "");
    this.#audit.refusal(code, {
      principal,
      agent: known?.card.name,
      details: { card_hash: known?.hash(), ...details },
    });
  }

  async usage(asker: Asker, filter: UsageFilter): ReturnType<Admin["usage"]> {
    this.authorize(asker, "read_usage");
    const rows = await this.#usageRows(filter);
    return { rows, limits: asker === "operator" ? [] : ((await this.#limits?.rows()) ?? []) };
  }

  async ownUsage({ name }: Principal, filter: UsageFilter): ReturnType<Admin["usage"]> {
    const rows = await this.#usageRows({ ...filter, principal: name });
    return { rows, limits: (await this.#limits?.rowsFor(name)) ?? [] };
  }

  async #usageRows(filter: UsageFilter): Promise<UsageRow[]> {
    return usageRows((await (await this.#ledger())?.usage({ ...filter, ...namesIn(filter) })) ?? [], filter.by);
  }

  async audit(asker: Asker, { cursor, limit, ...filter }: Parameters<Admin["audit"]>[1]): ReturnType<Admin["audit"]> {
    this.authorize(asker, "read_audit");
    const after = cursor === undefined ? undefined : placeOf(cursor);
    const lines =
      (await (await this.#ledger())?.audit({ ...filter, ...namesIn(filter), after, limit: limit + 1 })) ?? [];
    const last = lines.length > limit ? lines[limit - 1] : undefined;
    return {
      entries: lines.slice(0, limit).map(auditJson),
      nextCursor: last && `${last.at}.${Buffer.from(last.id).toString("base64url")}`,
    };
  }

  /** It never rejects. */
  flush(): Promise<void> {
    return this.#writer.flush().catch(() => {});
  }

  async close(): Promise<void> {
    await Promise.all([this.#writer.close(), this.#webhook?.close()]);
  }

  async #ledger(): Promise<Ledger | undefined> {
    await this.flush();
    return this.#source.exists() ? (await this.#source.open()).ledger : undefined;
  }
}

function namesIn({
  principal,
  agent,
}: Pick<AuditFilter, "principal" | "agent">): Pick<AuditFilter, "principal" | "agent"> {
  return { principal: principal && ledgerName(principal), agent: agent && ledgerName(agent) };
}

function placeOf(cursor: string): NonNullable<AuditFilter["after"]> {
  const [at, id = ""] = cursor.split(".");
  return { at: Number(at), id: Buffer.from(id, "base64url").toString().replaceAll("\0", "") };
}
