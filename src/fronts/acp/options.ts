import type { AgentContext, ClientCapabilities } from "@agentclientprotocol/sdk";
import type { JsonObject } from "../../base/json.ts";
import type { Host } from "../../harness/harness.ts";
import type { FrontOptions } from "../front.ts";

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
