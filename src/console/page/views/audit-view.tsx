import type { VNode } from "preact";
import { type Json, path, withQuery } from "../api.ts";
import { timeText } from "../format.ts";
import { Disclosure, Heading, Pager, SelectFilter, TextFilter } from "../parts/controls.tsx";
import { DataTable } from "../parts/data-table.tsx";
import { Empty, Pending } from "../parts/notices.tsx";
import { Value } from "../parts/value.tsx";
import type { Route } from "../state/route.ts";
import { useSession } from "../state/session.ts";
import { useResource } from "../state/use-resource.ts";

type AuditEntry = Json<"AuditPage">["entries"][number];

const KINDS: readonly AuditEntry["kind"][] = ["run", "tool", "approval", "refusal", "reload", "admin"];
/** The fields that say most about an entry. The others are a click away. */
const GIST = ["tool", "action", "outcome", "code", "subject", "approver"];

export function AuditView({ route }: { route: Route }): VNode {
  const { server, agents } = useSession();
  const { kind, agent, principal, cursor } = route.query;
  const page = useResource<Json<"AuditPage">>(
    server.admin ? withQuery("/audit", { kind, agent, principal, cursor }) : undefined,
  );
  const entries = page.data?.entries;
  if (!server.admin) {
    return (
      <Empty title="Only admins see the audit log" isPage>
        The server names them with <code>--admins</code>.
      </Empty>
    );
  }
  return (
    <>
      <Heading title="Audit log" about="Who did what, the newest first. It holds nothing that anybody wrote." />
      <div class="page">
        <search class="filters">
          <SelectFilter
            route={route}
            name="kind"
            label="Kind"
            options={[["", "All kinds"], ...KINDS.map((name) => [name])]}
          />
          <SelectFilter
            route={route}
            name="agent"
            label="Agent"
            options={[["", "All agents"], ...agents.map(({ name }) => [name])]}
          />
          <TextFilter route={route} name="principal" label="Principal" />
        </search>
        {!entries && <Pending of={page} />}
        {entries?.length === 0 && <Empty title="No entry matches">Try other filters.</Empty>}
        {entries?.[0] && (
          <DataTable
            label="Entries"
            rows={entries}
            columns={{
              time: (entry) => timeText(entry.time),
              kind: (entry) => entry.kind,
              principal: (entry) => entry.principal,
              agent: (entry) => entry.agent,
              details: detailsOf,
              run: ({ run_id }) => typeof run_id === "string" && <a href={path`#/runs/${run_id}`}>Open run</a>,
            }}
          />
        )}
      </div>
      <Pager route={route} next={page.data?.next_cursor} />
    </>
  );
}

function detailsOf(entry: AuditEntry): VNode {
  return (
    <Disclosure summary={GIST.flatMap((field) => entry[field] ?? []).join(" · ") || "Details"}>
      <Value value={entry} />
    </Disclosure>
  );
}
