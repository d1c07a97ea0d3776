import { LRUCache } from "lru-cache";
import type { Amount, AuditFilter, AuditLine, Charge, Ledger, LedgerBatch, UsageFilter, UsageSum } from "./ledger.ts";

const MOST_ROWS = 20_000;
const BOUND = { maxSize: MOST_ROWS, sizeCalculation: () => 1 };

/** The ledger of one process. When it is full, it forgets the rows written longest ago. */
export class MemoryLedger implements Ledger {
  readonly #amounts = new LRUCache<string, Amount>(BOUND);
  readonly #charges = new LRUCache<string, Charge>(BOUND);
  readonly #lines = new LRUCache<string, AuditLine>(BOUND);
  readonly #batches = new LRUCache<string, true>(BOUND);

  async add({ id, amounts, charges, lines }: LedgerBatch): Promise<void> {
    if (this.#batches.has(id)) return;
    this.#batches.set(id, true);
    for (const row of amounts) {
      const key = JSON.stringify([row.day, row.principal, row.agent, row.model, row.measure]);
      this.#amounts.set(key, { ...row, amount: row.amount + (this.#amounts.peek(key)?.amount ?? 0) });
    }
    for (const row of charges) {
      const key = `${row.day} ${row.account}`;
      this.#charges.set(key, { ...row, usd: row.usd + (this.#charges.peek(key)?.usd ?? 0) });
    }
    for (const line of lines) if (!line.isProvisional || !this.#lines.has(line.id)) this.#lines.set(line.id, line);
  }

  async charges(since: string, accounts?: readonly string[]): Promise<Charge[]> {
    return [...this.#charges.values()].filter(
      ({ day, account }) => day >= since && (accounts?.includes(account) ?? true),
    );
  }

  async usage({ by, since = "", until = "9", principal, agent }: UsageFilter): Promise<UsageSum[]> {
    const sums = new Map<string, UsageSum>();
    for (const row of this.#amounts.values()) {
      if (row.day < since || row.day > until) continue;
      if ((principal ?? row.principal) !== row.principal || (agent ?? row.agent) !== row.agent) continue;
      const group = { ...Object.fromEntries(by.map((name) => [name, row[name]])), measure: row.measure };
      const key = JSON.stringify(group);
      sums.set(key, { ...group, amount: row.amount + (sums.get(key)?.amount ?? 0) });
    }
    return [...sums.values()];
  }

  async audit({ principal, agent, kind, since = 0, oldestFirst, after, limit }: AuditFilter): Promise<AuditLine[]> {
    type Place = NonNullable<typeof after>;
    const order = (a: Place, b: Place): number =>
      (oldestFirst ? 1 : -1) * (a.at - b.at || Number(a.id > b.id) - Number(a.id < b.id));
    const now = Date.now();
    return [...this.#lines.values()]
      .filter((line) => (principal ?? line.principal) === line.principal && (agent ?? line.agent) === line.agent)
      .filter((line) => (kind ?? line.kind) === line.kind && line.at >= since && line.expiresAt >= now)
      .filter((line) => !after || order(after, line) < 0)
      .sort(order)
      .slice(0, limit);
  }
}
