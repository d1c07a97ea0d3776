export type { App, AppTool, AppToolContext } from "./agents/app.ts";
export type { HookContext } from "./agents/hooks.ts";
export { AgentServeError, type ErrorCode } from "./base/errors.ts";
export type { Conversation, ConversationInfo, ConversationMessage } from "./harness/harness.ts";
export { type Agent, type AgentDefinition, defineAgent } from "./library/define-agent.ts";
export {
  createHarness,
  type Harness,
  type HarnessOptions,
  type Middleware,
  type MiddlewareOptions,
  type RunOptions,
} from "./library/harness.ts";
export type { WaitingQuestion } from "./library/history.ts";
export { main } from "./library/main.ts";
export type { ToolAnswer } from "./library/own-server.ts";
export type { Run, RunAnswer } from "./library/run.ts";
export type { Block } from "./messages/messages.ts";
export type { Question, RunUsage } from "./run/record.ts";
export type { Principal } from "./run/request.ts";
export type { RunEvent, Step } from "./run/view.ts";
export { defineTool, type ToolCallContext, type ToolDefinition } from "./tools/define-tool.ts";
export type { Answer } from "./tools/tool.ts";
