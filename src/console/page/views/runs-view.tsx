import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { RUN_STATES } from "../../../run/view.ts";
import { type Json, path, withQuery } from "../api.ts";
import { costText, timeText, usageText } from "../format.ts";
import { Heading, Pager, SelectFilter, TextFilter } from "../parts/controls.tsx";
import { Empty, Pending } from "../parts/notices.tsx";
import { RunDetail } from "../parts/run-detail.tsx";
import type { Route } from "../state/route.ts";
import { POLL_SECONDS, useSession } from "../state/session.ts";
import { useResource } from "../state/use-resource.ts";

const PERIODS = [
  ["", "Any time"],
  ["1", "Last hour"],
  ["24", "Last 24 hours"],
  ["168", "Last 7 days"],
];

export function RunsView({ route }: { route: Route }): VNode {
  const { server, agents } = useSession();
  const { q, agent, state, principal, hours, cursor } = route.query;
  const opened = useRef(Date.now()).current;
  const since = Number(hours) > 0 ? new Date(Math.max(0, opened - Number(hours) * 3600_000)).toISOString() : undefined;
  const filters = { q, agent, state, principal, since };
  const list = useResource<Json<"RunList">>(withQuery("/runs", { ...filters, cursor }), {
    pollSeconds: () => POLL_SECONDS,
    isOutdatedBy: ({ type }) => (type === "run" && !cursor) || type === "acted",
  });
  const runs = list.data?.runs;

  // With none chosen, one is picked once, so that a newer run cannot take the pane from under a person's hands.
  const picked = useRef<string>(undefined);
  picked.current ??= (runs?.findLast((run) => run.state === "waiting") ?? runs?.[0])?.id;
  const [, chosen] = route.segments;
  const shown = chosen || picked.current;
  const select = (name: string, label: string, options: string[][]): VNode => (
    <SelectFilter route={route} name={name} label={label} options={options} />
  );

  return (
    <div class={chosen ? "runs-view chosen" : "runs-view"}>
      <div class="run-list">
        <Heading title="Runs" />
        <search class="filters">
          <TextFilter route={route} name="q" label="Search inputs and answers" />
          {select("agent", "Agent", [["", "All agents"], ...agents.map(({ name }) => [name])])}
          {select("state", "State", [["", "All states"], ...RUN_STATES.map((name) => [name])])}
          {select("hours", "Period", PERIODS)}
          {server.admin &&
            select("principal", "Principal", [
              ["", "Mine"],
              ["*", "Everybody's"],
              ...[...new Set(runs?.map((run) => run.principal))].map((name) => [name]),
            ])}
        </search>
        {!runs && <Pending of={list} />}
        {runs?.length === 0 &&
          (cursor || Object.values(filters).some(Boolean) ? (
            <Empty title="No run matches">
              <a href="#/runs">Clear the filters</a>
            </Empty>
          ) : (
            <Empty title="No runs yet">
              Try an agent, or <a href="#/connect">connect a client</a> and watch what it asks.
            </Empty>
          ))}
        {runs?.[0] && (
          <ol key={cursor} aria-label="Runs">
            {runs.map((run) => (
              <li key={run.id}>
                <a href={withQuery(path`#/runs/${run.id}`, route.query)} aria-current={run.id === shown || undefined}>
                  <strong class="clip">{run.agent}</strong>
                  <span class={`state ${run.state}`}>{run.state}</span>
                  <span class="clip wide">{run.input}</span>
                  <small class="clip wide">{factsOf(run, principal !== undefined)}</small>
                </a>
              </li>
            ))}
          </ol>
        )}
        <Pager route={route} next={list.data?.next_cursor} />
      </div>
      {shown && <RunDetail key={shown} id={shown} />}
    </div>
  );
}

function factsOf({ front, principal, created_at, usage }: Json<"RunSummary">, namesPrincipal: boolean): string {
  const spent = usage.cost_usd === undefined ? usageText(usage) : costText(usage.cost_usd);
  return [namesPrincipal && principal, front, timeText(created_at), spent].filter(Boolean).join(" · ");
}
