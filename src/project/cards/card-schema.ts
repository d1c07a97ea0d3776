import * as z from "zod";
import { budgetSchema, historyTurns } from "../config/config-schema.ts";
import { anyMap, anything, count, flag, names, seconds, text, textMap } from "../files/fields.ts";
import { RATINGS } from "./card.ts";

const number = z.number().optional();
const optionalText = text.optional();
const optionalFlag = flag.optional();
const paths = z.array(text);
const members = names.min(1);
const globsByServer = z
  .record(z.string(), names, { error: "must give a list for each server, such as { github: [search_*] }" })
  .default({});

const common = {
  type: optionalText,
  name: text.describe("The tool's name. Default: the file's name.").optional(),
  title: text.describe("A name for people.").optional(),
  description: text.describe("Tells the calling model when to use this agent.").optional(),
  instruction: text.describe("The system prompt, in place of the body.").optional(),
  default: flag.describe("The agent used when none is named.").default(false),
  tool_only: flag.describe("Only other agents may call it.").default(false),
  tool_input_schema: anyMap.describe("JSON Schema of the arguments. Default: one message string.").optional(),
  attachments: flag.describe("Adds an argument that takes files: images, PDF, .docx and text.").default(false),
  tool_output_schema: anyMap.describe("JSON Schema of a structured result.").optional(),
  annotations: z
    .object({ readOnlyHint: flag, destructiveHint: flag, idempotentHint: flag, openWorldHint: flag })
    .partial()
    .optional(),
  required_scopes: names.describe("OAuth scopes that a caller must have.").default([]),
  approvers: names
    .min(1)
    .describe("Only somebody with one of these scopes, and never the caller, may approve.")
    .optional(),
  budget: budgetSchema.optional(),
  ui: text.describe("An HTML file that shows the result, as an MCP App.").optional(),
  schema_version: anything,
  $schema: anything,
};

const requestParams = z.object({
  max_tokens: count.optional(),
  temperature: number,
  top_p: number,
  top_k: number,
  min_p: number,
  presence_penalty: number,
  frequency_penalty: number,
  repetition_penalty: number,
  stop_sequences: z.array(z.string()).optional(),
  parallel_tool_calls: optionalFlag,
  tool_choice: z.enum(["auto", "required"]).describe("required: call a tool before answering.").optional(),
  streaming_timeout: z.union([seconds, z.literal("none")], { error: 'must be seconds, or "none"' }).optional(),
  response_format: anyMap.optional(),
  service_tier: optionalText,
  metadata: anyMap.optional(),
  max_iterations: count.optional(),
  tool_result_mode: z.enum(["postprocess", "passthrough", "selectable"]).optional(),
  structured_tool_policy: z.enum(["auto", "always", "defer", "no_tools"]).optional(),
  structured_schema: anyMap.optional(),
  mcp_metadata: anyMap.optional(),
  model: optionalText,
  template_vars: anything,
  use_history: anything,
  system_prompt: anything,
});

const withModel = {
  ...common,
  model: text.describe("A model string, such as sonnet or openai.gpt-4.1.").optional(),
  fallback_models: names.describe("Tried in order when the model fails.").default([]),
  api_key: optionalText,
  request_params: requestParams.prefault({}),
  use_history: flag.describe("Remember earlier turns.").optional(),
  history_turns: historyTurns,
  messages: paths.describe("Files with the turns that every conversation starts with.").default([]),
  save_trajectory: optionalFlag,
};

const httpTool = z.object({
  name: text.regex(/^[\w-]{1,64}$/, 'may have up to 64 letters, digits, "_" and "-"'),
  description: text,
  input_schema: anyMap.default({ type: "object", properties: {} }),
  method: z.enum(["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"]).optional(),
  url: text,
  headers: textMap.default({}),
  body: anything,
  timeout_seconds: seconds.optional(),
});

const functionTool = z.union([text, z.looseObject({ entrypoint: text })], { error: "must be file.ts:name" });

const agent = z.object({
  ...withModel,
  servers: names.describe("Upstreams from the config's mcp.servers.").default([]),
  mcp_connect: z
    .union([z.array(z.unknown()), anyMap], { error: "must be a list of servers, or a map of them" })
    .describe("Upstreams of this card alone.")
    .default([]),
  tools: globsByServer.describe("For each server, globs of the tools that it may offer."),
  resources: globsByServer,
  prompts: globsByServer,
  function_tools: z.array(functionTool).describe("Functions as file.ts:name.").default([]),
  http_tools: z.array(httpTool).default([]),
  builtin_tools: names.describe('"deep", or names such as read_file and grep.').default([]),
  filesystem: z.enum(["scratch", "workspace"]).describe("What the file tools work on.").optional(),
  memory: z
    .union([flag, z.enum(["user", "project", "local", "shared"])], {
      error: "must be true, false, user, project, local or shared",
    })
    .describe("Gives files under /memories/ that last across conversations.")
    .optional(),
  return_tool_files: flag.describe("Gives the caller the images and other binary results of tools.").default(true),
  shell: flag.describe("Gives the execute tool.").optional(),
  shell_allow: names.describe("The only commands that execute runs. * is any text.").optional(),
  cwd: optionalText,
  project_instructions: flag.describe("Adds the workspace's AGENTS.md and CLAUDE.md to the prompt.").optional(),
  skills: paths.describe("Folders that hold skills.").optional(),
  knowledge: paths.describe("Folders, files or globs to answer from. Gives search_knowledge.").default([]),
  knowledge_model: text.describe("An embedding model, such as local or openai.text-embedding-3-small.").optional(),
  subagents: flag.describe("Gives the task tool.").optional(),
  subagent_model: optionalText,
  tool_hooks: z
    .object({
      before_llm_call: optionalText,
      after_llm_call: optionalText,
      before_tool_call: optionalText,
      after_tool_call: optionalText,
      after_turn_complete: optionalText,
    })
    .optional(),
  lifecycle_hooks: z.object({ on_start: optionalText, on_shutdown: optionalText }).optional(),
  tool_search: flag.describe("Offers one search tool in place of a long list.").default(false),
  trim_tool_history: flag.default(false),
  human_input: flag.describe("Lets the agent ask the caller a question.").default(false),
  approve: names.describe("Globs of the tools that wait for a person's approval.").default([]),
  agents: names.describe("Cards to offer as tools.").default([]),
  history_source: z.enum(["none", "messages", "child", "orchestrator"]).default("none"),
  history_merge_target: z.enum(["none", "child", "orchestrator"]).default("none"),
  max_parallel: count.optional(),
  child_timeout_sec: seconds.optional(),
  harness_tools: optionalFlag,
  commands: anything,
  variables: anything,
  max_display_instances: anything,
});

const planner = z.object({
  ...withModel,
  agents: members,
  plan_iterations: z.number().int().min(-1).optional(),
  plan_type: anything,
  human_input: optionalFlag,
});

/** The fields of each type of card. */
export const CARD_SCHEMAS = {
  agent,
  chain: z.object({ ...common, sequence: members, cumulative: flag.default(false) }),
  parallel: z.object({ ...common, fan_out: members, fan_in: optionalText, include_request: flag.default(true) }),
  router: z.object({
    ...withModel,
    agents: members,
    servers: anything,
    tools: anything,
    resources: anything,
    prompts: anything,
    human_input: optionalFlag,
  }),
  evaluator_optimizer: z.object({
    ...common,
    generator: text,
    evaluator: text,
    min_rating: z.enum(RATINGS).default("GOOD"),
    max_refinements: z.number().int().min(0).default(3),
    refinement_instruction: optionalText,
    messages: anything,
  }),
  orchestrator: planner,
  iterative_planner: planner,
  maker: z.object({
    ...common,
    worker: text,
    k: count.default(3),
    max_samples: count.default(50),
    match_strategy: z.enum(["exact", "normalized", "structured"]).default("exact"),
    red_flag_max_length: count.optional(),
    messages: anything,
  }),
  a2a: z.object({
    ...common,
    url: text,
    transport: z.enum(["JSONRPC", "HTTP+JSON"]).optional(),
    streaming: flag.default(true),
    polling: flag.default(false),
    accepted_output_modes: names.default([]),
    headers: textMap.default({}),
    auth: anything,
    relative_card_path: optionalText,
    request_timeout_seconds: seconds.default(120),
  }),
};

export const graphSchema = z.object({ ...common, use_history: flag.default(true), history_turns: historyTurns });

export type CardType = keyof typeof CARD_SCHEMAS;
export type CardFields<T extends CardType> = z.output<(typeof CARD_SCHEMAS)[T]>;
export type CommonFields = z.output<z.ZodObject<typeof common>>;
export type ModelFields = z.output<z.ZodObject<typeof withModel>>;

export const CARD_FIELDS = [...new Set(Object.values(CARD_SCHEMAS).flatMap(({ shape }) => Object.keys(shape)))];
