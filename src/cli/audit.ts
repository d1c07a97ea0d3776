import type { JsonObject } from "../base/json.ts";
import { oneLine } from "../telemetry/terminal-text.ts";
import type { Invocation } from "./invocation.ts";
import { written } from "./standard-streams.ts";
import { withStoreOnly } from "./with-harness.ts";

const PAGE = 500;

/** Oldest first, and a page at a time, so that a year of it takes no more memory than a day. */
export async function audit(invocation: Invocation): Promise<number> {
  const { flags, log, stdout } = invocation;
  const { principal, agent, since, kind } = flags;
  const show = flags.json ? (entry: JsonObject): string => JSON.stringify(entry) : describe;
  return withStoreOnly(invocation, async ({ admin }) => {
    let cursor: string | undefined;
    do {
      const page = await admin.audit("operator", {
        principal,
        agent,
        since,
        kind,
        cursor,
        oldestFirst: true,
        limit: PAGE,
      });
      if (page.entries.length === 0 && !cursor) log.info("No audit lines match.");
      await written(stdout, page.entries.map((entry) => `${show(entry)}\n`).join(""));
      cursor = page.nextCursor;
    } while (cursor && stdout.writable);
    return 0;
  });
}

function describe({ time, kind, principal = "-", agent = "-", ...details }: JsonObject): string {
  const pairs = Object.entries(details).map(
    ([key, value]) => `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return [time, String(kind).padEnd(8), principal, agent, ...pairs].map((part) => oneLine(String(part))).join("  ");
}
