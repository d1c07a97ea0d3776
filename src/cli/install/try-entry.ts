import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import spawn from "cross-spawn";
import { AgentServeError } from "../../base/errors.ts";
import { VERSION } from "../../base/version.ts";
import { childEnvironment } from "../../tools/process/child-environment.ts";
import type { ListedTool } from "../serve/endpoint.ts";
import type { ClientApp } from "./clients.ts";
import type { ServerCommand } from "./entry.ts";

interface ListReply {
  readonly tools?: readonly ListedTool[];
  readonly modes?: { readonly availableModes: readonly { readonly id: string }[] };
}

type Send = (method: string, params: object, options?: { notify: true }) => Promise<ListReply>;

const clientInfo = { name: "agent-serve-install", version: VERSION };

const LISTERS: Record<ClientApp["transport"], (send: Send, workspace: string) => Promise<readonly ListedTool[]>> = {
  async stdio(send) {
    await send("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo });
    await send("notifications/initialized", {}, { notify: true });
    const { tools = [] } = await send("tools/list", {});
    return tools;
  },
  async acp(send, cwd) {
    await send("initialize", { protocolVersion: 1, clientCapabilities: {}, clientInfo });
    const { modes } = await send("session/new", { cwd, mcpServers: [] });
    return modes?.availableModes.map(({ id }) => ({ name: id, inputSchema: {} })) ?? [];
  },
};

const PATIENCE_MS = 60_000;

/** Starts the entry as a desktop program would, in the project or another folder, and without this shell's variables. */
export async function tryEntry(
  { command, args }: ServerCommand,
  client: ClientApp,
  workspace: string,
  projectFolder: string | undefined,
): Promise<readonly ListedTool[]> {
  // Listing tools needs no model, so none is looked for or downloaded.
  const env = { ...childEnvironment(process.env), AGENT_SERVE_AUTO_MODEL: "off" };
  const variable = client.project?.folder ?? "";
  const filled = args.map((word) =>
    projectFolder && variable.startsWith("$") ? word.replace(variable, () => projectFolder) : word,
  );
  const child = spawn(command, [...filled, "--log-format", "text"], {
    cwd: projectFolder ?? homedir(),
    env,
    timeout: PATIENCE_MS,
    windowsHide: true,
  }) as ChildProcessWithoutNullStreams;
  const finished = Promise.allSettled([text(child.stderr), once(child, "exit")]);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  child.stdin.on("error", () => {});

  let id = 0;
  const send: Send = async (method, params, options) => {
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: options ? undefined : ++id, method, params })}\n`);
    while (!options) {
      const { value, done } = await lines.next();
      if (done) throw new Error(`It gave no answer to ${method}.`);
      const reply = JSON.parse(value);
      if (reply.id === id && reply.error) throw new Error(reply.error.message);
      if (reply.id === id) return reply.result;
    }
    return {};
  };

  const [listed] = await Promise.allSettled([LISTERS[client.transport](send, workspace)]);
  child.stdin.end();
  const [stderr] = await finished;
  if (listed.status === "fulfilled") return listed.value;
  const said = stderr.status === "fulfilled" ? stderr.value.trim() : "";
  const reason = `The server does not start as ${client.title} would start it, so nothing was changed.`;
  throw new AgentServeError("start_failed", `${reason}\n${said || listed.reason.message}`);
}
