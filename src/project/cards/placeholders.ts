import { arch, release, type } from "node:os";
import { dirname, join } from "node:path";
import { shownSource } from "../files/shown-source.ts";
import type { InstructionPart } from "./card.ts";
import type { CardContext } from "./draft.ts";
import type { TypedInput } from "./model-card.ts";

type Fill = (context: CardContext, input: TypedInput) => InstructionPart | undefined;

const SHELL = process.platform === "win32" ? "pwsh" : "bash";

const platform = (): string => `${type()}-${release()}-${arch()}`;
const inHome =
  (folder: string): Fill =>
  ({ settings }) =>
    settings.home ? join(settings.home, folder) : "";
const workspace: Fill = ({ settings }) => settings.workspace;

/** What each `{{name}}` becomes. One that gives nothing stays as written. */
export const PLACEHOLDERS = new Map<string, Fill>(
  Object.entries<Fill>({
    currentDate: () => ({ slot: "currentDate" }),
    serverInstructions: () => ({ slot: "serverInstructions" }),
    agentSkills: () => ({ slot: "agentSkills" }),
    "{context}": (_, input) => (input.type === "router" ? { slot: "roster" } : undefined),
    agents: (_, input) => (input.type === "agent" ? undefined : { slot: "roster" }),
    env: ({ settings }) => `Environment:\n- Workspace root: ${settings.workspace}\n- Host platform: ${platform()}`,
    workspaceRoot: workspace,
    homeDir: inHome(""),
    homeAgentCardsDir: inHome("agent-cards"),
    homeToolCardsDir: inHome("tool-cards"),
    agentName: (_, input) => input.name,
    agentType: (_, input) => (input.type === "agent" ? "basic" : input.type),
    agentCardPath: ({ source }) => shownSource(source) ?? "(internal)",
    agentCardDir: ({ source }) => (source ? dirname(source) : "(internal)"),
    hostPlatform: platform,
    clientDisplay: () => "agent-serve",
    executionEnvironment: ({ settings }) => `local (shell: ${SHELL}, cwd: ${settings.workspace})`,
    executionEnvironmentName: () => "local",
    executionEnvironmentKind: () => "local",
    executionEnvironmentProvider: () => "local",
    executionEnvironmentShell: () => SHELL,
    executionEnvironmentCwd: workspace,
    model_specific: () => "",
    modelReferences: ({ settings }) => [...settings.references].map((pair) => pair.join("=")).join("\n"),
  }),
);

/** Facts about fast-agent's own program, which have no value here. */
export const WITHOUT_VALUE = ["pythonVer", "internal", "agentInternalResources"];
