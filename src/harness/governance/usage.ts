import type { LiveRun } from "../../run/live-run.ts";
import type { Entry } from "../../run/record.ts";
import { type Dimension, dayOf, ledgerName, type Measure, type UsageSum } from "../../store/ledger.ts";
import type { UsageRow } from "../harness.ts";
import type { LedgerWriter } from "./ledger-writer.ts";
import { accountsOf, roundUsd } from "./spend-limits.ts";

/** Gives a reader of the run's record, which counts each call as it ends. All of it is the called agent's. */
export function countUsage(run: LiveRun, writer: LedgerWriter): (entry: Entry) => void {
  const [principal, agent] = [ledgerName(run.started.principal), ledgerName(run.started.agent)];
  const count = (at: number, model: string, amounts: Partial<Record<Measure, number | undefined>>): void => {
    const day = dayOf(at);
    for (const [measure, amount = 0] of Object.entries(amounts) as [Measure, number | undefined][]) {
      writer.count({ day, principal, agent, model, measure, amount });
    }
  };
  return (entry) => {
    if (entry.type === "finished") {
      const failures = Number(entry.result.state === "failed");
      count(entry.at, "", { runs: 1, failures, run_ms: entry.at - run.started.at - waitedMs(run.record, entry.at) });
    }
    const began = entry.type === "ended" ? run.past.get(entry.id)?.began : undefined;
    if (entry.type !== "ended" || !began) return;
    if (began.kind === "tool" && !began.refused) count(entry.at, "", { tool_calls: 1 });
    const { usage, name = began.name, at } = entry;
    if (!usage) return;
    count(at, ledgerName(name), {
      ...{ model_calls: 1, input_tokens: usage.inputTokens, output_tokens: usage.outputTokens },
      ...{
        cached_tokens: usage.cachedTokens,
        cost_usd: usage.costUsd,
        unpriced_calls: Number(usage.costUsd === undefined),
      },
    });
    for (const account of accountsOf(run, entry.id))
      writer.charge({ account, day: dayOf(at), usd: usage.costUsd ?? 0 });
  };
}

function waitedMs(record: readonly Entry[], end: number): number {
  const open = new Set<string>();
  let [since, total] = [0, 0];
  for (const entry of record) {
    if (entry.type === "asked" && open.size === 0) since = entry.at;
    if (entry.type === "asked") open.add(entry.question.id);
    if (entry.type === "answered" && open.delete(entry.questionId) && open.size === 0) total += entry.at - since;
  }
  return total + (open.size > 0 ? end - since : 0);
}

/** One row for each group, in the order of its names. */
export function usageRows(sums: readonly UsageSum[], by: readonly Dimension[]): UsageRow[] {
  const groups = new Map<string, { names: UsageSum; totals: Partial<Record<Measure, number>> }>();
  for (const sum of sums.filter(({ model }) => model !== "")) {
    const key = by.map((dimension) => sum[dimension]).join("\0");
    const group = groups.get(key) ?? { names: sum, totals: {} };
    groups.set(key, group);
    group.totals[sum.measure] = sum.amount;
  }
  return [...groups]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, { names, totals }]) => {
      const { runs = 0, failures = 0, run_ms = 0, tool_calls = 0, model_calls = 0, unpriced_calls = 0 } = totals;
      const { input_tokens = 0, output_tokens = 0, cached_tokens = 0, cost_usd = 0 } = totals;
      return {
        ...Object.fromEntries(by.map((dimension) => [dimension, names[dimension]])),
        ...(!by.includes("model") && {
          runs,
          failures,
          mean_duration_ms: runs && Math.round(run_ms / runs),
          tool_calls,
        }),
        ...{ model_calls, input_tokens, output_tokens, cached_tokens },
        cost_usd: unpriced_calls > 0 && unpriced_calls === model_calls ? null : roundUsd(cost_usd),
        unpriced_calls,
      };
    });
}
