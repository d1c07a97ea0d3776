import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OldHttpTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
  ToolListChangedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { onTestFinished } from "vitest";
import { launch } from "./serve.js";

/** The official clients: the 1.x SDK, and v2 speaking the 2025 and the 2026 protocol. */
export const CLIENTS = ["v1", "legacy", "modern"];

/**
 * Connects to a running server. `url` is its origin or its `/mcp`. Options:
 * - `client`: one of `CLIENTS`, `legacy` if unset
 * - `token`, `headers`
 * - `onElicit(params)`, `onSample(params)` and `onRoots()`, which also declare the capability; `capabilities` adds to that
 * - `tasks: true` declares the tasks extension (`modern` only), and gives `tasks`
 * - `keep: true`, as in `beforeAll`: call `close` yourself. Otherwise it is closed when the test ends
 *
 * Gives `{ call(name, args, requestOptions), ask(name, message), tools(), watchTools(), client, transport, close }`.
 */
export function connectHttp(url, options = {}) {
  const endpoint = new URL(url.endsWith("/mcp") ? url : `${url}/mcp`);
  const headers = { ...(options.token && { authorization: `Bearer ${options.token}` }), ...options.headers };
  const Transport = options.client === "v1" ? OldHttpTransport : StreamableHTTPClientTransport;
  return connect(new Transport(endpoint, { requestInit: { headers } }), options);
}

/**
 * Starts the command with these arguments and `--transport stdio`, and connects to it. Options and result as for
 * `connectHttp`, with `cwd` and `env` as for `launch`, whose result is in `server`.
 */
export async function connectStdio(args, options = {}) {
  const { cwd, env, keep, launcher } = options;
  const server = launch([...args, "--transport", "stdio"], { cwd, env, keep, launcher });
  try {
    return { ...(await connect(childTransport(server), options)), server };
  } catch (error) {
    const { stderr } = await server.stop();
    throw new Error(`Could not connect: ${error.message}\n${stderr}`, { cause: error });
  }
}

/** The text blocks of a tool's result, joined. */
export function textOf(result) {
  return result.content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}

async function connect(transport, { client: kind = "legacy", onElicit, onSample, onRoots, keep, ...options }) {
  const old = kind === "v1";
  const tasks = options.tasks ? new TasksClientExtension() : undefined;
  const client = new (old ? OldClient : Client)(
    { name: "test", version: "1.0.0" },
    {
      capabilities: {
        ...(onElicit && { elicitation: {} }),
        ...(onSample && { sampling: {} }),
        ...(onRoots && { roots: {} }),
        ...options.capabilities,
      },
      ...(kind === "modern" && { versionNegotiation: { mode: { pin: "2026-07-28" } } }),
      ...(tasks && { extensions: [tasks] }),
    },
  );
  for (const [handler, method] of [
    [onElicit, old ? ElicitRequestSchema : "elicitation/create"],
    [onSample, old ? CreateMessageRequestSchema : "sampling/createMessage"],
    [onRoots && (async () => ({ roots: await onRoots() })), old ? ListRootsRequestSchema : "roots/list"],
  ]) {
    if (handler) client.setRequestHandler(method, ({ params }) => handler(params));
  }
  const close = () => client.close();
  if (!keep) onTestFinished(close);
  await client.connect(transport);

  const call = (name, args = {}, { _meta, ...requestOptions } = {}) => {
    const params = { name, arguments: args, ...(_meta && { _meta }) };
    return old ? client.callTool(params, undefined, requestOptions) : client.callTool(params, requestOptions);
  };
  return {
    client,
    transport,
    tasks,
    close,
    call,
    /** The text of an agent's answer to a message. It rejects if the result is an error. */
    async ask(name, message) {
      const result = await call(name, { message });
      if (result.isError) throw new Error(textOf(result));
      return textOf(result);
    },
    tools: async () => (await client.listTools()).tools,
    /** Starts listening, and gives `{ changed }`, which resolves at the next `tools/list_changed`. */
    async watchTools() {
      const changed = new Promise((resolve) => {
        client.setNotificationHandler(
          old ? ToolListChangedNotificationSchema : "notifications/tools/list_changed",
          resolve,
        );
      });
      if (kind === "modern") await client.listen({ toolsListChanged: true });
      return { changed };
    },
  };
}

/** Speaks to a launched command, so that a test can also read its stderr, signal it and see it exit. */
function childTransport({ child, exited }) {
  let rest = "";
  const transport = {
    async start() {
      child.stdout.on("data", (chunk) => {
        const lines = (rest + chunk).split("\n");
        rest = lines.pop();
        // One at a time, because the 1.x client drops progress that it reads together with the result.
        for (const line of lines) setImmediate(() => transport.onmessage?.(JSON.parse(line)));
      });
      exited.then(() => setImmediate(() => transport.onclose?.()));
    },
    async send(message) {
      child.stdin.write(`${JSON.stringify(message)}\n`);
    },
    async close() {
      child.stdin.end();
      const impatience = setTimeout(() => child.kill(), 2000);
      await exited.finally(() => clearTimeout(impatience));
    },
  };
  return transport;
}
