import { messageOf } from "../base/errors.ts";
import type { Harness } from "../harness/harness.ts";
import { type AgentCard, membersOf } from "../project/cards/card.ts";
import { loadProject } from "../project/load-project.ts";
import type { Problem, Project } from "../project/project.ts";
import { printable } from "../telemetry/terminal-text.ts";
import type { Invocation } from "./invocation.ts";
import { modelWarnings, searchWarnings } from "./model-warnings.ts";
import { projectOptions } from "./open-project.ts";
import { projectWarnings } from "./project-warnings.ts";
import { chooseTransports } from "./serve/transports.ts";
import { printJson } from "./standard-streams.ts";
import { withHarness } from "./with-harness.ts";
import { count, describeProblem, nearby, someOf, table } from "./wording.ts";

export async function check(invocation: Invocation): Promise<number> {
  const { flags, log } = invocation;
  chooseTransports(flags, []);
  const source = projectOptions(invocation);
  const loaded = await loadProject(source);
  process.chdir(loaded.workspace);
  const project = { ...loaded, warnings: [...projectWarnings(loaded, source), ...(await searchWarnings(loaded, log))] };
  if (!flags.connect) {
    return report({ ...project, warnings: [...project.warnings, ...modelWarnings(project, log)] }, invocation);
  }
  return withHarness({ project, log, store: "memory" }, async (harness) =>
    report({ ...project, errors: [...project.errors, ...(await connect(harness))] }, invocation),
  );
}

const AT_ONCE = 8;

async function connect(harness: Harness): Promise<Problem[]> {
  const { cards } = harness.project;
  const found: Problem[][] = [];
  const queue = cards.entries();
  async function work(): Promise<void> {
    for (const [index, { name, source }] of queue) {
      const problems = await harness.describe(name, "operator", { connect: true }).then(
        (details) => details.problems,
        (error: unknown) => [messageOf(error)],
      );
      found[index] = problems.map((problem) => ({ file: source, code: "not_ready", message: `${name}: ${problem}` }));
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  return found.flat();
}

function report({ cards, errors, warnings }: Project, { flags, stdout }: Invocation): number {
  const agents = cards.map(summaryOf);
  if (flags.json) {
    const complete = (problem: Problem): object => ({
      ...problem,
      file: problem.file ?? null,
      line: problem.line ?? null,
    });
    printJson(stdout, { agents, errors: errors.map(complete), warnings: warnings.map(complete) });
  } else {
    const rows = agents.map(({ name, type, published, model, servers, agents: members, file }) => [
      published ? name : `${name} (tool only)`,
      type,
      model ?? "-",
      someOf([...servers, ...members]) || "-",
      file ? nearby(file) : "-",
    ]);
    if (rows.length > 0) stdout.write(`${table([["AGENT", "TYPE", "MODEL", "USES", "FILE"], ...rows])}\n`);
    for (const problem of warnings) stdout.write(`warning: ${printable(describeProblem(problem))}\n`);
    for (const problem of errors) stdout.write(`error: ${printable(describeProblem(problem))}\n`);
    const totals = [count(agents.length, "agent"), count(errors.length, "error"), count(warnings.length, "warning")];
    stdout.write(`${totals.join(", ")}\n`);
  }
  return errors.length > 0 ? 1 : 0;
}

interface Summary {
  readonly name: string;
  readonly type: string;
  readonly description: string | null;
  readonly file: string | null;
  readonly model: string | null;
  readonly published: boolean;
  readonly default: boolean;
  readonly servers: readonly string[];
  readonly agents: readonly string[];
}

function summaryOf(card: AgentCard): Summary {
  return {
    name: card.name,
    type: card.type,
    description: card.description ?? null,
    file: card.source ?? null,
    model: ("model" in card && card.model) || null,
    published: !card.toolOnly,
    default: card.isDefault,
    servers: card.type === "agent" ? card.servers.map(({ server }) => server.name) : [],
    agents: membersOf(card),
  };
}
