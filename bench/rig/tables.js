/**
 * A row gives lines of three kinds:
 * - `{ measure, figures, targets, within }`: a figure for each contender, how many times lower than a peer's ours should
 *   be, and how many times a peer's it may be
 * - `{ measure, small, large }`: ours at one size and at ten times that
 * - `{ measure, figure, most }`: ours alone, and its limit if it has one
 */
const MOST_GROWTH = 12;

export function formatTables(lines, names) {
  const having = (field) => lines.filter((line) => field in line);
  return [
    table(["measure", ...names, "lead (target)"], having("figures"), (line) => [
      ...names.map((name) => format(line.figures[name])),
      verdicts(line).join(", "),
    ]),
    table(["ten times the size", "small", "large", `growth (at most ${MOST_GROWTH}×)`], having("large"), (line) => [
      format(line.small),
      format(line.large),
      judged(`${format(line.large / line.small)}×`, line.large / line.small <= MOST_GROWTH),
    ]),
    table(["agent-serve alone", "figure"], having("figure"), ({ figure, most }) => [
      most ? judged(`${format(figure)} (at most ${most})`, figure <= most) : format(figure),
    ]),
  ]
    .filter(Boolean)
    .join("\n\n");
}

function verdicts({ figures, targets = {}, within = {} }) {
  const ours = figures["agent-serve"];
  const measured = (goals) => Object.entries(goals).filter(([peer]) => peer in figures);
  return [
    ...measured(targets).map(([peer, target]) => {
      const lead = figures[peer] / ours;
      return judged(`${format(lead)}× ${peer} (${target}×)`, lead >= target);
    }),
    ...measured(within).map(([peer, most]) => {
      const cost = ours / figures[peer];
      return judged(`costs ${format(cost)}× ${peer} (at most ${most}×)`, cost <= most);
    }),
  ];
}

function table(heads, lines, cellsOf) {
  const rows = [heads, heads.map(() => "---"), ...lines.map((line) => [line.measure, ...cellsOf(line)])];
  return lines.length > 0 && rows.map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

function judged(text, met) {
  return met ? text : `**missed: ${text}**`;
}

function format(figure) {
  return figure?.toLocaleString("en-US", { maximumSignificantDigits: 3 }) ?? "";
}
