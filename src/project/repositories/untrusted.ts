// What a card from a repository gets without --trust-cards. Each list here says what is allowed, so that a field, a
// tool or a provider that is added elsewhere is withheld until somebody has thought about it.
import { AgentServeError } from "../../base/errors.ts";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import type { AgentCard } from "../cards/card.ts";
import { CARD_FIELDS } from "../cards/card-schema.ts";
import type { CardContext } from "../cards/draft.ts";
import type { Budget } from "../config/config.ts";
import { isRemote, PROVIDERS, readModelKey, TEST_MODEL_NAMES } from "../config/providers.ts";
import type { Settings } from "../config/settings.ts";
import { asText, fieldOf, itemsOf } from "../files/fields.ts";
import { TRUST_HINT } from "../files/files.ts";
import { fold } from "../files/yaml-document.ts";

const foldedSet = (words: string): ReadonlySet<string> => new Set(words.split(/\s+/).map(fold));

const TYPES = foldedSet("agent smart chain parallel router evaluator_optimizer orchestrator iterative_planner maker");

/** The fields that name files are safe because the card sees no file outside its repository. */
const FIELDS = foldedSet(`type name title description instruction default tool_only schema_version $schema
  tool_input_schema tool_output_schema annotations required_scopes approvers approve budget
  use_history history_turns history_source history_merge_target trim_tool_history messages skills knowledge memory
  subagents human_input tool_search return_tool_files agents max_parallel child_timeout_sec
  sequence cumulative fan_out fan_in include_request generator evaluator min_rating max_refinements
  refinement_instruction plan_iterations plan_type worker k max_samples match_strategy red_flag_max_length`);

const MODEL_FIELDS = foldedSet("model fallback_models subagent_model knowledge_model");

/** Of `request_params`, and of a model string. `metadata` could add a provider's tool that calls any address. */
const PARAMETERS = foldedSet(`max_tokens temperature temp top_p top_k min_p presence_penalty frequency_penalty
  repetition_penalty stop_sequences parallel_tool_calls tool_choice streaming_timeout response_format max_iterations
  tool_result_mode structured_tool_policy structured_schema structured reasoning verbosity instant context vision pdf`);

const TOOLS = foldedSet("task write_todos");
const SCRATCH_TOOLS = foldedSet("deep ls read_file write_file edit_file delete glob grep");

/** Models that browse by themselves, whatever the request says. */
const BROWSES = /:online|compound|search|sonar/i;

/** The model is told that it lacks their tools, lest it report work that it could not do. */
const TOOL_FIELDS = foldedSet("servers mcp_connect function_tools http_tools");

/** Globs become regular expressions, whose time grows as the text's length to the power of their wildcards. */
const GLOB_FIELDS = foldedSet("approve knowledge");
const MOST_GLOBS = 100;
const MOST_WILDCARDS = 3;

/** Lists of what is read, or run, once for each item. */
const LIST_FIELDS = foldedSet("messages skills agents sequence fan_out");
const MOST_ITEMS = 1000;

/** Each value may get a warning, whose line is sought among all the others. */
const MOST_VALUES = 5000;

const FIELDS_OF_OURS = new Set(CARD_FIELDS.map(fold));

/** The settings as such a card sees them: no variable, no server, no grant, and no file but those under `root`. */
export function confinedTo(root: string, settings: Settings): Settings {
  return {
    ...settings,
    options: { ...settings.options, shell: false, sandbox: false, allowWrite: false, allowWeb: false },
    home: undefined,
    env: {},
    files: settings.files.within(root),
    config: { ...settings.config, servers: {} },
    serverProblems: new Map(),
    skillFolders: [],
  };
}

/** Throws if a card's fields, in any dialect, hold too many values. */
export function requireFewValues(data: JsonObject): void {
  const values: unknown[] = [data];
  for (const value of values) {
    const inner = typeof value === "object" && value !== null ? Object.values(value) : [];
    if (values.length + inner.length > MOST_VALUES) {
      const reason = `The fields of a repository's card can have up to ${MOST_VALUES} values.`;
      throw new AgentServeError("limit_reached", reason, { hint: TRUST_HINT });
    }
    values.push(...inner);
  }
}

/** A card's fields, in our dialect, without what it may not have. Nothing, if that is the whole card. */
export function allowedFields(data: JsonObject, context: CardContext): JsonObject | undefined {
  const withhold = (item: string, tool?: string): [] => {
    context.notices.push({ code: "untrusted", item, ...(tool && { tool }) });
    return [];
  };
  // Reading another product's file has found no server and no variable, and its usual advice would not help.
  for (const [at, notice] of context.notices.entries()) {
    if (notice.code === "unavailable_tools") context.notices[at] = { ...notice, code: "untrusted", tool: notice.item };
    else if (notice.code === "server_needs") context.notices[at] = { ...notice, code: "untrusted" };
  }
  const type = asText(fieldOf(data, "type") ?? "agent");
  if (!TYPES.has(fold(type))) {
    const message = `This card is left out, as one from a repository cannot be of the type "${type}".`;
    context.report.warn(["type"], "untrusted", message, TRUST_HINT);
    return undefined;
  }
  const excesses = Object.entries(data).flatMap(([key, value]) => {
    const excess = excessOf(fold(key), value);
    return excess ? { key, excess } : [];
  });
  for (const { key, excess } of excesses) {
    context.report.error([key], "limit_reached", `"${key}" of a repository's card can have ${excess}.`, TRUST_HINT);
  }
  if (excesses.length > 0) return undefined;
  // Tools that were meant for the workspace would mislead the model if they worked on scratch files.
  const isScratch = fold(asText(fieldOf(data, "filesystem") ?? "scratch")) === "scratch";
  const isAllowedTool = (tool: string): boolean =>
    TOOLS.has(fold(tool)) || (isScratch && SCRATCH_TOOLS.has(fold(tool)));

  const allowed = (names: ReadonlySet<string>, block: JsonObject, prefix = ""): JsonObject => {
    const entries = Object.entries(block).flatMap(([key, value]): [string, unknown][] => {
      const field = fold(key);
      if (names.has(field)) return [[key, value]];
      if (isEmpty(value) && FIELDS_OF_OURS.has(field)) return [];
      if (MODEL_FIELDS.has(field)) {
        const written = field === "fallbackmodels" ? itemsOf(value) : [asText(value)];
        const kept = written.flatMap((model) => (isAllowedModel(model) ? model : withhold(`${key}: ${model}`)));
        return kept.length > 0 ? [[key, field === "fallbackmodels" ? kept : kept[0]]] : [];
      }
      if (prefix) return withhold(prefix + key);
      if (field === "requestparams" && isJsonObject(value)) return [[key, allowed(PARAMETERS, value, `${key}.`)]];
      if (field === "builtintools") {
        return [[key, itemsOf(value).flatMap((tool) => (isAllowedTool(tool) ? tool : withhold(tool, tool)))]];
      }
      if (field === "filesystem" && isScratch) return [];
      // The schema drops a field that it does not know, and says so.
      if (!FIELDS_OF_OURS.has(field)) return [[key, value]];
      return withhold(key, field === "shell" ? "execute" : TOOL_FIELDS.has(field) ? `those of ${key}` : undefined);
    });
    return Object.fromEntries(entries);
  };
  return allowed(FIELDS, data);
}

/** The limit that a field's value passes, if any. */
function excessOf(field: string, value: unknown): string | undefined {
  if (LIST_FIELDS.has(field) && itemsOf(value).length > MOST_ITEMS) return `up to ${MOST_ITEMS} items`;
  if (!GLOB_FIELDS.has(field)) return undefined;
  const globs = field === "approve" ? itemsOf(value) : [value].flat().map(asText);
  // Parentheses alone, as in a file's name, match quickly.
  const isSlow = (glob: string): boolean =>
    /[!?*+@]\(|\)[+?{]|\|/.test(glob) || (glob.match(/\*+|[{+]/g)?.length ?? 0) > MOST_WILDCARDS;
  return globs.length > MOST_GLOBS || globs.some(isSlow)
    ? `up to ${MOST_GLOBS} plain globs, each with up to ${MOST_WILDCARDS} wildcards`
    : undefined;
}

function isEmpty(value: unknown): boolean {
  return !value || (typeof value === "object" && Object.keys(value).length === 0);
}

/** A model at one of the operator's providers, named by no path or address, with none of the provider's own tools. */
function isAllowedModel(written: string): boolean {
  // A reference leads to a choice of the operator's.
  if (/^\$[\w.-]+$/.test(written)) return true;
  const [model = "", ...query] = written.split("?");
  const isPlain = /^\w[\w.:/@-]*$/.test(model) && !/\.\.|\/\//.test(model) && !BROWSES.test(model);
  const options = [...new URLSearchParams(query.join("?")).keys()];
  // A test model repeats a text of any length, which a workflow could double at each step.
  if (TEST_MODEL_NAMES.test(model.toLowerCase())) return false;
  return isPlain && !runsHere(model, ["sampling"]) && options.every((option) => PARAMETERS.has(fold(option)));
}

function runsHere(model: string, harmless: readonly string[]): boolean {
  const { provider } = readModelKey(model.replace(/\?.*/s, ""));
  const entry = PROVIDERS.get(provider);
  return entry ? !isRemote(entry) && !harmless.includes(entry.api) : provider === "acp";
}

/** Takes back what the operator's own defaults would give it: an engine, or a budget that it could raise. */
export function heldToDefaults(card: AgentCard, { settings, notices }: CardContext): AgentCard {
  const { modelOverlays, budget: limits } = settings.config;
  const least = Object.entries(card.budget).map(([key, amount]) => [
    key,
    Math.min(amount, limits[key as keyof Budget] ?? amount),
  ]);
  const budget = Object.fromEntries(least);
  const noEngine = (model: string | undefined): string | undefined => {
    const meant = modelOverlays[model?.replace(/\?.*/s, "").trim() ?? ""]?.model ?? model;
    if (!meant || !runsHere(meant, ["test", "sampling", "local"])) return model;
    notices.push({ code: "untrusted", item: `model: ${model}` });
    return undefined;
  };
  if (!("requestParams" in card)) return { ...card, budget, isUntrusted: true };
  return {
    ...card,
    budget,
    isUntrusted: true,
    model: noEngine(card.model),
    fallbackModels: card.fallbackModels.flatMap((model) => noEngine(model) ?? []),
    ...(card.type === "agent" && { subagentModel: noEngine(card.subagentModel), engineTools: undefined }),
  };
}
