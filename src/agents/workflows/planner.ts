import { AgentServeError, messageOf } from "../../base/errors.ts";
import { isBlank, type Message, textBlocks, textOf } from "../../messages/messages.ts";
import type { PlannerCard } from "../../project/cards/card.ts";
import type { Agent } from "../agent.ts";
import { callModel } from "../call-model.ts";
import { historyOf } from "../history.ts";
import { decide } from "./decide.ts";
import { systemWithRoster } from "./member-list.ts";
import {
  aboutRequest,
  callMember,
  requestText,
  type Workflow,
  type WorkflowAnswer,
  workflowAgent,
} from "./workflow.ts";

const INSTRUCTION =
  "You reach an objective by planning one step at a time. A step is a set of tasks that can run side by side, each given to the agent best suited to it.";

interface PlannedTask {
  readonly description: string;
  readonly agent: string;
}

interface PlannedStep {
  readonly description: string;
  readonly tasks: readonly (PlannedTask & { readonly result?: string })[];
  readonly is_complete: boolean;
}

interface PlannerState {
  readonly done: readonly PlannedStep[];
  readonly planned?: PlannedStep;
  readonly complete?: boolean;
  readonly reply?: WorkflowAnswer;
  readonly next: "plan" | "work" | "summarise" | "end";
}

/** A model plans a step, its agents do the tasks, and so on until it sums up. */
export function plannerAgent(card: PlannerCard): Agent {
  const task = {
    type: "object",
    properties: { description: { type: "string" }, agent: { type: "string", enum: card.agents } },
    required: ["description", "agent"],
  };
  const outputSchema = {
    type: "object",
    properties: {
      description: { type: "string" },
      tasks: { type: "array", items: task },
      is_complete: { type: "boolean" },
    },
    required: ["description", "is_complete"],
  };
  const limit = card.planIterations ?? Number.POSITIVE_INFINITY;

  async function request(
    state: PlannerState,
    workflow: Workflow,
    ask: string,
  ): Promise<{ system: string; messages: Message[] }> {
    const history = historyOf(card, workflow.input, workflow.call)?.messages ?? [];
    const messages = [
      ...card.seedMessages,
      ...history,
      aboutRequest(`${situation(state, workflow)}\n\n${ask}`, workflow),
    ];
    return { system: await systemWithRoster(card, INSTRUCTION, workflow.call), messages };
  }

  return workflowAgent<PlannerState>(
    { done: [], next: "plan" },
    {
      async plan(state, workflow) {
        const left = Number.isFinite(limit) ? ` You have ${limit - state.done.length} of ${limit} steps left.` : "";
        const asked = await request(
          state,
          workflow,
          `Plan the next step, or set is_complete if the objective is met.${left}`,
        );
        const { tasks = [], ...planned } = await decide<Omit<PlannedStep, "tasks"> & { tasks?: PlannedTask[] }>(
          card,
          { ...asked, outputSchema },
          workflow.call,
          `p${state.done.length}`,
        );
        return planned.is_complete
          ? { ...state, complete: true, next: "summarise" }
          : { ...state, planned: { ...planned, tasks }, next: "work" };
      },
      async work(state, workflow) {
        const { planned = { description: "", tasks: [], is_complete: false } } = state;
        showPlan(workflow, state.done, planned);
        const done = [...state.done, { ...planned, tasks: await doTasks(card, planned.tasks, state, workflow) }];
        showPlan(workflow, done);
        return { done, next: done.length < limit ? "plan" : "summarise" };
      },
      async summarise(state, workflow) {
        const { call, input } = workflow;
        const unfinished = state.complete
          ? ""
          : " The steps ran out before the objective was met: say what is missing.";
        const asked = await request(
          state,
          workflow,
          `Write the final answer to the objective from these results.${unfinished}`,
        );
        const message = await finalAnswer(card, asked, workflow);
        historyOf(card, input, call)?.add([...input.messages, message]);
        return { done: [], reply: { content: message.content }, next: "end" };
      },
    },
  );
}

async function finalAnswer(
  card: PlannerCard,
  asked: { system: string; messages: Message[] },
  { call, input: { outputSchema } }: Workflow,
): Promise<Message> {
  if (outputSchema) {
    const answer = await decide(card, { ...asked, outputSchema }, call, "summary", "invalid_output");
    return { role: "assistant", content: textBlocks(JSON.stringify(answer)) };
  }
  const { message } = await callModel(await call.roster.model(card), { ...asked, tools: [] }, call, { key: "summary" });
  if (!isBlank(message.content)) return message;
  throw new AgentServeError("model_failed", `The model of "${card.name}" gave an empty answer.`);
}

/** Different agents work side by side, and one agent's tasks run in order. A failure is that task's result. */
function doTasks(
  card: PlannerCard,
  tasks: readonly PlannedTask[],
  state: PlannerState,
  workflow: Workflow,
): Promise<PlannedStep["tasks"]> {
  const lastOf = new Map<string, Promise<unknown>>();
  const doTask = async (
    task: PlannedTask,
    index: number,
    earlier: Promise<unknown> | undefined,
  ): Promise<PlannedTask & { result: string }> => {
    await earlier;
    const messages = [
      aboutRequest(
        `${situation(state, workflow)}\n\n<task>\n${task.description}\n</task>\n\nDo this task only.`,
        workflow,
      ),
    ];
    try {
      const how = { key: `${state.done.length}-${index}`, messages, afresh: !card.useHistory };
      const { content } = await callMember(task.agent, workflow, how);
      return { ...task, result: textOf(content) };
    } catch (error) {
      workflow.call.signal.throwIfAborted();
      return { ...task, result: `The task failed: ${messageOf(error)}` };
    }
  };
  return Promise.all(
    tasks.map((task, index) => {
      const doing = doTask(task, index, lastOf.get(task.agent));
      lastOf.set(task.agent, doing);
      return doing;
    }),
  );
}

function situation({ done }: PlannerState, workflow: Workflow): string {
  const results = done.flatMap(({ tasks }) =>
    tasks.map(
      ({ agent, description, result }) => `<result agent="${agent}">\nTask: ${description}\n\n${result}\n</result>`,
    ),
  );
  return [`<objective>\n${requestText(workflow)}\n</objective>`, ...results].join("\n\n");
}

function showPlan({ call }: Workflow, done: readonly PlannedStep[], doing?: PlannedStep): void {
  const entries = done.map(({ description }) => ({ content: description, status: "completed" as const }));
  const current = doing ? [{ content: doing.description, status: "in_progress" as const }] : [];
  call.run.plan([...entries, ...current]);
}
