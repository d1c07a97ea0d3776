import type { AuditFilter, AuditLine, Charge, Ledger, LedgerBatch, UsageFilter, UsageSum } from "../ledger.ts";
import { DIMENSIONS } from "../ledger.ts";
import { type Database, firstTime, type Parameter, type Statement, WHEN } from "./backend.ts";

export class LedgerRows implements Ledger {
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
  }

  async add({ id, amounts, charges, lines }: LedgerBatch): Promise<void> {
    await this.#database.chain([
      // Lines can be sent twice as they are, so a flood of refusals leaves no trail of commits.
      ...(amounts.length + charges.length > 0 ? [firstTime(id)] : []),
      ...this.#upsert(
        "spend",
        { day: "TEXT", principal: "TEXT", agent: "TEXT", model: "TEXT", measure: "TEXT", amount: "DOUBLE PRECISION" },
        amounts.map((row) => [row.day, row.principal, row.agent, row.model, row.measure, row.amount]),
        "(day, principal, agent, model, measure) DO UPDATE SET amount = spend.amount + excluded.amount",
      ),
      ...this.#upsert(
        "charges",
        { account: "TEXT", day: "TEXT", usd: "DOUBLE PRECISION" },
        charges.map(({ account, day, usd }) => [account, day, usd]),
        "(account, day) DO UPDATE SET usd = charges.usd + excluded.usd",
      ),
      ...this.#lines(
        lines.filter((line) => line.isProvisional),
        "DO NOTHING",
      ),
      ...this.#lines(
        lines.filter((line) => !line.isProvisional),
        "(id) DO UPDATE SET expires_at = excluded.expires_at, body = excluded.body",
      ),
    ]);
  }

  charges(since: string, accounts?: readonly string[]): Promise<Charge[]> {
    const among = accounts ? `account IN (${accounts.map((_, at) => `$${at + 2}`)}) AND` : "";
    return this.#database.read(`SELECT account, day, usd FROM charges WHERE ${among} day >= $1`, [
      since,
      ...(accounts ?? []),
    ]);
  }

  usage({ by, since, until, principal, agent }: UsageFilter): Promise<UsageSum[]> {
    const columns = [...DIMENSIONS.filter((name) => by.includes(name)), "measure"].join(", ");
    const { where, parameters } = conditions({
      "day >=": since,
      "day <=": until,
      "principal =": principal,
      "agent =": agent,
    });
    return this.#database.read(
      `SELECT ${columns}, sum(amount) AS amount FROM spend WHERE ${where} GROUP BY ${columns}`,
      parameters,
    );
  }

  async audit({ principal, agent, kind, since, oldestFirst, after, limit }: AuditFilter): Promise<AuditLine[]> {
    const [direction, beyond] = oldestFirst ? ["ASC", ">"] : ["DESC", "<"];
    const { where, parameters } = conditions({
      ...{ "principal =": principal, "agent =": agent, "kind =": kind },
      ...{ "made_at >=": since, "expires_at >=": Date.now() },
    });
    const bind = (value: Parameter): string => `$${parameters.push(value)}`;
    const at = after && bind(after.at);
    const page = after
      ? `AND made_at ${beyond}= ${at} AND (made_at ${beyond} ${at} OR id ${beyond} ${bind(after.id)})`
      : "";
    const rows = await this.#database.read<Omit<AuditLine, "details"> & { body: string }>(
      `SELECT id, made_at AS at, expires_at AS "expiresAt", kind, principal, agent, body FROM audit WHERE ${where} ${page}
       ORDER BY made_at ${direction}, id ${direction} LIMIT ${bind(limit)}`,
      parameters,
    );
    return rows.map(({ body, principal, agent, ...line }) => {
      return { ...line, principal: principal || undefined, agent: agent || undefined, details: JSON.parse(body) };
    });
  }

  #lines(lines: readonly AuditLine[], onConflict: string): Statement[] {
    const names = { kind: "TEXT", principal: "TEXT", agent: "TEXT" };
    const rows = lines.map(({ id, at, expiresAt, kind, principal = "", agent = "", details }) => {
      return [id, at, expiresAt, kind, principal, agent, JSON.stringify(details)];
    });
    return this.#upsert(
      "audit",
      { id: "TEXT", made_at: "BIGINT", expires_at: "BIGINT", ...names, body: "TEXT" },
      rows,
      onConflict,
    );
  }

  /** One statement for any number of rows. They are sorted, so that replicas lock them in the same order. */
  #upsert(table: string, types: Record<string, string>, rows: readonly Parameter[][], onConflict: string): Statement[] {
    if (rows.length === 0) return [];
    const values = Object.values(types).map((type, at) => `CAST(value ->> ${at} AS ${type})`);
    const sql = `INSERT INTO ${table} (${Object.keys(types)}) SELECT ${values} FROM ${this.#database.jsonItems}($1)
      WHERE ${WHEN} ON CONFLICT ${onConflict}`;
    return [{ sql, parameters: [`[${rows.map((row) => JSON.stringify(row)).sort()}]`] }];
  }
}

/** Each key is a column and an operator. One with no value is left out. */
function conditions(tests: Record<string, Parameter | undefined>): { where: string; parameters: Parameter[] } {
  const parameters: Parameter[] = [];
  const parts = Object.entries(tests).flatMap(([test, value]) =>
    value === undefined ? [] : `${test} $${parameters.push(value)}`,
  );
  return { where: parts.join(" AND ") || "true", parameters };
}
