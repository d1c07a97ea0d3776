import { setTimeout as sleep } from "node:timers/promises";
import {
  type CallToolResult,
  type GetPromptResult,
  isInputRequiredResult,
  type Tool as McpTool,
  type ReadResourceResult,
  UrlElicitationRequiredError,
} from "@modelcontextprotocol/client";
import { untilAborted } from "../../base/abort.ts";
import type { JsonObject } from "../../base/json.ts";
import type { Exchange } from "./exchange.ts";
import { answerInputRequests, elicit } from "./server-requests.ts";
import { awaitTask, callAsLegacyTask } from "./tasks.ts";

const MOST_ROUNDS = 20;
const RETRY_PAUSE_MS = 250;

export function callTool(exchange: Exchange, tool: McpTool, args: JsonObject): Promise<CallToolResult> {
  const { client, tasks } = exchange.peer;
  return inRounds(exchange, async (round) => {
    const params = { name: tool.name, arguments: args, ...round };
    if (tool.execution?.taskSupport === "required" && client.getProtocolEra() === "legacy") {
      return callAsLegacyTask(exchange, params);
    }
    const outcome = await tasks.callTool(params, {
      ...exchange.options,
      toolDefinition: tool,
      allowInputRequired: true,
    });
    return outcome.kind === "task" ? awaitTask(exchange, outcome.task.taskId) : outcome.result;
  });
}

export function readResource(exchange: Exchange, uri: string): Promise<ReadResourceResult> {
  const options = { ...exchange.options, allowInputRequired: true };
  return inRounds(exchange, (round) =>
    exchange.peer.client.request({ method: "resources/read", params: { uri, ...round } }, options),
  );
}

export function getPrompt(exchange: Exchange, name: string, args: Record<string, string>): Promise<GetPromptResult> {
  const options = { ...exchange.options, allowInputRequired: true };
  return inRounds(exchange, (round) => exchange.peer.client.getPrompt({ name, arguments: args, ...round }, options));
}

/** Sends a request again for as long as the server answers that it needs something first. */
async function inRounds<T>(exchange: Exchange, send: (round: JsonObject) => Promise<T>): Promise<T> {
  const { signal } = exchange.options;
  let carried: JsonObject = {};
  for (let round = 0; round < MOST_ROUNDS; round++) {
    let result: unknown;
    try {
      result = await send({ ...carried, _meta: exchange.meta });
    } catch (error) {
      if (!(error instanceof UrlElicitationRequiredError)) throw error;
      await exchange.paused(() => untilAborted(sendToPages(exchange, error), signal));
      continue;
    }
    if (!isInputRequiredResult(result)) return result as T;
    const { inputRequests = {}, requestState } = result;
    carried = requestState === undefined ? {} : { requestState };
    if (Object.keys(inputRequests).length > 0)
      carried.inputResponses = await answerInputRequests(exchange, inputRequests);
    else await sleep(RETRY_PAUSE_MS, undefined, { signal });
  }
  throw new Error(`The server still asked for input after ${MOST_ROUNDS} rounds.`);
}

async function sendToPages({ peer, context }: Exchange, demand: UrlElicitationRequiredError): Promise<void> {
  if (demand.elicitations.length === 0) throw demand;
  for (const page of demand.elicitations) {
    const { action } = await elicit(peer.site, page, context);
    if (action !== "accept")
      throw new Error(`It needs a person to visit a page first, and nobody did: ${page.message}`);
  }
}
