import * as z from "zod";
import { AUDIT_KINDS, DIMENSIONS } from "../../harness/harness.ts";
import { RUN_STATES } from "../../run/view.ts";

const object = z.record(z.string(), z.unknown());
const time = z.iso.datetime();
const count = z.number().nonnegative();

/** The `conversation_id` that begins a conversation. No id that the harness makes is this short. */
export const NEW_CONVERSATION = "new";

const prompt = z.string().min(1).describe("The user's message, as it is.");
const attachments = z
  .array(z.string())
  .optional()
  .describe("For an agent that takes attachments: data: URIs and, where allowed, workspace paths and https: URLs.");
const conversationId = z
  .string()
  .min(1)
  .nullish()
  .describe(`A conversation to go on with, or "${NEW_CONVERSATION}" to begin one.`);
const questionId = z
  .string()
  .min(1)
  .optional()
  .describe("If unset: the oldest open one, if it is the run's first or has been shown.");

export const AskRequest = z.strictObject({
  prompt,
  attachments,
  agent: z.string().min(1).nullish().describe("The default agent if unset."),
  conversation_id: conversationId,
});

export const RunRequest = z
  .strictObject({
    input: object.optional().describe("Arguments for the agent's input schema."),
    prompt: prompt.optional(),
    attachments,
    conversation_id: conversationId,
    background: z.boolean().optional().describe("Store the run, and let it go on without this connection."),
  })
  .refine((body) => (body.input === undefined) !== (body.prompt === undefined), 'give either "input" or "prompt"')
  .meta({ oneOf: [{ required: ["input"] }, { required: ["prompt"] }] });

export const RetryRequest = z.strictObject({
  conversation_id: conversationId,
  background: RunRequest.shape.background,
});

export const TestRequest = z.strictObject({
  save: z.boolean().optional().describe("Also write the files into the workspace."),
});

export const ReplyRequest = z.strictObject({
  question_id: questionId,
  action: z.enum(["accept", "decline", "cancel"]).default("accept"),
  content: object.optional().describe("The fields of the question's schema."),
});

export const VerdictRequest = z.strictObject({ question_id: questionId });

const whole = z.string().regex(/^\d+$/, "expected a whole number").transform(Number);

const state = z.enum(RUN_STATES);

const limit = whole.pipe(z.int().min(1).max(500));
const since = z.union(
  [z.iso.datetime({ offset: true }), z.iso.date()],
  "expected a time such as 2026-05-01T09:00:00Z, or a date",
);

export const ListQuery = z.object({
  limit: limit.optional(),
  principal: z.string().optional().describe('For admins: whose runs to list, or "*" for everybody\'s.'),
  agent: z.string().optional(),
  state: state.optional(),
  since: since.optional().describe("Runs that began then or later."),
  q: z.string().max(1000).optional().describe("Text in the input or the answer, in any letter case."),
  cursor: z
    .string()
    .regex(/^\d{1,15}\.\w{1,100}$/, "expected the next_cursor of an earlier page")
    .optional(),
});

export const PageQuery = ListQuery.pick({ limit: true, cursor: true });

const dimension = `(${DIMENSIONS.join("|")})`;

export const UsageQuery = z.object({
  by: z
    .string()
    .regex(new RegExp(`^${dimension}(,${dimension})*$`), `expected some of ${DIMENSIONS.join(",")}`)
    .default("principal"),
  since: since.optional().describe("The first day, in UTC."),
  until: since.optional().describe("The last day."),
  principal: z.string().optional(),
  agent: z.string().optional(),
});

export const AuditQuery = z.object({
  limit: limit.optional(),
  principal: z.string().optional(),
  agent: z.string().optional(),
  kind: z.enum(AUDIT_KINDS).optional(),
  since: since.optional(),
  cursor: z
    .string()
    .regex(/^\d{1,15}\.[\w-]+$/, "expected the next_cursor of an earlier page")
    .optional(),
});

export const FeedQuery = z.object({
  deltas: z.enum(["true", "false"]).optional().describe("Also send the tokens and progress of the runs."),
});

export const ClientQuery = z.object({ platform: z.enum(["linux", "darwin", "win32"]).default("linux") });

export const WaitQuery = z.object({ wait_seconds: whole.pipe(z.int().min(0).max(300)).optional() });

const Tokens = z.object({
  input_tokens: count,
  output_tokens: count,
  cached_tokens: count.optional(),
  cache_write_tokens: count.optional(),
  cost_usd: count.optional().describe("Unset if a price is unknown."),
});

export const Usage = Tokens.extend({ model_calls: count, tool_calls: count });

export const Block = z.looseObject({ type: z.string() }).describe("A content block, as in MCP.");

export const Memory = z.object({
  scope: z.enum(["user", "project", "shared"]).optional().describe("Unset if the card has no memory."),
  files: z.array(z.object({ path: z.string(), text: z.string(), workspace: z.string().optional() })),
});

export const Step = z.object({
  id: z.string(),
  parent_id: z.string().optional(),
  kind: z.enum(["agent", "model", "tool"]),
  agent: z.string(),
  name: z.string(),
  state: z.enum(["running", "completed", "failed"]),
  started_at: time,
  ended_at: time.optional(),
  source: z.string().optional(),
  input: object.optional(),
  output: z.string().optional(),
  usage: Tokens.optional(),
});

export const WholeStep = Step.extend({
  input: object.optional().describe("A tool's arguments, an agent's messages, or what a model was sent."),
  output: z.union([z.string(), object]).optional().describe("A model's reply as a message, or else text."),
  content: z.array(Block).optional().describe("The result's blocks, if some are not text."),
});

const Plan = z.array(z.object({ content: z.string(), status: z.string() }));

const asked = { id: z.string(), agent: z.string(), message: z.string() };

const approval = {
  ...{ ...asked, kind: z.literal("approval"), tool: z.string(), source: z.string(), arguments: object },
  approvers: z
    .array(z.string())
    .readonly()
    .optional()
    .describe("Only somebody with one of these scopes, and never the caller, may approve."),
};

export const Question = z.discriminatedUnion("kind", [
  z.object({ ...asked, kind: z.literal("form"), schema: object }),
  z.object({ ...asked, kind: z.literal("url"), url: z.string() }),
  z.object(approval),
]);

export const Result = z.object({
  answer: z.string().describe("The text of `content`."),
  content: z.array(Block),
  files: z
    .array(
      z.object({
        name: z.string(),
        mime_type: z.string(),
        size: count,
        url: z.string().describe("From the API's root."),
      }),
    )
    .optional(),
  structured: z.unknown().optional().describe("The checked answer of an agent with an output schema."),
  sources: z
    .array(
      z.object({ file: z.string(), page: count.optional(), line: count.optional(), heading: z.string().optional() }),
    )
    .optional()
    .describe("The passages of `knowledge` that the agent was shown."),
  error: z.object({ code: z.string(), message: z.string() }).optional(),
});

export const RunSummary = z.object({
  id: z.string(),
  agent: z.string(),
  principal: z.string(),
  front: z.string(),
  conversation_id: z.string().optional(),
  input: z.string().describe("The start of the user's message."),
  state,
  created_at: time,
  updated_at: time,
  usage: Usage,
});

export const Run = RunSummary.extend({
  steps: z.array(Step),
  questions: z.array(Question).describe("Those still open, oldest first."),
  plan: Plan.optional(),
  result: Result.optional(),
  queue: z
    .object({ reason: z.string(), run_id: z.string().optional().describe("The caller's own run that is ahead.") })
    .optional()
    .describe("What a queued run waits for."),
});

export const Replay = z.object({
  run: Run.describe("It is not stored."),
  unrecorded: z
    .array(z.object({ tool: z.string(), arguments: z.unknown() }))
    .describe("The tool calls that the stored run did not make. They were not made now either."),
});

export const TestFiles = z.object({
  files: z.array(z.object({ path: z.string().describe("From the workspace."), text: z.string() })).readonly(),
  stale: z.string().optional().describe("Why the test does not replay on the cards as they are now."),
});

export const ClientList = z.object({
  clients: z.array(z.object({ client: z.string(), place: z.string(), text: z.string(), note: z.string().optional() })),
});

export const RunList = z.object({
  runs: z.array(RunSummary.extend({ questions: Run.shape.questions })),
  next_cursor: z.string().optional().describe("Pass it as `cursor` for the next page. Unset on the last."),
});

export const ConversationSummary = z.object({
  id: z.string(),
  agent: z.string().optional().describe("The one that was called first."),
  title: z.string().optional().describe("The start of the first message."),
  created_at: time.optional(),
  updated_at: time,
});

export const ConversationList = z.object({
  conversations: z.array(ConversationSummary),
  next_cursor: RunList.shape.next_cursor,
});

export const Conversation = ConversationSummary.extend({
  messages: z
    .array(
      z.object({
        role: z.enum(["user", "assistant"]),
        agent: z.string(),
        text: z.string().describe("The text of `content`."),
        content: z.array(Block),
        run_id: z.string().optional(),
      }),
    )
    .describe("The message and the answer of each run that completed, oldest first."),
});

export const ApprovalList = z.object({
  approvals: z.array(
    z.object({
      run_id: z.string(),
      question_id: z.string(),
      agent: z.string().describe("The agent that was called."),
      principal: z.string().describe("Who called it."),
      updated_at: time,
      question: z.object(approval),
    }),
  ),
});

export const UsageReport = z.object({
  usage: z.array(
    z.object({
      ...{ day: z.string().optional(), principal: z.string().optional(), agent: z.string().optional() },
      model: z.string().optional().describe("Rows by model have no runs, failures, durations or tool calls."),
      ...{ runs: count.optional(), failures: count.optional(), tool_calls: count.optional() },
      mean_duration_ms: count.optional().describe("Without the time spent waiting for a person."),
      ...{ model_calls: count, input_tokens: count, output_tokens: count, cached_tokens: count },
      cost_usd: count.nullable().describe("Of the calls that have a price. Null if none has."),
      unpriced_calls: count,
    }),
  ),
  limits: z.array(
    z.object({
      kind: z.string().describe("principal, agent or server."),
      name: z.string().optional().describe('"*" is each principal with no limit of their own.'),
      period: z.enum(["day", "month"]),
      limit_usd: count,
      spent_usd: count.optional(),
      resets_at: time,
    }),
  ),
});

export const AuditPage = z.object({
  entries: z.array(
    z.looseObject({ time, kind: z.enum(AUDIT_KINDS), principal: z.string().optional(), agent: z.string().optional() }),
  ),
  next_cursor: RunList.shape.next_cursor,
});

export const ConnectionList = z.object({
  connections: z.array(
    z.object({ upstream: z.string(), connected: z.boolean(), url: z.string().describe("The page that connects it.") }),
  ),
});

export const AskResponse = Result.omit({ error: true }).extend({
  run_id: z.string(),
  conversation_id: z.string().optional(),
  usage: Usage,
});

export const RunEvent = z.discriminatedUnion("type", [
  z.object({ type: z.literal("started"), run_id: z.string(), conversation_id: z.string().optional() }),
  z.object({ type: z.literal("step"), step: Step }),
  z.object({ type: z.enum(["text", "thought"]), step_id: z.string(), text: z.string(), final: z.boolean() }),
  z.object({ type: z.enum(["retry", "progress"]), step_id: z.string(), message: z.string() }),
  z.object({ type: z.literal("plan"), entries: Plan }),
  z.object({ type: z.literal("question"), question: Question }),
  z.object({ type: z.literal("answered"), question_id: z.string() }),
  z.object({ type: z.literal("finished"), state: RunSummary.shape.state, result: Result, usage: Usage }),
]);

export const FeedEvent = z.discriminatedUnion("type", [
  z.object({ type: z.literal("run"), run: RunSummary }),
  z.object({ type: z.literal("delta"), run_id: z.string(), event: RunEvent }),
  z.object({ type: z.literal("reload") }),
]);

export const Agent = z.object({
  name: z.string(),
  title: z.string().optional(),
  description: z.string(),
  type: z.string(),
  default: z.boolean(),
  input_schema: object,
  output_schema: object.optional(),
  takes_attachments: z.boolean(),
});

export const AgentList = z.object({ agents: z.array(Agent) });

export const Member = z.object({
  name: z.string(),
  type: z.string(),
  role: z.string(),
  get members() {
    return z.array(Member).readonly();
  },
});

export const AgentDetails = Agent.extend({
  source: z.string().optional(),
  instruction: z.string(),
  model: z.string().optional(),
  tools: z.array(
    z.object({ name: z.string(), description: z.string(), source: z.string(), tokens: count, input_schema: object }),
  ),
  members: z.array(Member).readonly(),
  problems: z.array(z.string()).readonly().describe("What would stop a call."),
});

const CardProblem = z.object({
  file: z.string().optional(),
  line: count.optional(),
  code: z.string(),
  message: z.string(),
  hint: z.string().optional(),
});

export const Server = z.object({
  name: z.string(),
  version: z.string(),
  url: z.string(),
  scope: z.enum(["shared", "connection", "request"]),
  principal: z.string(),
  admin: z.boolean().describe("Whether the caller is among --admins."),
  needs_token: z.boolean(),
  shares_history: z.boolean().describe("Whether several principals are served in `shared` scope."),
  may_replay: z.boolean(),
  may_save_tests: z.boolean(),
  errors: z.array(CardProblem).describe("What was wrong with the cards when they were last loaded."),
  warnings: z.array(CardProblem),
});

export const Problem = z.object({
  title: z.string(),
  status: z.int(),
  code: z.string().describe("For programs. It keeps its meaning in every release."),
  detail: z.string(),
  sign_in_url: z.string().optional().describe("With 401, where a browser can get a token."),
  run_id: z.string().optional().describe("Set when a run began and then failed."),
  conversation_id: z.string().optional(),
});
