import type { AgentDetails } from "../harness/harness.ts";
import type { Project } from "../project/project.ts";
import type { Invocation } from "./invocation.ts";
import { openProject, projectOptions } from "./open-project.ts";
import { printJson } from "./standard-streams.ts";
import { withHarness } from "./with-harness.ts";
import { table } from "./wording.ts";

export async function tools(invocation: Invocation): Promise<number> {
  const { flags, log, stdout, operands } = invocation;
  const project = await openProject(projectOptions(invocation), log);
  const { format = "table" } = flags;
  // JSON is one model's list, so it is that of the default agent.
  const cards = project.cards.filter((card) => format === "table" || card.isDefault);
  const names = operands.length > 0 ? operands : cards.map((card) => card.name);

  // An upstream logs its own failure, which is then a problem of each agent that uses it.
  const logged = new Set<string>();
  const warn: typeof log.warn = (message, fields) => {
    logged.add(message);
    log.warn(message, fields);
  };
  return withHarness({ project, log: { ...log, warn }, store: "memory" }, async (harness) => {
    // A harness app names its agents when it starts.
    if (project.config.harnessApp) await harness.start();
    let failed = false;
    for (const [index, name] of names.entries()) {
      const details = await harness.describe(name, "operator");
      for (const problem of details.problems) if (!logged.has(problem)) log.warn(`${name}: ${problem}`);
      // A missing key is a problem too, but the list is right without one.
      if (details.tools.length === 0 && details.problems.length > 0 && hasToolSources(project, name)) failed = true;
      else if (format === "table") stdout.write(`${index > 0 ? "\n" : ""}${asTable(details)}`);
      else printJson(stdout, format === "json" ? details.tools : details.tools.map(asOpenAi));
    }
    return failed ? 1 : 0;
  });
}

function hasToolSources({ cards }: Project, name: string): boolean {
  const card = cards.find((each) => each.name === name);
  return card?.type === "agent" && [card.servers, card.functionTools, card.codeTools].some((list) => list.length > 0);
}

function asTable({ name, model, type, tools: seen }: AgentDetails): string {
  const heading = `${name} (${model ?? type})`;
  if (seen.length === 0) return `${heading}: no tools\n`;
  const total = seen.reduce((sum, tool) => sum + tool.tokens, 0);
  const rows = seen.map((tool) => [tool.name, tool.source, tool.tokens]);
  return `${heading}\n${table([["TOOL", "SOURCE", "TOKENS"], ...rows, ["Total per turn", "", total]])}`;
}

function asOpenAi({ name, description, inputSchema }: AgentDetails["tools"][number]): object {
  return { type: "function", function: { name, description, parameters: inputSchema } };
}
