import { isSecretName } from "../../base/redact.ts";
import { parseModelString } from "../../models/model-string.ts";
import { assembleProject } from "../../project/assemble-project.ts";
import type { AgentCard } from "../../project/cards/card.ts";
import type { Env } from "../../project/config/config.ts";
import { isRemote, PROVIDERS, readModelKey } from "../../project/config/providers.ts";
import type { Settings } from "../../project/config/settings.ts";
import { VARIABLE_USES, type VariableUse } from "../../project/config/variables.ts";
import type { Project, ProjectOptions } from "../../project/project.ts";
import { readProject } from "../../project/read-project.ts";
import { isBasicVariable } from "../../tools/process/child-environment.ts";

/** A variable whose value the client asks its user for. */
export interface ClientSetting {
  readonly variable: string;
  readonly description: string;
  readonly isSecret: boolean;
  readonly isRequired: boolean;
}

export interface Loaded {
  readonly project: Project;
  readonly settings: Settings;
  /** Those of variables that `env` does not have. */
  readonly uses: readonly VariableUse[];
}

const USUAL_PROVIDERS = ["anthropic", "openai", "google"];

/** Loads a project as if each variable that it names were set. What is loaded holds none of their real values. */
export async function loadWithStandIns(options: ProjectOptions, workspace: string, env: Env): Promise<Loaded> {
  const uses: VariableUse[] = [];
  const load = async (standIns: Env): Promise<Loaded> => {
    const draft = await readProject({ ...options, env: { ...env, ...standIns } }, workspace);
    return { project: assembleProject(draft), settings: draft.settings, uses: uses.filter(({ isSet }) => !isSet) };
  };
  const note = (use: unknown): number => uses.push(use as VariableUse);
  VARIABLE_USES.subscribe(note);
  await load({}).finally(() => VARIABLE_USES.unsubscribe(note));

  const standIns: Record<string, string> = {};
  for (const { name, fallback, field, isFirst } of uses) {
    if (isBasicVariable(name) && name in env) continue;
    const isUrl = isFirst && /ur[il]$|^(target|issuer)$/i.test(field);
    if (isUrl || !(name in standIns))
      standIns[name] = fallback || (isUrl ? standInUrl(name) : (fallback ?? `\${${name}}`));
  }
  const loaded = await load(standIns);
  // A number, a switch or a port cannot be left as it is written.
  const said = loaded.project.errors.map(({ message, hint }) => `${message} ${hint}`).join("\n");
  const isNeeded = ({ name, field }: VariableUse): boolean =>
    standIns[name] === `\${${name}}` && (said.includes(name) || (said !== "" && /^(url|secret)$/.test(field)));
  const numbers = uses.filter(isNeeded).map(({ name }) => [name, "1"]);
  return numbers.length > 0 ? load({ ...standIns, ...Object.fromEntries(numbers) }) : loaded;
}

function standInUrl(variable: string): string {
  return `https://${variable.toLowerCase()}.setting.invalid`;
}

export function withoutStandIns(text: string): string {
  return text.replace(/https:\/\/(\w+)\.setting\.invalid/g, (_, name: string) => `\${${name.toUpperCase()}}`);
}

export interface ModelUse {
  readonly card: AgentCard;
  /** Unset: whichever has a key. */
  readonly model: string | undefined;
  readonly provider: string | undefined;
  readonly role: "main" | "other" | "embedding";
}

export function modelsOf(cards: readonly AgentCard[]): ModelUse[] {
  return cards.flatMap((card) => {
    if (!("requestParams" in card)) return [];
    const use = (role: ModelUse["role"], model: string | undefined): ModelUse => ({
      card,
      role,
      model,
      provider: model && providerOf(model),
    });
    const plain = card.type === "agent" ? card : undefined;
    const others = [
      ...card.fallbackModels,
      plain?.subagentModel,
      ...(plain?.servers ?? []).map(({ server }) => server.sampling?.model),
    ];
    return [
      use("main", card.model),
      ...others.flatMap((model) => (model ? use("other", model) : [])),
      ...(plain?.knowledge?.model ? [use("embedding", plain.knowledge.model)] : []),
    ];
  });
}

function providerOf(model: string): string {
  try {
    return parseModelString(model).provider;
  } catch {
    return readModelKey(model).provider;
  }
}

/** `inCode` are the variables that modules read, and `secrets` those that stand for the secrets file. */
export function clientSettings(
  { project, uses }: Loaded,
  inCode: Iterable<string>,
  secrets: ReadonlySet<string>,
): ClientSetting[] {
  const found = new Map<string, ClientSetting>();
  const add = (variable: string, description: string, isRequired: boolean, isSecret = false): void => {
    if (isBasicVariable(variable)) return;
    const known = found.get(variable);
    found.set(variable, {
      variable,
      description: known?.description ?? description,
      isRequired: isRequired || !!known?.isRequired,
      isSecret:
        isSecret || !!known?.isSecret || secrets.has(variable) || isSecretName(variable) || SECRET_TOO.test(variable),
    });
  };

  const models = modelsOf(project.cards);
  // With several providers, somebody who has one key can still use some of the agents.
  const hasOneProvider =
    new Set(models.flatMap(({ provider, role }) => (role === "main" ? [provider] : []))).size === 1;
  for (const { card, provider, role } of models) {
    for (const name of provider ? [provider] : USUAL_PROVIDERS) {
      const entry = PROVIDERS.get(name);
      if (!entry || !isRemote(entry)) continue;
      const block = {
        ...project.config.providers[entry.inherits ?? ""],
        ...project.config.providers[entry.block ?? name],
      };
      const isRequired =
        hasOneProvider && provider !== undefined && role === "main" && !entry.defaultKey && !entry.cloud;
      const description = `Your API key for ${name}.${provider ? "" : " One provider's key is enough."}`;
      if (!block.api_key && !("apiKey" in card && card.apiKey))
        add(entry.keyVariables[0], description, isRequired, true);
      if ((entry.defaultKey || name === "azure") && entry.baseUrlVariable && !block.base_url && !block.resource_name) {
        add(
          entry.baseUrlVariable,
          `The address of the model server.${entry.baseUrl ? ` If empty: ${entry.baseUrl}` : ""}`,
          !entry.baseUrl,
        );
      }
    }
  }
  for (const { name, field, fallback } of uses) {
    const description = `${field ? `Used in "${field}".` : "Used by a server."}${fallback ? ` If empty: ${fallback}` : ""}`;
    add(name, description, fallback === undefined && field !== "", isSecretName(field));
  }
  for (const variable of inCode) add(variable, "Read by the agents' tools.", false);
  return [...found.values()];
}

/** Their values have a password inside, or are one by another name. */
const SECRET_TOO = /(^|_)(PAT|WEBHOOK|DATABASE_UR[IL]|DB_UR[IL]|CONNECTION_STRING)(_|$)/i;
