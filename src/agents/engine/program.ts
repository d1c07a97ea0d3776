import { Readable, Writable } from "node:stream";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import {
  type AgentCapabilities,
  type ClientConnection,
  type ContentBlock,
  client,
  type InitializeResponse,
  type McpServer,
  ndJsonStream,
  PROTOCOL_VERSION,
  type PromptResponse,
  RequestError,
  type SessionUpdate,
  type ToolCallUpdate,
} from "@agentclientprotocol/sdk/unstable";
import { AgentServeError, messageOf } from "../../base/errors.ts";
import { clip } from "../../base/text.ts";
import { VERSION } from "../../base/version.ts";
import { KNOWN_ENGINES } from "../../project/config/engines.ts";
import { ProcessTree } from "../../tools/process/process-tree.ts";
import type { EngineLaunch } from "./launch.ts";

const CANCEL_MS = 1000;
const EXIT_MS = 500;
const MOST_OUTPUT_MEBIBYTES = 128;
const SHOWN_CHARS = 1000;
const AUTH_REQUIRED = RequestError.authRequired().code;

interface Listener {
  onUpdate(update: SessionUpdate): void;
  /** Its output has passed `limit`, and no more of it is read. */
  onExcess(limit: string): void;
  isAllowed(call: ToolCallUpdate): Promise<boolean>;
}

/** An engine's process with one session, over the Agent Client Protocol. It is offered no files and no terminal. */
export class EngineProgram {
  readonly #name: string;
  readonly #launch: EngineLaunch & { readonly cwd: string };
  readonly #tree: ProcessTree;
  readonly #connection: ClientConnection;
  #stderr = "";
  #sessionId = "";
  #waysToSignIn: readonly string[] = [];
  #prompting: Promise<unknown> | undefined;
  #isCancelled = false;

  constructor(name: string, launch: EngineLaunch & { readonly cwd: string }, listener: Listener) {
    this.#name = name;
    this.#launch = launch;
    this.#tree = new ProcessTree(launch);
    const { stdin, stdout, stderr } = this.#tree.child;
    stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-SHOWN_CHARS);
    });
    this.#connection = client({ name: "agent-serve" })
      .onNotification("session/update", ({ params }) => {
        if (this.#prompting && params.sessionId === this.#sessionId) listener.onUpdate(params.update);
      })
      .onRequest("session/request_permission", async ({ params }) => {
        // Never "always": the engine would stop asking, and may write that into the user's settings.
        const optionOf = (kind: string): string | undefined =>
          params.options.find((one) => one.kind === kind)?.optionId;
        const isAllowed = !this.#isCancelled && (await listener.isAllowed(params.toolCall));
        const optionId = (isAllowed ? optionOf("allow_once") : undefined) ?? optionOf("reject_once");
        const isOpen = optionId !== undefined && !this.#isCancelled;
        return { outcome: isOpen ? { outcome: "selected", optionId } : { outcome: "cancelled" } };
      })
      .connect(ndJsonStream(Writable.toWeb(stdin), Readable.toWeb(stdout) as ReadableStream<Uint8Array>));
    let bytes = 0;
    stdout.on("data", ({ length }: Buffer) => {
      bytes += length;
      if (bytes <= MOST_OUTPUT_MEBIBYTES * 2 ** 20) return;
      listener.onExcess(`${MOST_OUTPUT_MEBIBYTES} MiB`);
      this.#connection.close();
    });
    // Something that it started may hold its output open.
    void this.#tree.exited.then(() => sleep(EXIT_MS, undefined, { ref: false })).then(() => this.#connection.close());
  }

  async initialize(): Promise<AgentCapabilities> {
    const clientInfo = { name: "agent-serve", version: VERSION };
    const params = { protocolVersion: PROTOCOL_VERSION, clientInfo, clientCapabilities: {} };
    const reply = await this.#explained(this.#connection.agent.request<InitializeResponse>("initialize", params));
    if (reply.protocolVersion !== PROTOCOL_VERSION) {
      const reason = `The engine speaks version ${reply.protocolVersion} of the Agent Client Protocol, and we speak ${PROTOCOL_VERSION}.`;
      throw new AgentServeError("model_failed", reason);
    }
    this.#waysToSignIn = (reply.authMethods ?? []).map(({ name, description }) => description ?? name);
    return reply.agentCapabilities ?? {};
  }

  async openSession(mcpServers: McpServer[], instruction: string | undefined): Promise<void> {
    const { agent } = this.#connection;
    const { cwd, meta: _meta, mode: modeId } = this.#launch;
    const systemPrompt = instruction ? { mode: "append", content: [{ type: "text", text: instruction }] } : undefined;
    const { sessionId, modes } = await this.#explained(
      agent.request<{ sessionId: string; modes?: { currentModeId: string } }>("session/new", {
        ...{ cwd, mcpServers, systemPrompt, _meta },
      }),
    );
    this.#sessionId = sessionId;
    if (!modeId || !modes || modes.currentModeId === modeId) return;
    await agent.request("session/set_mode", { sessionId, modeId }).catch((error) => {
      const reason = `The engine could not be put in its restricted mode "${modeId}", so it was not used: ${messageOf(error)}`;
      throw new AgentServeError("model_failed", reason);
    });
  }

  /** Resolves at the end of the engine's turn. */
  async prompt(prompt: ContentBlock[]): Promise<PromptResponse> {
    const prompting = this.#connection.agent.request("session/prompt", { sessionId: this.#sessionId, prompt });
    this.#prompting = prompting;
    try {
      return await this.#explained(prompting);
    } finally {
      // The handlers of the last updates may not have run yet.
      await nextTurn();
      this.#prompting = undefined;
    }
  }

  async close(): Promise<void> {
    this.#isCancelled = true;
    if (this.#prompting) {
      // It is given the time to stop its commands, which it may have put in process groups of their own.
      this.#connection.agent.notify("session/cancel", { sessionId: this.#sessionId }).catch(() => {});
      await Promise.race([this.#prompting.catch(() => {}), sleep(CANCEL_MS, undefined, { ref: false })]);
    }
    this.#tree.child.stdin.end();
    await this.#tree.close();
    this.#connection.close();
  }

  async #explained<T>(request: Promise<T>): Promise<T> {
    try {
      return await request;
    } catch (error) {
      throw error instanceof RequestError ? this.#refusal(error) : await this.#breakdown(error);
    }
  }

  #refusal({ code, message, data }: RequestError): AgentServeError {
    const detail = data === undefined || data === null ? "" : ` (${clip(JSON.stringify(data), SHOWN_CHARS)})`;
    const said = `${clip(message, SHOWN_CHARS).replace(/\.$/, "")}${detail}`;
    if (code !== AUTH_REQUIRED) return new AgentServeError("model_failed", `The engine failed: ${said}.`);
    const known = KNOWN_ENGINES.get(this.#name);
    const ways = this.#waysToSignIn.length > 0 ? ` It offers: ${clip(this.#waysToSignIn.join("; "), SHOWN_CHARS)}` : "";
    const hint = `Run \`${known?.signIn ?? this.#launch.command}\` in a terminal, and sign in there.${known ? "" : ways}`;
    return new AgentServeError("missing_key", `The engine is not signed in: ${said}.`, { hint });
  }

  async #breakdown(error: unknown): Promise<AgentServeError> {
    const exit = await Promise.race([this.#tree.exited, sleep(EXIT_MS)]);
    const ending = exit && `The engine ended (${exit.signal ?? `exit code ${exit.code}`}) before it had answered.`;
    const reason = exit?.failure ?? ending ?? `The connection to the engine broke: ${messageOf(error)}`;
    const printed = stripVTControlCharacters(this.#stderr).trim();
    return new AgentServeError("model_failed", printed ? `${reason} It printed: ${printed}` : reason);
  }
}
