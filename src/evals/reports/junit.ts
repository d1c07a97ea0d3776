import type { Results, TestResult } from "../run-tests.ts";
import { describeFailure, describeUnrecorded, markup, titleOf } from "./wording.ts";

/** One `testsuite` for each file. */
export function junitReport({ tests }: Results): string {
  const suites = [...new Set(tests.map(({ file }) => file))].flatMap((file) => {
    const own = tests.filter((test) => test.file === file);
    return [`  <testsuite name="${markup(file)}" ${totalsOf(own)}>`, ...own.map(caseOf), "  </testsuite>"];
  });
  const head = ['<?xml version="1.0" encoding="UTF-8"?>', `<testsuites name="agent-serve eval" ${totalsOf(tests)}>`];
  return `${[...head, ...suites, "</testsuites>"].join("\n")}\n`;
}

function totalsOf(tests: readonly TestResult[]): string {
  const counted = (status: TestResult["status"]): number => tests.filter((test) => test.status === status).length;
  return `tests="${tests.length}" failures="${counted("failed")}" errors="${counted("error")}" time="${secondsOf(tests)}"`;
}

function secondsOf(tests: readonly TestResult[]): number {
  return tests.reduce((sum, { latencyMs = 0, runs }) => sum + latencyMs * runs, 0) / 1000;
}

function caseOf(test: TestResult): string {
  const { file, line, status, agent = file, assertions, unrecorded } = test;
  const attributes = `name="${markup(titleOf(test))}" classname="${markup(agent)}" file="${markup(file)}" line="${line}"`;
  const verdicts = assertions.flatMap(({ judge, expected, status }) =>
    judge ? `model-judged by ${judge}: ${expected} ${status}` : [],
  );
  const notes = [...verdicts, ...unrecorded.map(describeUnrecorded)].join("\n");
  const [tag, why] = [status === "error" ? "error" : "failure", describeFailure(test)];
  const inside = [
    status === "passed" ? "" : `<${tag} message="${markup(why.split("\n", 1)[0] ?? "")}">${markup(why)}</${tag}>`,
    notes && `<system-out>${markup(notes)}</system-out>`,
  ].join("");
  return `    <testcase ${attributes} time="${secondsOf([test])}"${inside ? `>${inside}</testcase>` : "/>"}`;
}
