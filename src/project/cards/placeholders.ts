import { arch, release, type } from "node:os";
import { dirname, join } from "node:path";
import { isJsonObject, propertiesOf } from "../../base/json.ts";
import { shownSource } from "../files/problem.ts";
import { fold } from "../files/yaml-document.ts";
import { CALLER_CHOICES, CALLER_NAME, callerLookalikes, isCallerName } from "./caller-values.ts";
import type { InstructionPart } from "./card.ts";
import type { CardContext, TypedInput } from "./draft.ts";

type Fill = (context: CardContext, input: TypedInput) => InstructionPart | InstructionPart[] | undefined;

const SHELL = process.platform === "win32" ? "pwsh" : "bash";

export const platform = (): string => `${type()}-${release()}-${arch()}`;
const inHome =
  (folder: string): Fill =>
  ({ settings }) =>
    settings.home ? join(settings.home, folder) : "";
const workspace = ({ settings }: CardContext): InstructionPart => ({ slot: "workspaceRoot", ours: settings.workspace });

/** What each `{{name}}` becomes. One that gives nothing stays as written. */
export const PLACEHOLDERS = new Map<string, Fill>(
  Object.entries<Fill>({
    currentDate: () => ({ slot: "currentDate" }),
    serverInstructions: () => ({ slot: "serverInstructions" }),
    agentSkills: () => ({ slot: "agentSkills" }),
    "{context}": (_, input) => (input.type === "router" ? { slot: "roster" } : undefined),
    agents: (_, input) => (input.type === "agent" ? undefined : { slot: "roster" }),
    env: (context) => ["Environment:\n- Workspace root: ", workspace(context), `\n- Host platform: ${platform()}`],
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
    executionEnvironment: (context) => [`local (shell: ${SHELL}, cwd: `, workspace(context), ")"],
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

interface NearPlaceholder {
  readonly offset: number;
  readonly written: string;
  readonly hint: string;
}

const LOOSE = /(?<![\\$])\{\{ ?([\w-]+)(:[^{}\n]+?)? ?\}\}/g;
/** Each is sought from the top of the text, to find its line. */
const MOST_NEAR = 50;
const WITH_ARGUMENT = ["file", "file_silent", "url", "resource"];
const AS_MESSAGE = "Arguments are never filled in: the model gets them as JSON, in the message.";

/** What its author plainly took for a placeholder, each once. Other braces are examples, and none of our business. */
export function nearPlaceholders(template: string, inputSchema: unknown): NearPlaceholder[] {
  const fields = isJsonObject(inputSchema) ? Object.keys(propertiesOf(inputSchema)) : [];
  const found = new Map<string, NearPlaceholder>();
  for (const { 0: written, 1: name = "", 2: argument = "", index: offset } of template.matchAll(LOOSE)) {
    const meant = (argument ? WITH_ARGUMENT : [...PLACEHOLDERS.keys()]).find((known) => fold(known) === fold(name));
    const proper = meant && `{{${meant}${argument}}}`;
    if (found.has(written) || (meant === name && written.startsWith(`{{${name}`) && (argument || written === proper)))
      continue;
    if (!argument && fields.includes(name)) found.set(written, { offset, written, hint: AS_MESSAGE });
    else if (proper) found.set(written, { offset, written, hint: `Did you mean ${proper}?` });
  }
  const lookalikes = new Set(callerLookalikes(template).filter((each) => !isCallerName(each.slice(2, -2))));
  for (const written of [...lookalikes].slice(0, MOST_NEAR)) {
    found.set(written, { offset: template.indexOf(written), written, hint: CALLER_CHOICES });
  }
  return [...found.values()].slice(0, MOST_NEAR);
}

export type Token = string | Placeholder;

export interface Placeholder {
  readonly name: string;
  /** What follows the colon. */
  readonly argument: string | undefined;
  readonly written: string;
  readonly offset: number;
}

const TOKEN = new RegExp(
  String.raw`\\(\{\{|\}\})|\{\{(${CALLER_NAME}|\w+)(?::([^{}\n]+))?\}\}|(?<!\{)\{(context)\}(?!\})`,
  "g",
);

/** Splits a template into text and `{{name}}`, `{{name:argument}}` or `{context}`. `\{{` and `\}}` are text. */
export function tokenize(template: string): Token[] {
  const tokens: Token[] = [];
  let done = 0;
  for (const match of template.matchAll(TOKEN)) {
    const [written, braces, name, argument] = match;
    tokens.push(
      template.slice(done, match.index),
      braces ?? { name: name ?? written, argument, written, offset: match.index },
    );
    done = match.index + written.length;
  }
  return [...tokens, template.slice(done)].filter((token) => token !== "");
}
