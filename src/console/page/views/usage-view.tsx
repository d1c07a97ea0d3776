import type { VNode } from "preact";
import { type Json, withQuery } from "../api.ts";
import { costText, countText, durationText, numberText, timeText } from "../format.ts";
import { BarChart } from "../parts/bar-chart.tsx";
import { Heading, SelectFilter, TextFilter } from "../parts/controls.tsx";
import { DataTable } from "../parts/data-table.tsx";
import { Empty, Pending } from "../parts/notices.tsx";
import type { Route } from "../state/route.ts";
import { useSession } from "../state/session.ts";
import { useResource } from "../state/use-resource.ts";

type UsageJson = Json<"UsageReport">;
type UsageLine = UsageJson["usage"][number];
type Limit = UsageJson["limits"][number];

const DAY_MS = 24 * 3600_000;
const REFRESH_SECONDS = 10;
const PERIODS = [30, 7, 90];

export function UsageView({ route }: { route: Route }): VNode {
  const { server, agents } = useSession();
  const { agent, principal } = route.query;
  const groups = server.admin ? (["day", "agent", "principal"] as const) : (["day", "agent"] as const);
  const by = groups.find((group) => group === route.query.by) ?? "day";
  const length = PERIODS.find((days) => String(days) === route.query.days) ?? 30;
  const days = Array.from({ length }, (_, at) =>
    new Date(Date.now() - (length - 1 - at) * DAY_MS).toISOString().slice(0, 10),
  );
  const report = useResource<UsageJson>(
    withQuery(server.admin ? "/usage" : "/usage/me", { by, since: days[0], agent, principal }),
    { pollSeconds: () => REFRESH_SECONDS },
  );
  const { usage: rows = [], limits = [] } = report.data ?? {};
  const select = (name: string, label: string, options: string[][]): VNode => (
    <SelectFilter route={route} name={name} label={label} options={options} />
  );

  // A line across the chart is true only of a limit on just what the chart adds up.
  const whose = server.admin ? principal : server.principal;
  const covers = ({ kind, name }: Limit): boolean =>
    agent
      ? !whose && kind === "agent" && name === agent
      : whose
        ? kind === "principal" && name === whose
        : kind === "server";
  const daily = limits.find((limit) => limit.period === "day" && covers(limit))?.limit_usd;

  return (
    <>
      <Heading title="Usage" about={`${server.admin ? "Everybody's runs" : "Your own runs"}. Days are those of UTC.`} />
      <div class="page">
        <search class="filters">
          {select(
            "by",
            "Group by",
            groups.map((group) => [group, `By ${group}`]),
          )}
          {select(
            "days",
            "Period",
            PERIODS.map((days) => [String(days), `Last ${days} days`]),
          )}
          {select("agent", "Agent", [["", "All agents"], ...agents.map(({ name }) => [name])])}
          {server.admin && <TextFilter route={route} name="principal" label="Principal" />}
        </search>
        {!report.data && <Pending of={report} />}
        {report.data && rows.length === 0 && (
          <Empty title="Nothing was counted in this period">A run counts when it ends, unless --record is off.</Empty>
        )}
        {rows.length > 0 && <Charts rows={rows} by={by} days={days} daily={daily} />}
        {limits.length > 0 && <Limits limits={limits} />}
        {rows.length > 0 && (
          <DataTable
            label={`Usage by ${by}`}
            class="numbers"
            rows={by === "day" ? rows.toReversed() : rows}
            columns={{
              [by]: (row) => row[by],
              cost: ({ cost_usd }) => (cost_usd === null ? "no price" : costText(cost_usd)),
              runs: ({ runs = 0 }) => numberText(runs),
              failures: ({ failures = 0 }) => numberText(failures),
              "mean latency": ({ runs, mean_duration_ms = 0 }) => (runs ? durationText(mean_duration_ms) : "–"),
              "tokens in": (row) => numberText(row.input_tokens),
              "tokens out": (row) => numberText(row.output_tokens),
            }}
          />
        )}
      </div>
    </>
  );
}

interface ChartsProps {
  readonly rows: readonly UsageLine[];
  readonly by: "day" | "agent" | "principal";
  readonly days: readonly string[];
  readonly daily: number | undefined;
}

function Charts({ rows, by, days, daily }: ChartsProps): VNode {
  const named = new Map(rows.map((row) => [row[by] ?? "", row]));
  const sum = (of: (row: UsageLine) => number | null | undefined): number =>
    rows.reduce((all, row) => all + (of(row) ?? 0), 0);
  const plot = (measure: "cost_usd" | "runs" | "failures" | "mean_duration_ms") => ({
    isSeries: by === "day",
    bars: (by === "day" ? days : [...named.keys()]).map((name) => ({
      name,
      value: named.get(name)?.[measure] ?? undefined,
    })),
  });
  const [runs, unpriced] = [sum((row) => row.runs), sum((row) => row.unpriced_calls)];
  const cost = rows.every((row) => row.cost_usd === null) ? "No price" : costText(sum((row) => row.cost_usd));
  const latency = runs
    ? durationText(sum(({ runs = 0, mean_duration_ms = 0 }) => runs * mean_duration_ms) / runs)
    : "–";
  return (
    <>
      <div class="charts">
        <BarChart
          title="Cost"
          look="completed"
          total={cost}
          format={costText}
          limit={by === "day" ? daily : undefined}
          {...plot("cost_usd")}
        />
        <BarChart title="Runs" look="running" total={numberText(runs)} format={numberText} {...plot("runs")} />
        <BarChart
          title="Failures"
          look="failed"
          total={numberText(sum((row) => row.failures))}
          format={numberText}
          {...plot("failures")}
        />
        <BarChart
          title="Mean latency"
          look="queued"
          total={latency}
          format={durationText}
          {...plot("mean_duration_ms")}
        />
      </div>
      {unpriced > 0 && (
        <p class="muted">The cost leaves out {countText(unpriced, "model call")} with no known price.</p>
      )}
    </>
  );
}

const NEARLY = 0.8;

function Limits({ limits }: { limits: readonly Limit[] }): VNode {
  const used = ({ spent_usd = 0, limit_usd }: Limit): number => (limit_usd > 0 ? spent_usd / limit_usd : 1);
  return (
    <section class="limits" aria-label="Limits">
      <h2 class="label">Limits</h2>
      {limits
        .toSorted((a, b) => used(b) - used(a))
        .map((limit) => {
          const { kind, name, period, spent_usd, limit_usd, resets_at } = limit;
          const look = used(limit) >= 1 ? "failed" : used(limit) >= NEARLY ? "waiting" : "completed";
          return (
            <div key={`${kind} ${name} ${period}`} class={look}>
              <span class="clip">
                {name === "*" ? "Each principal" : (name ?? "The server")} {kind === "agent" && <small>agent</small>}
              </span>
              <span class="bar">
                {Boolean(spent_usd) && <span style={{ width: `${Math.min(1, used(limit)) * 100}%` }} />}
              </span>
              <span>
                {spent_usd !== undefined && `${costText(spent_usd)} of `}
                {costText(limit_usd)} a {period} {look === "failed" && <span class="state">reached</span>}
              </span>
              <small>resets {timeText(resets_at)}</small>
            </div>
          );
        })}
    </section>
  );
}
