import type * as z from "zod";
import { choiceHint } from "../../base/errors.ts";
import { isJsonObject, type JsonSchema, propertiesOf } from "../../base/json.ts";
import { toBudget } from "../config/config-schema.ts";
import { webUrl } from "../config/server-address.ts";
import { asText, fieldOf, parseFields, withoutUnset } from "../files/fields.ts";
import { resolvePath } from "../files/files.ts";
import { warnOfIdleFields } from "../files/problem.ts";
import { fold } from "../files/yaml-document.ts";
import type { AgentCard, CardBase } from "./card.ts";
import { CARD_SCHEMAS, type CardFields, type CardType, type CommonFields, graphSchema } from "./card-schema.ts";
import { checkSchema } from "./check-schema.ts";
import type { NamedInput } from "./draft.ts";
import { type CardContext, localFolder } from "./draft.ts";
import { modelCard } from "./model-card.ts";
import { plainCard } from "./plain-card.ts";

type Builder<T extends CardType> = (
  fields: CardFields<T>,
  base: CardBase,
  input: NamedInput,
  context: CardContext,
) => AgentCard | Promise<AgentCard>;

const GUARDS = ["required_scopes", "approve", "approvers", "budget", "shell_allow"];
const ON_MEMBER = "Set it on a member.";

function planner(type: "orchestrator" | "iterative_planner", usualSteps: number): Builder<typeof type> {
  return async (fields, base, input, context) => {
    warnOfIdleFields(fields, { human_input: ON_MEMBER }, context.report);
    const steps = fields.plan_iterations ?? usualSteps;
    if (steps === 0)
      context.report.error(["plan_iterations"], "invalid_field", '"plan_iterations" cannot be 0.', "-1 is no limit.");
    const model = await modelCard(fields, base, { ...input, type }, context);
    return { ...model, type, agents: fields.agents, planIterations: steps < 0 ? undefined : steps };
  };
}

const BUILDERS: { readonly [T in CardType]: Builder<T> } = {
  agent: plainCard,
  chain: ({ sequence, cumulative }, base) => ({ ...base, type: "chain", sequence, cumulative }),
  parallel: (fields, base) => ({
    ...base,
    type: "parallel",
    fanOut: fields.fan_out,
    fanIn: fields.fan_in,
    includeRequest: fields.include_request,
  }),
  async router(fields, base, input, context) {
    const idle = {
      servers: ON_MEMBER,
      tools: ON_MEMBER,
      resources: ON_MEMBER,
      prompts: ON_MEMBER,
      human_input: ON_MEMBER,
    };
    warnOfIdleFields(fields, idle, context.report);
    return {
      ...(await modelCard(fields, base, { ...input, type: "router" }, context)),
      type: "router",
      agents: fields.agents,
    };
  },
  evaluator_optimizer(fields, base, _, { report }) {
    warnOfIdleFields(fields, { messages: ON_MEMBER }, report);
    return {
      ...base,
      type: "evaluator_optimizer",
      generator: fields.generator,
      evaluator: fields.evaluator,
      minRating: fields.min_rating,
      maxRefinements: fields.max_refinements,
      refinementInstruction: fields.refinement_instruction,
    };
  },
  orchestrator: planner("orchestrator", 5),
  iterative_planner: planner("iterative_planner", -1),
  maker(fields, base, _, { report }) {
    const { worker, k, max_samples: maxSamples } = fields;
    warnOfIdleFields(fields, { messages: ON_MEMBER }, report);
    if (maxSamples < k)
      report.error(["max_samples"], "invalid_field", `"max_samples" must be at least "k", which is ${k}.`);
    const { match_strategy: matchStrategy, red_flag_max_length: redFlagMaxLength } = fields;
    return { ...base, type: "maker", worker, k, maxSamples, matchStrategy, redFlagMaxLength };
  },
  a2a(fields, base, _, { report }) {
    const { url, transport, streaming, polling, headers } = fields;
    warnOfIdleFields(fields, { auth: 'Send a token in "headers".' }, report);
    if (!webUrl(url)) report.error(["url"], "invalid_field", '"url" must start with http:// or https://.');
    return {
      ...base,
      type: "a2a",
      url,
      transport,
      streaming,
      polling,
      headers,
      acceptedOutputModes: fields.accepted_output_modes,
      relativeCardPath: fields.relative_card_path,
      requestTimeoutSeconds: fields.request_timeout_seconds,
    };
  },
};

/** Checks the fields that the card's type has, and makes the card. What is wrong goes to the context's report. */
export async function buildCard(input: NamedInput, context: CardContext): Promise<AgentCard | undefined> {
  const { report } = context;
  const { graph, code_model: _model, code_tools: _tools, code_servers: _servers, ...rest } = input.data;
  const data = input.source ? input.data : rest;
  const parse = <S extends z.ZodType>(schema: S, fields: object): z.output<S> | undefined =>
    parseFields(schema, fields, { report, written: context.written, guards: GUARDS, misplaced: misplacedField });
  const build = async <T extends CardType>(type: T, written: object): Promise<AgentCard | undefined> => {
    const fields = parse(CARD_SCHEMAS[type], written) as CardFields<T> | undefined;
    return fields && BUILDERS[type](fields, await cardBase(fields, input, context), input, context);
  };

  if (graph && !input.source) {
    const fields = parse(graphSchema, data);
    if (!fields) return undefined;
    const history = { useHistory: fields.use_history, historyTurns: fields.history_turns };
    return { ...(await cardBase(fields, input, context)), type: "graph", graph, ...history };
  }
  const types = Object.keys(CARD_SCHEMAS) as CardType[];
  const written = asText(fieldOf(data, "type") ?? "agent");
  if (fold(written) === "smart") {
    report.warn(["type"], "deprecated", 'The type "smart" is read as "agent" with "subagents: true".');
    return build("agent", { subagents: true, ...data });
  }
  const type = types.find((one) => fold(one) === fold(written));
  if (type) return build(type, data);
  report.error(["type"], "invalid_field", `There is no type of card called "${written}".`, choiceHint(written, types));
  return undefined;
}

async function cardBase(fields: CommonFields, { name, data }: NamedInput, context: CardContext): Promise<CardBase> {
  const { report, source, files } = context;
  // The very object that was given, since code may hang a check of its own on it.
  const schemaAt = (field: string): Promise<JsonSchema | undefined> => {
    const schema = fieldOf(data, field);
    return checkSchema(isJsonObject(schema) ? schema : undefined, [field], report);
  };
  if (fields.default && fields.tool_only) {
    report.error(
      ["tool_only"],
      "invalid_field",
      'A card cannot be both "default" and "tool_only".',
      "Remove one of them.",
    );
  }
  const folder = fields.ui && localFolder(context, ["ui"]);
  const ui = folder && fields.ui ? resolvePath(folder, fields.ui) : undefined;
  if (ui && !files.isFile(ui)) report.error(["ui"], "missing_file", `There is no file ${ui}.`);
  const inputSchema = await schemaAt("tool_input_schema");
  const hasOwnAttachments = Object.hasOwn(propertiesOf(inputSchema), "attachments");
  if (fields.attachments && hasOwnAttachments) {
    const reason = '"attachments: true" does nothing, since "tool_input_schema" has an argument of that name.';
    report.warn(["attachments"], "invalid_field", reason, "Remove one of them.");
  }
  // A graph or a remote agent is code, which gets its arguments as they came.
  const isForModel = !("graph" in data || data.type === "a2a");
  return {
    name,
    title: fields.title,
    description: fields.description,
    source,
    isDefault: fields.default,
    toolOnly: fields.tool_only,
    inputSchema,
    attachments: (fields.attachments && !hasOwnAttachments) || undefined,
    hasMediaFields: (isForModel && JSON.stringify(inputSchema ?? {}).includes('"contentMediaType"')) || undefined,
    outputSchema: await schemaAt("tool_output_schema"),
    annotations: fields.annotations && withoutUnset(fields.annotations),
    requiredScopes: fields.required_scopes.flatMap((scopes) => scopes.split(/\s+/)),
    approvers: fields.approvers?.flatMap((scopes) => scopes.split(/\s+/)),
    budget: toBudget(fields.budget),
    ui,
  };
}

const IN_BODY = 'Write the system prompt as the body, or as "instruction".';
const GUESSES = new Map([
  ["systemprompt", IN_BODY],
  ["prompt", IN_BODY],
  ["mcpservers", 'Name servers of the config under "servers", or define them under "mcp_connect".'],
]);

/** Where a field belongs that a card's type does not have, if anywhere. */
function misplacedField(key: string): string | undefined {
  const isIn = ({ shape }: { readonly shape: object }): boolean =>
    Object.keys(shape).some((field) => fold(field) === fold(key));
  const types = Object.entries(CARD_SCHEMAS).flatMap(([type, schema]) => (isIn(schema) ? [type] : []));
  if (types.length > 0) return `It needs another "type": ${types.join(", ")}.`;
  const isParameter = isIn(CARD_SCHEMAS.agent.shape.request_params.unwrap());
  return GUESSES.get(fold(key)) ?? (isParameter ? 'Put it under "request_params".' : undefined);
}
