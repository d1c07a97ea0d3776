import { expect, test } from "vitest";
import { ledgerName } from "../../src/store/ledger.ts";
import { openStore, run } from "./records.js";

const ODD = ledgerName("nul \0 lone \ud800 pair 😀 ' \" \\u0000 $1\r\n".repeat(200));
const EMPTY = { amounts: [], charges: [], lines: [] };

/** What every store does with usage, the audit log and idempotency keys. */
export function ledgerContract(newUrl) {
  const open = async () => openStore(await newUrl());

  test("usage adds up, and a batch that is sent again counts once", async () => {
    const { ledger } = await open();
    const amount = (day, principal, amount) => ({
      day,
      principal,
      agent: "a",
      model: "m",
      measure: "cost_usd",
      amount,
    });
    const amounts = [amount("2026-05-01", ODD, 1e-7), amount("2026-05-02", ODD, 3e9), amount("2026-05-02", "007", 1)];
    const charges = ["server", "agent:a"].map((account) => ({ account, day: "2026-05-02", usd: 0.25 }));
    await Promise.all(["one", "two", "one"].map((id) => ledger.add({ ...EMPTY, id, amounts, charges })));
    expect(await ledger.usage({ by: ["principal"], until: "2026-05-01" })).toEqual([
      { principal: ODD, measure: "cost_usd", amount: 2e-7 },
    ]);
    expect(await ledger.usage({ by: ["day"], since: "2026-05-02" })).toMatchObject([{ amount: 6e9 + 2 }]);
    expect(await ledger.usage({ by: ["principal"], principal: "007" })).toMatchObject([
      { principal: "007", amount: 2 },
    ]);
    expect(await ledger.charges("2026-05-02", ["server", "other"])).toEqual([{ ...charges[0], usd: 0.5 }]);
    expect(await ledger.charges("2026-05-03")).toEqual([]);
  });

  test("audit lines are completed, paged, and last by their own retention", async () => {
    const store = await open();
    const now = Date.now();
    const line = (id, fields) => ({
      id,
      at: now - 5000,
      expiresAt: now + 3600_000,
      kind: "run",
      principal: ODD,
      details: { text: "\0" },
      ...fields,
    });
    const add = (id, ...lines) => store.ledger.add({ ...EMPTY, id, lines });
    await add("1", line("a", { isProvisional: true, details: {} }), line("b"), line("old", { expiresAt: now - 1 }));
    await add("2", line("a"), line("b", { isProvisional: true, details: {} }), line("c", { principal: undefined }));
    await store.prune({ before: now, sessionsBefore: now, auditBefore: now });
    expect(await store.ledger.audit({ principal: ODD, limit: 9 })).toEqual([line("b"), line("a")]);
    const ids = async (filter) =>
      (await store.ledger.audit({ limit: 1, after: line("b"), ...filter })).map(({ id }) => id);
    expect([await ids({}), await ids({ oldestFirst: true }), await ids({ since: now })]).toEqual([["a"], ["c"], []]);
  });

  test("an idempotency key holds while it is reserved or its run is stored", async () => {
    const store = await open();
    const key = (runId, expiresAt = Date.now() + 60_000) => ({
      principal: "ada",
      name: "k",
      requestHash: "h",
      runId,
      expiresAt,
    });
    const claim = async (...fields) => (await store.claimKey(key(...fields))).runId;
    expect(new Set(await Promise.all(["a", "b", "c"].map((id) => claim(id)))).size).toBe(1);
    for (const id of ["a", "b", "c"]) await store.releaseKey(key(id));
    expect([await claim("lapsed", 1), await claim("stored", 1)]).toEqual(["lapsed", "stored"]);
    await store.addRuns([run({ id: "stored", state: "completed" })]);
    await store.prune({ before: 0, sessionsBefore: 0 });
    expect(await claim("late")).toBe("stored");
  });
}
