import { existsSync } from "node:fs";
import { extname } from "node:path";
import type { NamedTool } from "../agents/plain/toolset.ts";
import { AgentServeError, messageOf } from "../base/errors.ts";
import { Catalog } from "../harness/catalog.ts";
import { verifyCards } from "../harness/governance/spend-limits.ts";
import type { Harness } from "../harness/harness.ts";
import { createModels } from "../models/create-models.ts";
import { type AgentCard, membersOf } from "../project/cards/card.ts";
import { loadProject } from "../project/load-project.ts";
import type { Problem, Project } from "../project/project.ts";
import { printable } from "../telemetry/terminal-text.ts";
import { approvalWarnings } from "./approval-warnings.ts";
import type { Invocation } from "./invocation.ts";
import { modelWarnings, searchWarnings } from "./model-warnings.ts";
import { projectOptions } from "./open-project.ts";
import { projectWarnings } from "./project-warnings.ts";
import { chooseTransports } from "./serve/transports.ts";
import { printJson } from "./standard-streams.ts";
import { describeVerdict, type Verdict, verdictOn } from "./verdicts.ts";
import { withHarness } from "./with-harness.ts";
import { count, describeProblem, nearby, someOf, table } from "./wording.ts";

export async function check(invocation: Invocation): Promise<number> {
  const { flags, log } = invocation;
  chooseTransports(flags, []);
  const source = projectOptions(invocation);
  const loaded = await loadProject(source);
  process.chdir(loaded.workspace);
  const project = { ...loaded, warnings: [...projectWarnings(loaded, source), ...(await searchWarnings(loaded, log))] };
  // A card that did not load would be reported again by each of its tests.
  const hasTests = project.errors.length === 0 && existsSync("evals");
  const tested = hasTests ? await (await import("../evals/read-tests.ts")).testProblems(project) : [];
  const isOfSome = flags.agents !== undefined || flags.agentCards?.some((source) => extname(source) !== "");
  const isOfOthers = ({ code }: Problem): boolean => isOfSome === true && code === "unknown_agent";
  const tools = new Map<string, readonly NamedTool[]>();
  const finish = async (errors: readonly Problem[], warnings: readonly Problem[]): Promise<number> => {
    const all = [
      ...project.warnings,
      ...warnings,
      ...tested.filter(isOfOthers),
      ...(await approvalWarnings(project, tools, log)),
    ];
    return report(
      {
        ...project,
        warnings: all,
        errors: [
          ...project.errors,
          ...errors,
          ...(await limitErrors(project, invocation)),
          ...tested.filter((one) => !isOfOthers(one)),
        ],
      },
      invocation,
    );
  };
  if (!flags.connect) return finish([], modelWarnings(project, log));
  // An agent that searches for its tools would show only the tool that searches.
  const cards = project.cards.map((card) => (card.type === "agent" ? { ...card, toolSearch: false } : card));
  return withHarness({ project: { ...project, cards }, log, store: "memory" }, async (harness) =>
    finish(await connect(harness, tools), []),
  );
}

/** What would stop a server with these spend limits from starting, apart from its store. */
async function limitErrors(project: Project, { flags, log }: Invocation): Promise<Problem[]> {
  // A card that did not load would be reported again as an unknown agent.
  if (project.errors.length > 0) return [];
  const models = createModels({ ...project, log });
  try {
    await verifyCards(new Catalog(project), flags.spendLimit, models);
    return [];
  } catch (error) {
    if (!(error instanceof AgentServeError)) throw error;
    return [{ file: error.place, code: error.code, message: error.reason, hint: error.hint }];
  } finally {
    await models.close();
  }
}

const AT_ONCE = 8;

/** Adds to `tools` those of each agent whose upstreams answered. */
async function connect(harness: Harness, tools: Map<string, readonly NamedTool[]>): Promise<Problem[]> {
  const { cards } = harness.project;
  const found: Problem[][] = [];
  const queue = cards.entries();
  async function work(): Promise<void> {
    for (const [index, { name, source }] of queue) {
      const problems = await harness.describe(name, "operator", { connect: true }).then(
        (details) => {
          if (details.tools.length > 0) tools.set(name, details.tools);
          return details.problems;
        },
        (error: unknown) => [messageOf(error)],
      );
      found[index] = problems.map((problem) => ({ file: source, code: "not_ready", message: `${name}: ${problem}` }));
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  return found.flat();
}

async function report(project: Project, { flags, stdout, log }: Invocation): Promise<number> {
  const { cards, errors, warnings } = project;
  const agents = await Promise.all(cards.map(async (card) => summaryOf(card, await verdictOn(card, project, log))));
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
    for (const { name, verdict } of agents) if (verdict) stdout.write(`${printable(describeVerdict(name, verdict))}\n`);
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
  readonly verdict: Verdict | undefined;
}

function summaryOf(card: AgentCard, verdict: Verdict | undefined): Summary {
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
    verdict,
  };
}
