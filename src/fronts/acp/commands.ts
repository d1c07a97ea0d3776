import type { AvailableCommand } from "@agentclientprotocol/sdk";
import { clip } from "../../base/text.ts";
import { VERSION } from "../../base/version.ts";
import { type AgentDetails, ANONYMOUS } from "../../harness/harness.ts";
import { formatProblem } from "../../project/files/problem.ts";
import { fenced } from "./blocks.ts";
import type { SessionContext } from "./context.ts";

interface SlashCommand {
  readonly description: string;
  /** Gives the reply, as markdown. */
  run(session: SessionContext): Promise<string>;
}

const SUMMARY_CHARS = 120;

export const COMMANDS = {
  status: { description: "Show the agent, its model, the folder and the tokens used", run: status },
  tools: { description: "List the agent's tools", run: tools },
  clear: {
    description: "Forget this session's history",
    async run(session) {
      await session.clear();
      return "The history is cleared.";
    },
  },
  reload: { description: "Load the cards again", run: reload },
  skip: { description: "Leave the agent's question unanswered", run: async () => "No question is open." },
} satisfies Record<string, SlashCommand>;

type SlashCommandName = keyof typeof COMMANDS;

export const AVAILABLE_COMMANDS: AvailableCommand[] = Object.entries(COMMANDS).map(([name, { description }]) => ({
  name,
  description,
}));

/** A command stands alone. Any other text is for the agent: "/tools is empty" may be about a folder. */
export function commandIn(text: string): SlashCommandName | undefined {
  const name = /^\/(\w+)$/.exec(text.trim())?.[1]?.toLowerCase();
  return name && Object.hasOwn(COMMANDS, name) ? (name as SlashCommandName) : undefined;
}

function describe({ options, mode, host }: SessionContext): Promise<AgentDetails> {
  return options.harness.describe(mode, ANONYMOUS, { host });
}

async function status(session: SessionContext): Promise<string> {
  const { options, host, usage, permissions } = session;
  const { name, type, model, problems } = await describe(session);
  const kept = (await permissions.file()) ?? "this session only";
  const lent = (offer: unknown): string => (offer ? "the editor's" : "local");
  const facts = {
    Server: `${options.name} ${VERSION}`,
    Agent: type === "agent" ? name : `${name} (${type})`,
    Model: model ?? "none",
    Folder: host.workspace,
    Files: lent(host.readFile),
    Shell: options.harness.project.sandbox ? "sandbox" : lent(host.execute),
    Permissions: options.noPermissions ? "asked only where a card says so" : `asked, and remembered in ${kept}`,
    Calls: `${usage.modelCalls} model, ${usage.toolCalls} tool`,
    Tokens: `${usage.inputTokens} in, ${usage.outputTokens} out`,
  };
  const lines = Object.entries(facts).map(([label, value]) => `${`${label}:`.padEnd(13)}${value}`);
  return [fenced(lines.join("\n")), ...problems].join("\n\n");
}

async function tools(session: SessionContext): Promise<string> {
  const { name: agent, tools, members, problems } = await describe(session);
  const lines = tools.map(({ name, source, description }) => {
    return `${name} (${source}): ${clip(description.trim().split("\n", 1)[0] ?? "", SUMMARY_CHARS)}`;
  });
  const calls = members.length > 0 ? ` It calls ${members.map(({ name }) => name).join(", ")}.` : "";
  return [lines.length > 0 ? fenced(lines.join("\n")) : `${agent} has no tools.${calls}`, ...problems].join("\n\n");
}

async function reload({ options }: SessionContext): Promise<string> {
  if (!options.reload) return "These agents cannot be loaded again.";
  const errors = await options.reload();
  const names = options.harness.agents(ANONYMOUS).map(({ name }) => name);
  const done = `Reloaded: ${names.join(", ")}.`;
  if (errors.length === 0) return done;
  const lines = errors.map(formatProblem);
  return `${done} The last good version of what is broken is kept.\n\n${fenced(lines.join("\n"))}`;
}
