import type { Tool } from "@modelcontextprotocol/server";
import { AgentServeError } from "../../base/errors.ts";
import { type JsonObject, propertiesOf } from "../../base/json.ts";
import { compileSchema } from "../../base/json-schema.ts";
import { once } from "../../base/once.ts";
import type { Answer } from "../../harness/harness.ts";
import { textBlocks } from "../../messages/messages.ts";
import { formatProblem } from "../../project/files/problem.ts";
import type { Problem } from "../../project/project.ts";
import type { Question } from "../../run/record.ts";
import type { FrontOptions } from "../front.ts";
import type { AgentCalls } from "./calls/agent-calls.ts";
import type { CallResult, McpCall } from "./calls/call.ts";
import type { Vocabulary } from "./calls/results.ts";

interface OwnCall {
  readonly call: McpCall;
  readonly calls: AgentCalls;
  readonly words: Vocabulary;
  /** Whether agents take a conversation's id from this client. */
  readonly handles: boolean;
}

/** A tool of the server itself, beside those of the cards. */
export interface OwnTool {
  readonly definition: Tool;
  run(args: JsonObject, context: OwnCall): Promise<CallResult>;
}

type RunArguments = { run_id: string; wait_seconds?: number };
type ReplyArguments = RunArguments & { question_id?: string; answer?: string; values?: JsonObject; decline?: boolean };

const RUN_ID = { type: "string", description: "The run_id that an earlier result gave." };
const USUAL_WAIT_SECONDS = 30;
const LONGEST_WAIT_SECONDS = 3600;
const CANCEL_WAIT_SECONDS = 1;

export function runTools(names: NonNullable<Vocabulary["runTools"]>, options: FrontOptions): OwnTool[] {
  const { harness, detachAfterSeconds } = options;
  // The flag says how long this server's clients can wait. With 0 they still should not have to poll in a busy loop.
  const longest = detachAfterSeconds || LONGEST_WAIT_SECONDS;
  const usual = Math.min(USUAL_WAIT_SECONDS, longest);
  const waitOf = ({ wait_seconds = usual }: RunArguments): number => Math.min(wait_seconds, longest);
  const wait = {
    type: "number",
    minimum: 0,
    description: `How long to wait for the answer: ${usual} if left out, at most ${longest}.`,
  };
  const objectOf = (more: JsonObject): Tool["inputSchema"] =>
    ({ type: "object", properties: { run_id: RUN_ID, ...more }, required: ["run_id"] }) as Tool["inputSchema"];

  return [
    ownTool<RunArguments>(
      {
        name: names.status,
        description: "Waits for an agent's run that has not answered yet, then gives its answer or its steps so far.",
        inputSchema: objectOf({ wait_seconds: wait }),
        annotations: { readOnlyHint: true, openWorldHint: false },
      },
      (args, { call, calls, words }) => calls.revisit(args.run_id, call, words, waitOf(args)),
    ),
    ownTool<RunArguments>(
      {
        name: names.cancel,
        description: "Stops an agent's run that has not answered yet.",
        inputSchema: objectOf({}),
        annotations: { readOnlyHint: false, destructiveHint: true, idempotentHint: true, openWorldHint: false },
      },
      async ({ run_id }, { call: { principal, signal } }) => {
        await harness.runs.cancel(run_id, principal);
        const { state, result } = await harness.runs.wait(run_id, principal, { seconds: CANCEL_WAIT_SECONDS, signal });
        const text =
          result && state !== "cancelled"
            ? `The run had already ${state}. ${names.status} gives its result.`
            : `The run ${result ? "was" : "is being"} cancelled.`;
        return { content: textBlocks(text), _meta: { run_id, run_state: state } };
      },
    ),
    ownTool<ReplyArguments>(
      {
        name: names.reply,
        description:
          "Answers a question that an agent's run is waiting on, then waits for the run. It cannot approve a tool call.",
        inputSchema: objectOf({
          question_id: {
            type: "string",
            description: "If left out, the oldest open question that a result has shown.",
          },
          answer: { type: "string", description: "The answer to a question with one field." },
          values: { type: "object", description: "The answer to a question with several fields, by field." },
          decline: { type: "boolean", description: "True to refuse to answer." },
          wait_seconds: wait,
        }),
        annotations: { readOnlyHint: false, destructiveHint: true, openWorldHint: true },
      },
      async (args, { call, calls, words }) => {
        if (call.retry) return calls.revisit(args.run_id, call, words, waitOf(args));
        const question = await harness.runs.question(args.run_id, call.principal, {
          questionId: args.question_id || undefined,
        });
        const reply = { questionId: question.id, answer: answerOf(question, args), by: "model" } as const;
        await harness.runs.answer(args.run_id, call.principal, reply);
        return calls.revisit(args.run_id, call, words, waitOf(args), question.id);
      },
    ),
  ];
}

export function reloadTool(
  name: string,
  reload: (by: string) => Promise<readonly Problem[]>,
  options: FrontOptions,
): OwnTool {
  return {
    definition: {
      name,
      description: "Loads the agent cards again, so that edits take effect.",
      inputSchema: { type: "object", properties: {} },
      annotations: { readOnlyHint: false, destructiveHint: false, idempotentHint: true, openWorldHint: false },
    },
    async run(_args, { call }) {
      if (options.harness.admin.names) options.harness.admin.authorize(call.principal, "reload");
      const errors = await reload(call.principal.name);
      const serving = `Agents served: ${options.harness.agents(call.principal).length}.`;
      if (errors.length === 0) return { content: textBlocks(`The cards were reloaded. ${serving}`) };
      const lines = errors.map(formatProblem);
      const text = [`There are errors, so the last good cards keep serving. ${serving}`, ...lines].join("\n");
      return { content: textBlocks(text), isError: true };
    },
  };
}

function ownTool<T>(definition: Tool, run: (args: T, context: OwnCall) => Promise<CallResult>): OwnTool {
  const check = once(() => compileSchema(definition.inputSchema));
  return {
    definition,
    async run(args, context) {
      const fault = await (await check())(args);
      if (fault) throw new AgentServeError("invalid_input", `Invalid arguments: ${fault}.`, { place: definition.name });
      return run(args as T, context);
    },
  };
}

function answerOf(question: Question, { answer, values, decline }: ReplyArguments): Answer {
  if (decline) return { action: "decline" };
  if (question.kind !== "form") return { action: "accept" };
  const fields = Object.keys(propertiesOf(question.schema));
  if (answer === undefined || values) return { action: "accept", content: values ?? {} };
  if (fields.length === 1) return { action: "accept", content: { [String(fields[0])]: answer } };
  throw new AgentServeError("invalid_input", `Give "values", with these fields: ${fields.join(", ")}.`);
}
