import { type Admin, type AdminAction, type Asker, DIMENSIONS, dayOf } from "../../harness/harness.ts";
import type { Json } from "./json.ts";
import { type Operation, operation, type RestCall } from "./operation.ts";
import * as schemas from "./schemas.ts";

const LISTED = 100;

export const ADMIN_OPERATIONS: readonly Operation[] = [
  operation({
    id: "getUsage",
    method: "get",
    path: "/api/usage",
    summary: "For admins: runs, tokens and cost, added up by principal, agent, model or day, and the spend limits.",
    query: schemas.UsageQuery,
    json: schemas.UsageReport,
    handle: ({ harness, principal, query }) => usageReport(query, (filter) => harness.admin.usage(principal, filter)),
  }),
  operation({
    id: "getOwnUsage",
    method: "get",
    path: "/api/usage/me",
    summary: "The same for anybody, of their own runs and limits alone.",
    query: schemas.UsageQuery.omit({ principal: true }),
    json: schemas.UsageReport,
    handle: ({ harness, principal, query }) =>
      usageReport(query, (filter) => harness.admin.ownUsage(principal, filter)),
  }),
  operation({
    id: "listAudit",
    method: "get",
    path: "/api/audit",
    summary: "For admins: the audit log, newest first, a page at a time.",
    query: schemas.AuditQuery,
    json: schemas.AuditPage,
    async handle({ harness, principal, query: { since, limit = LISTED, ...query } }) {
      const page = await harness.admin.audit(principal, {
        ...query,
        limit,
        since: since === undefined ? undefined : Date.parse(since),
      });
      return { entries: page.entries, next_cursor: page.nextCursor };
    },
  }),
];

async function usageReport(
  query: Json<"UsageQuery">,
  read: (filter: Parameters<Admin["usage"]>[1]) => ReturnType<Admin["usage"]>,
): Promise<Json<"UsageReport">> {
  const by = [...new Set(query.by.split(","))].flatMap((name) => DIMENSIONS.filter((known) => known === name));
  const [since, until] = [query.since, query.until].map((time) => time && dayOf(Date.parse(time)));
  const { rows, limits } = await read({ ...query, by, since, until });
  return { usage: rows, limits };
}

/** As whom the caller reaches the run in the path. An admin reaches another's as the operator does, and that is audited. */
export async function askerOf({ harness, principal, target }: RestCall, action: AdminAction): Promise<Asker> {
  if (!harness.admin.includes(principal)) return principal;
  const run = await harness.runs.peek(target, "operator");
  if (run.principal === principal.name) return principal;
  harness.admin.authorize(principal, action, { subject: run.principal, run_id: run.id });
  return "operator";
}
