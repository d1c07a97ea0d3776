import type { AgentContext, ClientCapabilities, SessionUpdate } from "@agentclientprotocol/sdk";
import type { JsonObject } from "../../base/json.ts";
import type { Host } from "../../harness/harness.ts";
import type { FrontOptions } from "../front.ts";
import type { Permissions } from "./permissions.ts";

export interface AcpOptions extends FrontOptions {
  /** `--no-permissions`. */
  readonly noPermissions?: boolean | undefined;
  /** `--prefer-local-shell`. */
  readonly preferLocalShell?: boolean | undefined;
  /** Makes an upstream of a block such as the config has. Throws `invalid_input`. */
  lentServer(name: string, block: JsonObject, folder: string): Host["servers"][number];
}

/** The client, and what it said that it can do. */
export interface Editor {
  readonly client: AgentContext;
  readonly capabilities: ClientCapabilities;
}

/** What a session offers to its runs, questions and commands. */
export interface SessionContext {
  readonly id: string;
  readonly editor: Editor;
  readonly options: AcpOptions;
  readonly host: Host;
  readonly permissions: Permissions;
  /** The agent that prompts go to. */
  readonly mode: string;
  /** Since the session was opened. */
  readonly usage: Record<"inputTokens" | "outputTokens" | "modelCalls" | "toolCalls", number>;
  /** Where an agent's file tools work. Unset if its files are virtual. */
  folderOf(agent: string): string | undefined;
  send(update: SessionUpdate): void;
  clear(): Promise<void>;
}
