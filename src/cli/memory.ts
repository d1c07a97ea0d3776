import { AgentServeError, choiceHint } from "../base/errors.ts";
import type { Memories } from "../harness/harness.ts";
import { loadProject } from "../project/load-project.ts";
import { type MemoryKey, UNTRUSTED_MEMORY } from "../run/record.ts";
import type { Memory } from "../store/store.ts";
import { oneLine, printable } from "../telemetry/terminal-text.ts";
import { choose, usageError } from "./flag-values.ts";
import type { Invocation } from "./invocation.ts";
import { projectOptions } from "./open-project.ts";
import { printJson } from "./standard-streams.ts";
import { namedStore, withHarness } from "./with-harness.ts";

interface Listed extends MemoryKey {
  readonly updatedAt: number;
  readonly files: readonly { readonly path: string; readonly size: number; readonly text?: string }[];
}

export async function memory(invocation: Invocation): Promise<number> {
  const { flags, log, stdout } = invocation;
  const [named = "list", agent = flags.agent, file] = invocation.operands;
  const action = choose(named, "memory", ["list", "show", "clear"]);
  if (file !== undefined && action !== "show") throw usageError(`memory ${action}`, "It takes only an agent's name.");
  if (flags.all && action !== "clear") throw usageError("--all", "It is for memory clear.");
  if (action === "clear" && agent === undefined && flags.principal === undefined && !flags.all) {
    throw usageError("memory clear", "It needs an agent's name, --principal or --all.");
  }

  // Only the place of the store matters here, so a broken card is no obstacle.
  const project = await loadProject(projectOptions(invocation));
  process.chdir(project.workspace);
  return withHarness({ project, log, store: namedStore(flags, project) }, async ({ memories }) => {
    let found: Listed[] = [];
    for await (const one of memories.read("operator", { agent, principal: flags.principal })) {
      found.push(listed(one, action === "show", file));
    }
    if (found.length === 0 && agent !== undefined && project.cards.every(({ name }) => name !== agent)) {
      await refuseIfMisspelt(agent, memories);
    }
    if (action === "clear") {
      if (!flags.all) found = meant(found, project.workspace, flags.principal);
      for (const key of found) await memories.clear("operator", key);
    }
    found = found.filter(({ files }) => files.length > 0);
    if (file !== undefined && found.length === 0) {
      throw new AgentServeError("invalid_input", `The memory of "${agent}" has no file ${file}.`);
    }
    if (flags.json) printJson(stdout, found);
    else if (found.length === 0) stdout.write("No memory is stored.\n");
    else for (const one of found) stdout.write(WORDS[action](one));
    return 0;
  });
}

const WORDS: Readonly<Record<"list" | "show" | "clear", (memory: Listed) => string>> = {
  list: (one) =>
    `${title(one)}, changed ${new Date(one.updatedAt).toISOString()}\n${one.files
      .map(({ path, size }) => `  ${oneLine(path, 200)}  ${size} bytes\n`)
      .join("")}`,
  show: (one) =>
    one.files
      .map(({ path, text = "" }) => `==> ${title(one)}: ${oneLine(path, 200)}\n${printable(text).trimEnd()}\n\n`)
      .join(""),
  clear: (one) => `Cleared the memory of ${title(one)}.\n`,
};

function title({ agent, principal, workspace }: MemoryKey): string {
  return oneLine(`${agent} for ${principal || "all callers"}${workspace && ` in ${workspace}`}`, 500);
}

function listed({ files, version: _, ...rest }: Memory, withText: boolean, only: string | undefined): Listed {
  const paths = Object.keys(files).filter((path) => only === undefined || [only, `/memories/${only}`].includes(path));
  const described = paths.sort().map((path) => {
    const text = String(files[path]);
    return { path, size: Buffer.byteLength(text), ...(withText && { text }) };
  });
  return { ...rest, files: described };
}

/** Without `--all`, only one person's memory goes, and of those for projects only this workspace's. */
function meant(found: readonly Listed[], workspace: string, principal: string | undefined): Listed[] {
  const here = found.filter((one) => ["", workspace].includes(one.workspace.replace(UNTRUSTED_MEMORY, "")));
  if (here.length === 0 && found.length > 0) {
    throw usageError("memory clear", `What is stored is for other workspaces than ${workspace}.`, "Add --all.");
  }
  if (principal === undefined && new Set(here.map((one) => one.principal)).size > 1) {
    throw usageError("memory clear", "Several callers have a memory there.", "Add --principal <name>, or --all.");
  }
  return here;
}

/** A slip in the name must not read as a memory that is empty. */
async function refuseIfMisspelt(agent: string, memories: Memories): Promise<void> {
  const names = new Set<string>();
  for await (const one of memories.read("operator", {})) names.add(one.agent);
  const hint = choiceHint(agent, [...names]);
  if (hint.startsWith("Did you mean"))
    throw new AgentServeError("unknown_agent", `"${agent}" has no memory.`, { hint });
}
