import type { McpServer } from "@agentclientprotocol/sdk";
import { untilAborted } from "../../base/abort.ts";
import type { Host } from "../../harness/harness.ts";
import type { AcpOptions, SessionContext } from "./context.ts";

type OnTerminal = (terminalId: string, args: readonly string[]) => void;

// An editor's terminal is a real one, where a pager or a password prompt would wait for ever.
const TERMINAL_ENV = Object.entries({ PAGER: "cat", GIT_PAGER: "cat", GIT_TERMINAL_PROMPT: "0" }).map(
  ([name, value]) => ({ name, value }),
);

export function lentServers(servers: readonly McpServer[], cwd: string, options: AcpOptions): Host["servers"] {
  const byName = (pairs: readonly { name: string; value: string }[]): Record<string, string> =>
    Object.fromEntries(pairs.map(({ name, value }) => [name, value]));
  return servers.map((server) => {
    const block =
      "url" in server
        ? { transport: server.type, url: server.url, headers: byName(server.headers) }
        : { command: server.command, args: server.args, env: byName(server.env) };
    return options.lentServer(server.name, block, cwd);
  });
}

/** Adds the editor's files and terminal, as far as it offers them. */
export function hostOf(
  session: SessionContext,
  base: Pick<Host, "workspace" | "servers">,
  onTerminal: OnTerminal,
): Host {
  const { id: sessionId, editor, options } = session;
  const { client, capabilities } = editor;
  const readFile: Host["readFile"] = async (path, signal) =>
    (await client.request("fs/read_text_file", { sessionId, path }, until(signal))).content;
  const writeFile: Host["writeFile"] = async (path, content, signal) => {
    await client.request("fs/write_text_file", { sessionId, path, content }, until(signal));
  };
  const execute: Host["execute"] = async ({ program: command, args, cwd }, { outputByteLimit, signal }) => {
    const request = { sessionId, command, args: [...args], cwd, env: TERMINAL_ENV, outputByteLimit };
    const terminal = await client.createTerminal(request);
    try {
      onTerminal(terminal.id, args);
      const { exitCode = null } = await untilAborted(terminal.waitForExit(), signal).catch(async (error: unknown) => {
        if (!signal.aborted) throw error;
        await terminal.kill();
        return { exitCode: null };
      });
      const { output, truncated } = await terminal.currentOutput();
      return { output, truncated, exitCode };
    } finally {
      await terminal.release();
    }
  };
  return {
    ...base,
    ...(capabilities.fs?.readTextFile && { readFile }),
    ...(capabilities.fs?.writeTextFile && { writeFile }),
    ...(capabilities.terminal && !options.preferLocalShell && { execute }),
  };
}

/** Options for a request that is withdrawn when the signal fires, whether or not the editor then answers. */
export function until(signal: AbortSignal): { cancellationSignal: AbortSignal; stopWaitingOnCancel: true } {
  return { cancellationSignal: signal, stopWaitingOnCancel: true };
}
