import type { Results, TestResult } from "../run-tests.ts";
import {
  caveatsOf,
  describeCost,
  describeFailure,
  describeLatency,
  describeRate,
  describeTotals,
  describeUnrecorded,
  markup,
  percent,
  titleOf,
} from "./wording.ts";

const STYLE = `
:root { color-scheme: light dark; --line: #8884; --passed: light-dark(#15703b, #5fd38d); --failed: light-dark(#b42318, #ff9187); }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem; font: 15px/1.5 system-ui, sans-serif; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .6rem .3rem 0; border-bottom: 1px solid var(--line); text-align: left; overflow-wrap: anywhere; }
details { padding: .4rem 0; border-bottom: 1px solid var(--line); }
summary { cursor: pointer; }
pre { padding: .6rem; background: #8881; white-space: pre-wrap; overflow-wrap: anywhere; }
small { opacity: .75; }
.passed { color: var(--passed); } .failed, .error { color: var(--failed); }
svg { width: 100%; max-width: 44rem; font-size: 12px; fill: currentColor; }
svg line { stroke: var(--line); } svg .point { fill: light-dark(#2563eb, #7db1ff); stroke: light-dark(#2563eb, #7db1ff); }`;

/** One page that loads nothing and runs no script. `notes` are further lines for its top. */
export function htmlReport(results: Results, notes: readonly string[]): string {
  const rows = results.models.map((model) => {
    const cells = [model.model, describeRate(model), describeCost(model.costUsd), describeLatency(model.latencyMs)];
    return `<tr>${cells.map((cell) => `<td>${markup(cell)}</td>`).join("")}</tr>`;
  });
  const failedFirst = results.tests.toSorted((a, b) => Number(a.status === "passed") - Number(b.status === "passed"));
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>agent-serve eval</title>
<style>${STYLE}</style>
<main>
<h1>${describeTotals(results)}</h1>
<p>${[`Mode: ${results.mode}.`, ...caveatsOf(results), ...notes].map(markup).join("<br>")}</p>
<h2>Quality against cost</h2>
${plotOf(results)}
<table><tr><th>Model</th><th>Pass rate</th><th>Cost</th><th>Median latency</th></tr>${rows.join("")}</table>
<h2>Tests</h2>
${failedFirst.map(detailsOf).join("\n")}
</main>
</html>
`;
}

function detailsOf(test: TestResult): string {
  const { status, file, line, runs, flaky, assertions, output, unrecorded } = test;
  const checked = assertions.map(({ status, type, expected, judge, reason = "" }) =>
    [`${status}: ${type} ${expected}`, judge && `(model-judged by ${judge}) ${reason}`].filter(Boolean).join(" "),
  );
  const text =
    status === "passed"
      ? [...checked, ...unrecorded.map(describeUnrecorded), `answer: ${output}`].join("\n")
      : describeFailure(test);
  const about = [`${file}:${line}`, runs > 1 && describeRate(test), flaky && "flaky"].filter(Boolean).join("; ");
  const summary = `<b class="${status}">${status}</b> ${markup(titleOf(test))} <small>${markup(about)}</small>`;
  return `<details${status === "passed" ? "" : " open"}><summary>${summary}</summary><pre>${markup(text)}</pre></details>`;
}

const PLOT = { left: 60, right: 620, top: 20, bottom: 240 } as const;
const QUARTERS = [0, 0.25, 0.5, 0.75, 1];

/** A point for each model, with its interval. One whose price is unknown stands at the left edge, and says so. */
function plotOf({ models }: Results): string {
  const { left, right, top, bottom } = PLOT;
  const points = models.map((model) => ({ ...model, cost: (model.costUsd ?? 0) / model.runs }));
  const widest = Math.max(...points.map(({ cost }) => cost)) * 1.2 || 0.01;
  const x = (cost: number): number => Math.round(left + ((right - left) * cost) / widest);
  const y = (rate: number): number => Math.round(bottom - (bottom - top) * rate);
  const axes = QUARTERS.map(
    (part) =>
      `<line x1="${left}" x2="${right}" y1="${y(part)}" y2="${y(part)}"/>` +
      `<text x="${left - 10}" y="${y(part) + 4}" text-anchor="end">${percent(part)}</text>` +
      `<text x="${x(widest * part)}" y="${bottom + 20}" text-anchor="middle">${describeCost(widest * part)}</text>`,
  );
  const taken: number[] = [];
  const marks = points.map(({ model, cost, costUsd, passRate, interval: [low, high] }) => {
    const onLeft = x(cost) > (left + right) / 2;
    let labelAt = y(passRate) - 6;
    while (taken.some((other) => Math.abs(other - labelAt) < 14)) labelAt += 14;
    taken.push(labelAt);
    return (
      `<path class="point" d="M${x(cost)} ${y(low)}V${y(high)}"/><circle class="point" cx="${x(cost)}" cy="${y(passRate)}" r="5"/>` +
      `<text x="${x(cost) + (onLeft ? -10 : 10)}" y="${labelAt}" text-anchor="${onLeft ? "end" : "start"}">` +
      `${markup(model)}${costUsd === undefined ? " (price unknown)" : ""}</text>`
    );
  });
  const titles =
    `<text x="${(left + right) / 2}" y="${bottom + 44}" text-anchor="middle">cost of one test</text>` +
    `<text transform="translate(12 ${(top + bottom) / 2}) rotate(-90)" text-anchor="middle">pass rate</text>`;
  return `<svg viewBox="0 0 660 300" role="img" aria-label="Pass rate against cost, as in the table below">${axes.join("")}${marks.join("")}${titles}</svg>`;
}
