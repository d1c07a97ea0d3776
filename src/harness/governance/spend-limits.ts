import { AgentServeError, choiceHint } from "../../base/errors.ts";
import type { SpendLimit } from "../../base/spend-limit.ts";
import type { Models } from "../../models/model.ts";
import { unpricedError } from "../../run/budget.ts";
import type { LiveRun } from "../../run/live-run.ts";
import { type Charge, dayOf, ledgerName } from "../../store/ledger.ts";
import type { StoreSource } from "../../store/store.ts";
import type { Catalog } from "../catalog.ts";
import type { LimitRow } from "../harness.ts";
import type { LedgerWriter } from "./ledger-writer.ts";

const SERVER = "server";
const EACH_PRINCIPAL = "principal:*";

/** Those that pay for a step: the server, the caller, and each agent on the way down to it. */
export function accountsOf({ started, fold }: LiveRun, stepId: string): string[] {
  const agents = new Set([started.agent]);
  for (let end = stepId.lastIndexOf("."); end > 0; end = stepId.lastIndexOf(".", end - 1)) {
    agents.add(fold.steps.get(stepId.slice(0, end))?.agent ?? started.agent);
  }
  return accountsFor(started.principal, [...agents]);
}

export function accountsFor(principal: string, agents: readonly string[]): string[] {
  return [`principal:${ledgerName(principal)}`, ...agents.map((name) => `agent:${ledgerName(name)}`), SERVER];
}

/** Far below any price, so that ten calls of $0.10 reach $1. */
export function roundUsd(usd: number): number {
  return Math.round(usd * 1e10) / 1e10;
}

/** The limits of the flag and of one load of the config. The store is asked each time, so they hold across processes. */
export class SpendLimits {
  readonly #limits = new Map<string, readonly SpendLimit[]>();
  readonly #catalog: Catalog;
  readonly #source: StoreSource;
  readonly #writer: LedgerWriter;
  readonly #ofFlag: readonly SpendLimit[] | undefined;

  constructor(catalog: Catalog, ofFlag: readonly SpendLimit[] | undefined, source: StoreSource, writer: LedgerWriter) {
    const { principals, agents, server } = catalog.project.config.spendLimits;
    for (const [name, limits] of Object.entries(principals)) this.#limits.set(`principal:${ledgerName(name)}`, limits);
    for (const [name, limits] of Object.entries(agents)) this.#limits.set(`agent:${ledgerName(name)}`, limits);
    if (server.length > 0) this.#limits.set(SERVER, server);
    if (ofFlag) this.#limits.set(EACH_PRINCIPAL, ofFlag);
    this.#catalog = catalog;
    this.#source = source;
    this.#writer = writer;
    this.#ofFlag = ofFlag;
  }

  get areSet(): boolean {
    return this.#limits.size > 0;
  }

  cover(accounts: readonly string[]): boolean {
    return accounts.some((account) => this.#of(account).length > 0);
  }

  /** Rejects with `spend_limit` if one of these accounts has reached a limit. It names the one that resets last. */
  async check(accounts: readonly string[]): Promise<void> {
    const limited = accounts.filter((account) => this.#of(account).length > 0);
    if (limited.length === 0) return;
    const now = Date.now();
    const charges = await this.#charges(now, limited);
    this.#refuseMemory();
    const [reached] = limited
      .flatMap((account) => this.#rowsOf(account, charges, now))
      .filter(({ limit_usd, spent_usd = 0 }) => spent_usd >= limit_usd)
      .sort((a, b) => Number(b.period === "month") - Number(a.period === "month"));
    if (!reached) return;
    const { kind, name, limit_usd, period, resets_at } = reached;
    const whose =
      kind === SERVER
        ? "The server has reached its"
        : kind === "agent"
          ? `Agent "${name}" has reached its`
          : "You have reached your";
    throw new AgentServeError("spend_limit", `${whose} spend limit of $${limit_usd} a ${period}.`, {
      hint: `It resets at ${resets_at}.`,
      retryAfterSeconds: Math.ceil((Date.parse(resets_at) - now) / 1000),
    });
  }

  /** Every limit that is named, and that of each principal who has spent anything this month. */
  async rows(): Promise<LimitRow[]> {
    if (!this.areSet) return [];
    const now = Date.now();
    const charges = await this.#charges(now);
    const accounts = new Set([...this.#limits.keys(), ...charges.map(({ account }) => account)]);
    return [...accounts].sort().flatMap((account) => this.#rowsOf(account, charges, now));
  }

  async rowsFor(principal: string): Promise<LimitRow[]> {
    const [account = ""] = accountsFor(principal, []);
    const now = Date.now();
    return this.cover([account]) ? this.#rowsOf(account, await this.#charges(now, [account]), now) : [];
  }

  /** Rejects if a limit could not be held. */
  async verify(models: Models): Promise<void> {
    await verifyCards(this.#catalog, this.#ofFlag, models);
    await this.#source.open();
    this.#refuseMemory();
  }

  #refuseMemory(): void {
    if (this.#source.kind !== "memory") return;
    throw new AgentServeError(
      "invalid_config",
      "A spend limit needs a store that lasts, and the memory store forgets at each start.",
      {
        place: placeOf(this.#ofFlag),
        hint: "Name one with --store sqlite:<file> or postgres://….",
      },
    );
  }

  #of(account: string): readonly SpendLimit[] {
    return (
      this.#limits.get(account) ??
      (account.startsWith("principal:") ? this.#limits.get(EACH_PRINCIPAL) : undefined) ??
      []
    );
  }

  async #charges(now: number, accounts?: readonly string[]): Promise<Charge[]> {
    await this.#writer.flush();
    return (await this.#source.open()).ledger.charges(periodOf("month", now).firstDay, accounts);
  }

  #rowsOf(account: string, charges: readonly Charge[], now: number): LimitRow[] {
    const [, kind = "", name] = /^(\w+)(?::(.*))?$/s.exec(account) ?? [];
    return this.#of(account).map(({ usd, period }) => {
      const { firstDay, end } = periodOf(period, now);
      const own = charges.filter((charge) => charge.account === account && charge.day >= firstDay);
      const spent_usd =
        account === EACH_PRINCIPAL && own.length === 0
          ? undefined
          : roundUsd(own.reduce((sum, charge) => sum + charge.usd, 0));
      return {
        kind,
        name,
        period,
        limit_usd: usd,
        spent_usd,
        resets_at: new Date(end).toISOString().replace(".000", ""),
      };
    });
  }
}

/** Rejects if a limit names no agent, or covers one whose model has no price. */
export async function verifyCards(
  catalog: Catalog,
  ofFlag: readonly SpendLimit[] | undefined,
  models: Models,
): Promise<void> {
  const { cards, config } = catalog.project;
  const { principals, agents, server } = config.spendLimits;
  const underAgents = Object.keys(agents).flatMap((name) => {
    const reached = catalog.reachedFrom(name);
    // An app's tools are known only once it has loaded.
    if (reached || config.harnessApp) return reached ?? [];
    const hint = choiceHint(
      name,
      cards.map((card) => card.name),
    );
    throw new AgentServeError("invalid_config", `There is no agent "${name}".`, { place: "spend_limits.agents", hint });
  });
  const isForAll = ofFlag || [server, ...Object.values(principals)].flat().length > 0;
  for (const card of (isForAll ? cards : underAgents).filter((card) => "requestParams" in card)) {
    // A card whose model cannot be had spends nothing.
    const [unpriced] = (await (await models.get(card).catch(() => undefined))?.unpriced()) ?? [];
    if (unpriced !== undefined)
      throw unpricedError(`Agent "${card.name}" is under a spend limit`, unpriced, placeOf(ofFlag));
  }
}

function placeOf(ofFlag: readonly SpendLimit[] | undefined): string {
  return ofFlag ? "--spend-limit" : "spend_limits";
}

/** Days and months are those of UTC, so that replicas agree wherever they run. */
function periodOf(period: SpendLimit["period"], now: number): { firstDay: string; end: number } {
  const date = new Date(now);
  const [year, month, day] = [date.getUTCFullYear(), date.getUTCMonth(), date.getUTCDate()];
  if (period === "day") return { firstDay: dayOf(now), end: Date.UTC(year, month, day + 1) };
  return { firstDay: dayOf(Date.UTC(year, month)), end: Date.UTC(year, month + 1) };
}
