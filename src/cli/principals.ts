import { rm } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline/promises";
import { AgentServeError } from "../base/errors.ts";
import { foldersOfCopies } from "../harness/file-copies.ts";
import { AUDIT_RETENTION_MS, AuditLog } from "../harness/governance/audit-log.ts";
import { LedgerWriter } from "../harness/governance/ledger-writer.ts";
import { exportJson, runsOf } from "../harness/governance/principal-export.ts";
import { loadProject } from "../project/load-project.ts";
import { ledgerName } from "../store/ledger.ts";
import type { PrincipalData, Store } from "../store/store.ts";
import { storeSource } from "../store/store-source.ts";
import { oneLine } from "../telemetry/terminal-text.ts";
import { choose, usageError } from "./flag-values.ts";
import type { Invocation } from "./invocation.ts";
import { projectOptions } from "./open-project.ts";
import { printJson, written } from "./standard-streams.ts";
import { namedStore } from "./with-harness.ts";

export async function principals(invocation: Invocation): Promise<number> {
  const { flags, log, stdout } = invocation;
  const [named = "", name = ""] = invocation.operands;
  const action = choose(named, "principals", ["export", "erase"]);
  // What all callers share is stored under the empty name.
  if (name.trim() === "") throw usageError(`principals ${action}`, "It needs a name, such as ann or oauth:<subject>.");

  const project = await loadProject(projectOptions(invocation));
  process.chdir(project.workspace);
  const source = storeSource({ url: namedStore(flags, project), home: project.home, log });
  try {
    const store = source.exists() ? await source.open() : undefined;
    if (!store?.principals) {
      const hint = "Give the server's --store or --home. A memory store ends with its process.";
      throw new AgentServeError("store_failed", "There is no store here.", { hint });
    }
    if (action === "erase" && process.stdin.isTTY && !flags.yes && !(await confirms(name))) {
      log.info("Nothing was erased.");
      return 1;
    }
    const writer = new LedgerWriter(source.open, log);
    new AuditLog(writer, AUDIT_RETENTION_MS).write({
      kind: "admin",
      principal: "operator",
      details: { action, subject: ledgerName(name) },
    });
    // An erasure makes room on a full disk, and must not wait for that.
    await writer.close();
    if (action === "erase") return await erase(name, store, store.principals, project.home, invocation);
    for await (const part of exportJson(name, store, store.principals)) await written(stdout, part);
    return 0;
  } finally {
    await source.close();
  }
}

async function confirms(name: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const question = `Erase the conversations, runs, files, memories and credentials of ${oneLine(name)}, for good? [y/N] `;
  const ended = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  const answer = await Promise.race([terminal.question(question).catch(() => ""), ended]);
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

async function erase(
  name: string,
  store: Store,
  data: PrincipalData,
  home: string | undefined,
  { flags, stdout }: Invocation,
): Promise<number> {
  const folders = home ? await foldersOfCopies(home) : [];
  for await (const { id } of folders.length > 0 ? runsOf(name, store) : []) {
    for (const folder of folders) await rm(join(folder, id), { recursive: true, force: true });
  }
  const { erased, unreached, isComplete } = await data.erase(name);
  const counts = Object.entries(erased).map(([noun, amount]) => `${noun}: ${amount}`);
  const lines = [
    Object.values(erased).some(Boolean)
      ? `Erased ${name} (${counts.join(", ")}).`
      : `Nothing was stored for ${name}. Names are exact: agent-serve usage lists them.`,
    "Audit lines and spend are kept. They hold the name, and no text.",
    ...unreached.map((place) => `Not reached: ${place}`),
  ];
  if (flags.json) printJson(stdout, { principal: name, erased, unreached });
  else stdout.write(lines.map((line) => `${oneLine(line)}\n`).join(""));
  return isComplete ? 0 : 1;
}
