import type { JsonObject } from "../../base/json.ts";
import type { InstanceInfo } from "../../run/record.ts";
import type { RunSummary } from "../../run/view.ts";
import { type AuditLine, ledgerName } from "../../store/ledger.ts";
import type { PrincipalData, Store } from "../../store/store.ts";
import { auditJson } from "./audit-log.ts";
import { usageRows } from "./usage.ts";

const PAGE = 100;

/** All that the store has of a principal, as the parts of one JSON object. Only one item is in memory at a time. */
export async function* exportJson(principal: string, store: Store, data: PrincipalData): AsyncIterable<string> {
  const by = ["day", "agent"] as const;
  const sections: Record<string, AsyncIterable<unknown> | Iterable<unknown>> = {
    conversations: conversations(principal, store),
    runs: runs(principal, store, data),
    memories: store.readMemories({ principal }),
    credentials: await data.credentialsOf(principal),
    usage: usageRows(await store.ledger.usage({ by, principal: ledgerName(principal) }), by),
    audit: audit(ledgerName(principal), store),
  };
  yield `{\n  "principal": ${JSON.stringify(principal)}`;
  for (const [name, items] of Object.entries(sections)) {
    let isFirst = true;
    yield `,\n  "${name}": [`;
    for await (const item of items) {
      yield `${isFirst ? "" : ","}\n    ${JSON.stringify(item)}`;
      isFirst = false;
    }
    yield isFirst ? "]" : "\n  ]";
  }
  yield "\n}\n";
}

export function runsOf(principal: string, store: Store): AsyncIterable<RunSummary> {
  return paged((before?: RunSummary) => store.listRuns({ principal, before, limit: PAGE }));
}

async function* runs(principal: string, store: Store, data: PrincipalData): AsyncIterable<JsonObject> {
  for await (const run of runsOf(principal, store)) {
    const files: JsonObject[] = [];
    for await (const file of data.filesOf(run.id)) files.push(file);
    // What an agent or a model was sent repeats the rest, with the operator's instructions and, in shared scope, others' turns.
    const record = await store.readRun(run.id);
    yield { ...run, record, files };
  }
}

async function* conversations(principal: string, store: Store): AsyncIterable<JsonObject> {
  const kind = ["conversation", "connection", "session"] as const;
  for await (const info of paged((before?: InstanceInfo) =>
    store.listInstances({ kind, principal, before, limit: PAGE }),
  )) {
    const changes = await store.readChanges(info.id, 0);
    const files = new Map(changes.flatMap((change) => Object.entries(change.files)));
    const turns = changes.flatMap(({ turns, call }) =>
      call?.messages ? [...turns, { agent: call.agent, messages: call.messages }] : turns,
    );
    yield { ...info, turns, files: Object.fromEntries([...files].filter(([, text]) => text !== null)) };
  }
}

async function* audit(principal: string, { ledger }: Store): AsyncIterable<JsonObject> {
  for await (const line of paged((after?: AuditLine) =>
    ledger.audit({ principal, after, oldestFirst: true, limit: PAGE }),
  ))
    yield auditJson(line);
}

async function* paged<T>(pageAfter: (last?: T) => Promise<T[]>): AsyncIterable<T> {
  for (let page = await pageAfter(); page.length > 0; page = await pageAfter(page.at(-1))) yield* page;
}
