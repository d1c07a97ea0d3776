import type { ContentBlock } from "@modelcontextprotocol/server";
import {
  type CallToolRequestParams,
  McpServer,
  MissingRequiredClientCapabilityError,
  ProtocolError,
  ProtocolErrorCode,
  type Server,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { declaresTasksExtension, TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { VERSION } from "../../base/version.ts";
import type { AgentInfo, Principal } from "../../harness/harness.ts";
import type { FrontOptions } from "../front.ts";
import { APPS_CAPABILITIES } from "./apps.ts";
import { AgentCalls } from "./calls/agent-calls.ts";
import type { CallResult, McpCall } from "./calls/call.ts";
import { isToolResult } from "./calls/call.ts";
import { refusalResult } from "./calls/results.ts";
import { coerceArguments } from "./coerce-arguments.ts";
import { callOf, hasRoots, type Peer } from "./peer.ts";
import { PublishedTools } from "./published-tools.ts";
import { serveResources } from "./resources.ts";
import { withClientWorkspace } from "./roots.ts";
import { runsAsTasks, workingTask } from "./tasks.ts";

/** The revision that brought each kind of block. A client from before it refuses the whole result. */
const SINCE: Partial<Record<ContentBlock["type"], string>> = { audio: "2025-03-26", resource_link: "2025-06-18" };

export const MODERN_VERSION = "2026-07-28";

/** Makes the SDK's server objects: one for a stdio connection, and one for each HTTP request. They hold no state. */
export class Servers {
  readonly #options: FrontOptions;
  readonly #calls: AgentCalls;
  readonly #catalogs = new WeakMap<readonly AgentInfo[], PublishedTools>();

  constructor(options: FrontOptions) {
    this.#options = options;
    this.#calls = new AgentCalls(options.harness, options.detachAfterSeconds);
  }

  /** A server made for one `tools/call` serves no method of the tasks extension, and is spared setting it up. */
  create(peer: Peer, { forOneCall = false } = {}): McpServer {
    const { harness, name, log } = this.#options;
    const catalog = (): PublishedTools => this.catalogOf(peer.principal);
    const { instructions, hasApps } = catalog();
    const modern = peer.era === "modern";
    const tasks = modern && !forOneCall && runsAsTasks(harness, this.#calls, peer.principal, catalog);
    const mcp = new McpServer(
      { name: `${name}-MCP-Server`, version: VERSION },
      {
        instructions,
        ...(modern && { supportedProtocolVersions: [MODERN_VERSION] }),
        ...(tasks && { extensions: [new TasksExtension(tasks)] }),
      },
    );
    // The SDK checks `Mcp-Param-*` headers against this. Registering each tool instead would cost time per card.
    mcp.toolInputSchemaJson = (tool) => catalog().agents.get(tool)?.inputSchema;
    const { server } = mcp;
    server.onerror = (error) => log.debug(`MCP: ${error.message}`);
    server.registerCapabilities({ tools: { listChanged: true }, ...(hasApps && APPS_CAPABILITIES) });
    server.setRequestHandler("tools/list", () => ({ tools: catalog().tools(this.#hasHandles(peer)) }));
    server.setRequestHandler("tools/call", async ({ params }, context) => {
      const result = await this.#callTool(params, context, server, peer, catalog());
      return forRevision(result, peer.revision ?? server.getNegotiatedProtocolVersion());
    });
    const hasFiles = !forOneCall && harness.agents(peer.principal).some(({ givesFiles }) => givesFiles);
    if (hasApps || hasFiles) serveResources(server, harness, peer.principal);
    return mcp;
  }

  catalogOf(principal: Principal): PublishedTools {
    const agents = this.#options.harness.agents(principal);
    const catalog = this.#catalogs.get(agents) ?? new PublishedTools(agents, this.#options);
    this.#catalogs.set(agents, catalog);
    return catalog;
  }

  /** From now on, a call that ends early leaves its run to the harness. */
  close(): void {
    this.#calls.close();
  }

  /** A client with no session has no other way to go on with a conversation in `connection` scope. */
  #hasHandles({ instance }: Peer): boolean {
    const sessionless = instance.session === undefined && instance.connection === undefined;
    return this.#options.conversations === true || (sessionless && this.#options.harness.scope === "connection");
  }

  #agentFor(
    name: string,
    given: JsonObject,
    words: PublishedTools,
    { principal }: Peer,
  ): ReturnType<PublishedTools["agentFor"]> {
    try {
      return words.agentFor(name, given);
    } catch (error) {
      const code = error instanceof AgentServeError ? error.code : "internal";
      this.#options.harness.admin.refused({ code, principal: principal.name, agent: name, front: "mcp" });
      throw error;
    }
  }

  async #callTool(
    { name, arguments: given = {} }: CallToolRequestParams,
    context: ServerContext,
    server: Server,
    peer: Peer,
    words: PublishedTools,
  ): Promise<CallResult> {
    const { harness, log } = this.#options;
    const calls = this.#calls;
    const plainCall = callOf(context, server, peer);
    try {
      const handles = this.#hasHandles(peer);
      const own = words.ownTools.get(name);
      if (own) {
        const args = coerceArguments(given, own.definition.inputSchema);
        return await own.run(args, { call: plainCall, calls, words, handles });
      }
      const { agent, args: sent } = this.#agentFor(name, given, words, peer);
      const placed = await withClientWorkspace(plainCall, hasRoots(context, server), this.#options);
      if ("resultType" in placed) return placed;
      const [raw, call] = handles ? takeHandle(sent, placed, words.conversationField(agent.name)) : [sent, placed];
      const args = coerceArguments(raw, agent.inputSchema);
      const asTask = peer.era === "modern" && !call.retry && declaresTasksExtension(context);
      if (!asTask) return await calls.call(agent, args, call, words);
      const id = await calls.detach(agent, args, call, words);
      // The SDK's types have no task among the results of a tool, though its extension sends one.
      return { resultType: "task", ...workingTask(await harness.runs.get(id, call.principal), harness) } as never;
    } catch (error) {
      if (error instanceof MissingRequiredClientCapabilityError) throw error;
      if (!(error instanceof AgentServeError)) {
        log.error(`A call of ${name} failed: ${messageOf(error)}`);
        return refusalResult(new AgentServeError("internal", "The server failed. Its log has the cause."));
      }
      const badRequest = error.code === "unknown_agent" || (error.code === "unknown_run" && plainCall.retry);
      if (badRequest) throw new ProtocolError(ProtocolErrorCode.InvalidParams, error.message);
      return refusalResult(error);
    }
  }
}

function takeHandle({ ...args }: JsonObject, call: McpCall, field: string): [JsonObject, McpCall] {
  // Models that must fill in every field say "none" with null or an empty string.
  const id = args[field] ?? "";
  delete args[field];
  if (typeof id !== "string") throw new AgentServeError("invalid_input", `"${field}" must be a string.`);
  return [args, { ...call, instance: { ...call.instance, conversation: id.trim() || true } }];
}

function forRevision(result: CallResult, revision: string | undefined): CallResult {
  const isTooNew = ({ type }: ContentBlock): boolean => revision !== undefined && revision < (SINCE[type] ?? "");
  if (!isToolResult(result) || !result.content.some(isTooNew)) return result;
  return { ...result, content: result.content.map((block, index) => (isTooNew(block) ? older(block, index) : block)) };
}

function older(block: ContentBlock, index: number): ContentBlock {
  if (block.type === "audio") {
    return { type: "resource", resource: { uri: `audio:${index}`, mimeType: block.mimeType, blob: block.data } };
  }
  if (block.type !== "resource_link") return block;
  return { type: "text", text: [`[Link to ${block.name}: ${block.uri}]`, block.description].filter(Boolean).join(" ") };
}
