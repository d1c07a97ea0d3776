import type { UsageRow } from "../harness/harness.ts";
import { dayOf } from "../store/ledger.ts";
import { dollars } from "./describe-runs.ts";
import { usageError } from "./flag-values.ts";
import type { Invocation } from "./invocation.ts";
import { printJson } from "./standard-streams.ts";
import { withStoreOnly } from "./with-harness.ts";
import { count, table } from "./wording.ts";

const OF_RUNS = { runs: "RUNS", failures: "FAILED", mean_duration_ms: "MEAN MS", tool_calls: "TOOL CALLS" };
const OF_MODELS = { model_calls: "MODEL CALLS", input_tokens: "TOKENS IN", output_tokens: "TOKENS OUT" };

export async function usage(invocation: Invocation): Promise<number> {
  const { flags, log, stdout } = invocation;
  const { by = ["principal"], principal, agent } = flags;
  if (flags.json && flags.csv) throw usageError("--json", "It cannot be used with --csv.");
  const since = flags.since === undefined ? undefined : dayOf(flags.since);
  const headings = {
    ...Object.fromEntries(by.map((dimension) => [dimension, dimension.toUpperCase()])),
    ...(!by.includes("model") && OF_RUNS),
    ...OF_MODELS,
  };
  const columns = Object.keys(headings) as (keyof UsageRow)[];

  return withStoreOnly(invocation, async ({ admin }) => {
    const { rows } = await admin.usage("operator", { by, since, principal, agent });
    if (flags.json) printJson(stdout, rows);
    else if (flags.csv) {
      const { default: Papa } = await import("papaparse");
      const all = [...columns, "cached_tokens", "cost_usd", "unpriced_calls"];
      // Where the separator is ";", a spreadsheet would begin a new cell inside an unquoted name.
      const quotes = (cell: unknown): boolean => /[;\t]/.test(String(cell));
      const csv = Papa.unparse(
        { fields: all, data: rows },
        { quotes, escapeFormulae: /^\s*[=+\-@\t\r]/, newline: "\n" },
      );
      stdout.write(`${csv.replace(/\n$/, "")}\n`);
    } else if (rows.length === 0) stdout.write("No usage is stored.\n");
    else {
      const costOf = ({ cost_usd, unpriced_calls }: UsageRow): string =>
        cost_usd === null ? "unknown" : `${dollars(cost_usd)}${unpriced_calls > 0 ? " or more" : ""}`;
      const cells = rows.map((row) => [...columns.map((column) => row[column] ?? ""), costOf(row)]);
      stdout.write(table([[...Object.values(headings), "COST"], ...cells]));
      const unpriced = rows.reduce((sum, row) => sum + row.unpriced_calls, 0);
      if (unpriced > 0)
        log.info(`${count(unpriced, "model call")} had no price. Config's "prices" gives one to later calls.`);
    }
    return 0;
  });
}
