import type * as z from "zod";
import type { AgentDetails, AgentInfo } from "../../harness/harness.ts";
import { textOf } from "../../messages/messages.ts";
import { shownSource } from "../../project/files/problem.ts";
import type { RunResult } from "../../run/record.ts";
import type { RunEvent, RunSummary, RunView, Step, WholeStep } from "../../run/view.ts";
import { tokensJson, usageJson } from "../usage-json.ts";
import type * as schemas from "./schemas.ts";

/** The JSON that the schema of this name describes. */
export type Json<Name extends keyof typeof schemas> = z.output<(typeof schemas)[Name]>;

export function agentJson(agent: AgentInfo): Json<"Agent"> {
  const { name, title, description, type, isDefault, inputSchema, outputSchema } = agent;
  return {
    ...{ name, title, description, type, default: isDefault },
    ...{ input_schema: inputSchema, output_schema: outputSchema, takes_attachments: agent.takesAttachments },
  };
}

export function detailsJson(agent: AgentInfo, details: AgentDetails): Json<"AgentDetails"> {
  const source = shownSource(details.source);
  const { instruction, model, members, problems } = details;
  const tools = details.tools.map(({ name, description, source, tokens, inputSchema }) => ({
    name,
    description,
    source,
    tokens,
    input_schema: inputSchema,
  }));
  return { ...agentJson(agent), source, instruction, model, tools, members, problems };
}

export function summaryJson(run: RunSummary): Json<"RunSummary"> {
  return {
    id: run.id,
    agent: run.agent,
    principal: run.principal,
    front: run.front,
    conversation_id: run.conversationId,
    input: run.input,
    state: run.state,
    created_at: timeJson(run.createdAt),
    updated_at: timeJson(run.updatedAt),
    usage: usageJson(run.usage),
  };
}

export function runJson(run: RunView): Json<"Run"> {
  const { steps, questions, plan, result } = run;
  return {
    ...summaryJson(run),
    steps: steps.map(stepJson),
    questions: [...questions],
    plan: plan && [...plan],
    result: result && resultJson(result),
  };
}

export function resultJson({ content, structured, sources, files, error }: RunResult): Json<"Result"> {
  const listed = files?.map(({ name, mimeType, size, uri }) => ({
    ...{ name, mime_type: mimeType, size },
    url: uri.replace("agent-serve://", "/api/"),
  }));
  return {
    answer: textOf(content),
    content: [...content],
    structured,
    sources: sources && [...sources],
    files: listed,
    error,
  };
}

export function eventJson(event: RunEvent): Json<"RunEvent"> {
  switch (event.type) {
    case "step":
      return { type: "step", step: stepJson(event.step) };
    case "text":
    case "thought":
      return { type: event.type, step_id: event.stepId, text: event.text, final: event.final };
    case "retry":
    case "progress":
      return { type: event.type, step_id: event.stepId, message: event.message };
    case "plan":
      return { type: "plan", entries: [...event.entries] };
    case "question":
      return event;
    case "answered":
      return { type: "answered", question_id: event.questionId };
    case "finished": {
      const { result } = event;
      return { type: "finished", state: result.state, result: resultJson(result), usage: usageJson(result.usage) };
    }
  }
}

export function wholeStepJson({ output, content, ...step }: WholeStep): Json<"WholeStep"> {
  return {
    ...stepJson(step),
    output: typeof output === "object" ? { ...output } : output,
    content: content && [...content],
  };
}

function stepJson(step: Step): Json<"Step"> {
  const { id, kind, agent, name, state, source, input, output, usage } = step;
  const times = {
    started_at: timeJson(step.startedAt),
    ended_at: step.endedAt === undefined ? undefined : timeJson(step.endedAt),
  };
  return {
    id,
    parent_id: step.parentId,
    kind,
    agent,
    name,
    state,
    ...times,
    source,
    input,
    output,
    usage: usage && tokensJson(usage),
  };
}

export function timeJson(milliseconds: number): string {
  return new Date(milliseconds).toISOString();
}
