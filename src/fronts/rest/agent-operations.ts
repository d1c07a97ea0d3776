import { unknownAgent } from "../../base/errors.ts";
import { VERSION } from "../../base/version.ts";
import type { AgentInfo } from "../../harness/harness.ts";
import { type Problem, shownProblem } from "../../project/files/problem.ts";
import { usageJson } from "../usage-json.ts";
import { mayReplay, maySaveTests } from "./eval-operations.ts";
import { agentJson, detailsJson, type Json, resultJson } from "./json.ts";
import { type Operation, operation, type RestCall } from "./operation.ts";
import * as schemas from "./schemas.ts";
import { runAsAccepted, runToEnd } from "./start-run.ts";

export const START_RUN: Operation = operation({
  id: "run",
  method: "post",
  path: "/api/agents/{agent}/runs",
  summary: "Start a run. With `Accept: text/event-stream`, its events are sent as they happen.",
  body: schemas.RunRequest,
  json: schemas.Run,
  events: schemas.RunEvent,
  detaches: true,
  handle: (call) => runAsAccepted(call, { ...call.body, agent: call.target }),
});

export const AGENT_OPERATIONS: readonly Operation[] = [
  operation({
    id: "ask",
    method: "post",
    path: "/ask",
    summary: "Send a message to an agent and wait for the answer.",
    body: schemas.AskRequest,
    json: schemas.AskResponse,
    detaches: true,
    handle: (call) =>
      runToEnd(
        call,
        call.body,
        (run, result): Json<"AskResponse"> => ({
          ...resultJson(result),
          run_id: run.id,
          conversation_id: run.conversationId,
          usage: usageJson(result.usage),
        }),
      ),
  }),
  operation({
    id: "getServer",
    method: "get",
    path: "/api",
    summary: "Describe the server, and say who is calling.",
    json: schemas.Server,
    handle(call): Json<"Server"> {
      const { harness, name, principal, response } = call;
      const { cards, errors, warnings } = harness.project;
      const visible = new Set(harness.agents(principal).map((agent) => agent.name));
      const hidden = cards.filter((card) => card.requiredScopes.length > 0 && !visible.has(card.name));
      const hiddenFiles = new Set(hidden.map((card) => card.source));
      const shown = (problems: readonly Problem[]): Problem[] =>
        problems.filter(({ file }) => !file || !hiddenFiles.has(file)).map(shownProblem);
      return {
        name,
        version: VERSION,
        url: response.locals.baseUrl,
        scope: harness.scope,
        principal: principal.name,
        admin: harness.admin.includes(principal),
        needs_token: response.locals.needsToken,
        shares_history: harness.scope === "shared" && response.locals.admitsSeveral(),
        may_replay: mayReplay(call),
        may_save_tests: maySaveTests(call),
        errors: shown(errors),
        warnings: shown(warnings),
      };
    },
  }),
  operation({
    id: "listClients",
    method: "get",
    path: "/api/clients",
    summary: "Give the settings that point each known MCP client at this server. They hold no token.",
    query: schemas.ClientQuery,
    json: schemas.ClientList,
    async handle({ clientSetups, name, principal, response, query: { platform } }): Promise<Json<"ClientList">> {
      const { baseUrl, needsToken } = response.locals;
      const auth = !needsToken ? "none" : principal.name.startsWith("oauth:") ? "oauth" : "token";
      return { clients: (await clientSetups?.({ name, url: `${baseUrl}/mcp`, auth, platform })) ?? [] };
    },
  }),
  operation({
    id: "listAgents",
    method: "get",
    path: "/api/agents",
    summary: "List the agents that the caller may run.",
    json: schemas.AgentList,
    handle: ({ harness, principal }): Json<"AgentList"> => ({ agents: harness.agents(principal).map(agentJson) }),
  }),
  operation({
    id: "getAgent",
    method: "get",
    path: "/api/agents/{agent}",
    summary: "Show an agent's instruction, model, tools and members. This connects to its upstreams.",
    json: schemas.AgentDetails,
    async handle(call) {
      const { harness, target, principal, response } = call;
      return detailsJson(
        findAgent(call),
        await harness.describe(target, principal, { caller: response.locals.caller }),
      );
    },
  }),
  START_RUN,
];

export function findAgent({ harness, principal, target }: RestCall): AgentInfo {
  const agents = harness.agents(principal);
  const agent = agents.find(({ name }) => name === target);
  if (agent) return agent;
  const names = agents.map(({ name }) => name);
  throw unknownAgent(target, names);
}
