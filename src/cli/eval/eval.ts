import { relative } from "node:path";
import { writeFile } from "atomically";
import { compareWith, readBaseline } from "../../evals/baseline.ts";
import { chosenTests } from "../../evals/read-tests.ts";
import { orphanedRecordings } from "../../evals/recording-file.ts";
import { runTests } from "../../evals/run-tests.ts";
import { TestRunner } from "../../evals/test-runner.ts";
import { loadProject } from "../../project/load-project.ts";
import { usageError } from "../flag-values.ts";
import type { Invocation } from "../invocation.ts";
import { openProject, projectOptions } from "../open-project.ts";
import { warnOfShell } from "../shell-warning.ts";
import { printJson } from "../standard-streams.ts";
import { untilStopped } from "../with-harness.ts";
import { describeProblem } from "../wording.ts";
import { describeComparison, describeResults, progressBar } from "./describe-results.ts";

export async function evaluate(invocation: Invocation): Promise<number> {
  const { operands, flags, log, stdout } = invocation;
  if (operands[0] === "add") return (await import("./stored-runs.ts")).addTest(invocation);
  const { mode = "live", compare, threshold } = flags;
  if (compare && flags.forceModel) throw usageError("--compare", "It cannot be used with --force-model.");
  if (mode === "replay" && (flags.repeat ?? 1) > 1)
    throw usageError("--repeat", "A replay goes the same way each time, so its interval would mean nothing.");
  const source = projectOptions(invocation);
  const project = await openProject(source, log);
  const tests = await chosenTests(operands, project, flags.filter, describeProblem);
  const baseline = flags.baseline === undefined ? undefined : await readBaseline(flags.baseline);
  if (mode === "live" || mode === "record") warnOfShell(project, log, { remote: false });
  for (const path of mode === "live" || flags.filter !== undefined ? [] : orphanedRecordings(tests)) {
    log.warn(
      `${relative(project.workspace, path)} is the recording of no test. Delete it, or give it its test's new name.`,
    );
  }

  const runners = new Map<string | undefined, TestRunner>();
  for (const model of compare ? new Set(compare) : [undefined]) {
    const forced = model && (await loadProject({ ...source, workspace: project.workspace, forceModel: model }));
    runners.set(model, new TestRunner(forced || project, log));
  }
  const run = async (signal: AbortSignal): Promise<number> => {
    const bar = flags.quiet ? undefined : progressBar(process.stderr);
    const results = await runTests(tests, runners, { ...flags, mode, signal, onProgress: bar }).finally(() =>
      bar?.(1, 1),
    );
    const comparison = baseline && compareWith(baseline, results.tests);
    const reaches = results.models.every(({ passRate }) => passRate >= (threshold ?? 1) - 1e-9);
    if (flags.json) printJson(stdout, { ...results, baseline: comparison });
    else
      stdout.write(describeResults(results, comparison, threshold === undefined ? undefined : { threshold, reaches }));
    if (flags.junit) await writeFile(flags.junit, (await import("../../evals/reports/junit.ts")).junitReport(results));
    if (flags.html) {
      const { htmlReport } = await import("../../evals/reports/html.ts");
      await writeFile(flags.html, htmlReport(results, comparison ? describeComparison(comparison) : []));
    }
    return reaches ? 0 : 1;
  };
  return untilStopped(log, run).finally(() => Promise.all([...runners.values()].map((runner) => runner.close())));
}
