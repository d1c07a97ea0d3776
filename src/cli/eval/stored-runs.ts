import { writeFile } from "atomically";
import { describeUnrecorded } from "../../evals/reports/wording.ts";
import { rerun, type StoredRun, testFromRun } from "../../evals/stored-run.ts";
import { textOf } from "../../messages/messages.ts";
import type { RunView } from "../../run/view.ts";
import { oneLine, printable } from "../../telemetry/terminal-text.ts";
import { describeUsage } from "../describe-runs.ts";
import { usageError } from "../flag-values.ts";
import type { Invocation } from "../invocation.ts";
import { openProject, projectOptions } from "../open-project.ts";
import { printJson } from "../standard-streams.ts";
import { namedStore, withHarness } from "../with-harness.ts";

export async function addTest(invocation: Invocation): Promise<number> {
  const { operands, flags, log, stdout } = invocation;
  const [, id, more] = operands;
  if (id === undefined || more !== undefined)
    throw usageError("eval add", "It takes one run's id.", "See agent-serve runs.");
  return withStoredRun(invocation, id, async (run) => {
    const { files, stale } = await testFromRun(run);
    for (const { path, text } of files) await writeFile(path, text);
    log.warn(
      "These files hold a real caller's text, and what tools and models said. Read them before you commit them.",
    );
    if (stale) log.warn(`The test does not replay on the cards as they are now. ${stale}`);
    if (flags.json) printJson(stdout, { files: files.map(({ path }) => path), stale });
    else stdout.write(files.map(({ path }) => `Wrote ${path}\n`).join(""));
    return 0;
  });
}

export function replayRun(invocation: Invocation, id: string): Promise<number> {
  const { flags, stdout } = invocation;
  return withStoredRun(invocation, id, async (run) => {
    const { before, after, unrecorded } = await rerun(run);
    if (flags.json) printJson(stdout, { before, after, unrecorded });
    else {
      const lines = sideBySide(partsOf(`BEFORE ${id}`, before), partsOf("NOW", after));
      stdout.write(printable(`${[...lines, ...unrecorded.map(describeUnrecorded)].join("\n")}\n`));
    }
    return after.state === "completed" ? 0 : 1;
  });
}

async function withStoredRun(
  invocation: Invocation,
  id: string,
  use: (run: StoredRun) => Promise<number>,
): Promise<number> {
  const { flags, log } = invocation;
  const project = await openProject(projectOptions(invocation), log);
  return withHarness({ project, log, store: namedStore(flags, project) }, async (harness, signal) =>
    use({ record: await harness.runs.record(id, "operator"), project, log, signal }),
  );
}

/** The heading, the steps and the answer. */
function partsOf(title: string, { state, usage, steps, result }: RunView): string[][] {
  const taken = steps
    .filter(({ parentId }) => parentId)
    .map(({ kind, name, input, state }) =>
      oneLine(`${kind} ${name} ${input ? JSON.stringify(input) : ""}${state === "failed" ? " (failed)" : ""}`, 300),
    );
  return [[title, `${state}: ${describeUsage(usage)}`], taken, printable(textOf(result?.content ?? [])).split("\n")];
}

function sideBySide(left: readonly string[][], right: readonly string[][]): string[] {
  const width = Math.max(Math.floor(((process.stderr.columns || 120) - 3) / 2), 20);
  const wrap = new RegExp(`.{1,${width}}(?=\\s|$)|.{1,${width}}`, "gu");
  const wrapped = (lines: readonly string[] = []): string[] =>
    lines.flatMap(
      (line) =>
        line
          .replaceAll("\t", "  ")
          .match(wrap)
          ?.map((part, at) => (at > 0 ? part.trimStart() : part)) ?? "",
    );
  return left.flatMap((part, at) => {
    const [before, now] = [wrapped(part), wrapped(right[at])];
    const rows = Array.from({ length: Math.max(before.length, now.length) }, (_, row) =>
      `${(before[row] ?? "").padEnd(width)} | ${now[row] ?? ""}`.trimEnd(),
    );
    return at > 0 ? [`${"-".repeat(width)}-+-${"-".repeat(width)}`, ...rows] : rows;
  });
}
