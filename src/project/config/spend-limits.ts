import * as z from "zod";
import { readSpendLimits, SPEND_LIMIT_HINT, type SpendLimit } from "../../base/spend-limit.ts";
import type { Path, Report } from "../files/problem.ts";
import type { Config } from "./config.ts";

const limits = z
  .union([z.string(), z.array(z.string())], { error: "must be dollars and a period, such as 5/day or 100/month" })
  .describe("Such as 5/day or 100/month, or a list of both.");

export const spendLimitsSchema = z
  .strictObject({
    principals: z
      .record(z.string(), limits)
      .describe('By name, in place of --spend-limit. "*" is each of the others.')
      .default({}),
    agents: z.record(z.string(), limits).describe("By name, for all callers together.").default({}),
    server: limits.default([]),
  })
  .describe("The most US dollars that model calls may cost.")
  .prefault({});

export function toSpendLimits(fields: z.output<typeof spendLimitsSchema>, report: Report): Config["spendLimits"] {
  const read = (given: string | readonly string[], path: Path): SpendLimit[] =>
    [given].flat().flatMap((text) => {
      const found = readSpendLimits(text);
      if (!found)
        report.error(
          ["spend_limits", ...path],
          "invalid_field",
          `"${text}" in "spend_limits.${path.join(".")}" is not a limit.`,
          SPEND_LIMIT_HINT,
        );
      return found ?? [];
    });
  const byName = (kind: "principals" | "agents"): Record<string, SpendLimit[]> =>
    Object.fromEntries(Object.entries(fields[kind]).map(([name, given]) => [name, read(given, [kind, name])]));
  return { principals: byName("principals"), agents: byName("agents"), server: read(fields.server, ["server"]) };
}
