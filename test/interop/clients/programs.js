import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { join, resolve } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { writeFiles } from "../../support/workspace.js";

const CACHE = resolve(".cache", "clients");
const dependencies = {
  "@anthropic-ai/claude-code": "2.1.358",
  "@anthropic-ai/mcpb": "2.1.2",
  "@google/gemini-cli": "0.72.0",
  "@modelcontextprotocol/inspector": "2.12.0",
  "@openai/codex": "0.177.3",
  "mcp-remote": "0.18.3",
};

const run = promisify(execFile);

export async function install(folder, dependencies) {
  writeFiles(folder, { "package.json": JSON.stringify({ private: true, dependencies }) });
  await run("npm", ["install", "--prefix", folder, "--no-audit", "--no-fund", "--prefer-offline"]);
}

export function installPrograms() {
  return install(CACHE, dependencies);
}

export function programPath(name) {
  return join(CACHE, "node_modules", ".bin", name);
}

/** Gives what the program printed. Its stdin is empty, as each of them would wait to read a prompt there. */
export async function runProgram(name, args, options) {
  const running = run(programPath(name), args, { timeout: 150_000, ...options });
  running.child.stdin.end();
  return (await running).stdout;
}

const textOf = (content) => (typeof content === "string" ? content : content.map(({ text = "" }) => text).join("\n"));

/**
 * For each client: how to point it at a model on loopback with all its other traffic off, how to give it one prompt, and
 * its model's wire format. `tools` and `result` read a request. `reply` gives the events for a call or, with none, a text.
 */
export const PROGRAMS = {
  "claude-code": {
    program: "claude",
    args: ["-p", "Go.", "--allowedTools", "mcp__agent-serve"],
    files: () => ({}),
    env: (url) => ({
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: "scripted-model-key",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      // Or a slow call's answer would come later, as a notification.
      CLAUDE_CODE_DISABLE_MCP_TASK_BACKGROUND: "1",
      // Or a prompt would go without the tools of a server that is slow to start.
      CLAUDE_CODE_MCP_STARTUP_WAIT_MS: "60000",
      MCP_CONNECT_TIMEOUT_MS: "60000",
      MCP_TIMEOUT: "60000",
      DISABLE_AUTOUPDATER: "1",
      ENABLE_TOOL_SEARCH: "false",
    }),
    path: /^\/v1\/messages(\?|$)/,
    tools: ({ tools = [] }) => tools,
    result({ messages }) {
      const block = messages.flatMap(({ content }) => content).findLast(({ type }) => type === "tool_result");
      return block && textOf(block.content);
    },
    reply: (call) => [
      {
        type: "message_start",
        message: {
          id: call?.id ?? "m",
          type: "message",
          role: "assistant",
          model: "scripted",
          content: [],
          usage: { input_tokens: 1, output_tokens: 1 },
        },
      },
      {
        type: "content_block_start",
        index: 0,
        content_block: call
          ? { type: "tool_use", id: call.id ?? "toolu_1", name: call.name, input: {} }
          : { type: "text", text: "" },
      },
      {
        type: "content_block_delta",
        index: 0,
        delta: call
          ? { type: "input_json_delta", partial_json: JSON.stringify(call.args) }
          : { type: "text_delta", text: "Done." },
      },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage: { output_tokens: 1 } },
      { type: "message_stop" },
    ],
  },

  codex: {
    program: "codex",
    args: ["exec", "--skip-git-repo-check", "Go."],
    files: (url) => ({
      ".codex/config.toml": `model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
mcp_optional_startup_grace_ms = 60000
web_search = "disabled"

[analytics]
enabled = false

[feedback]
enabled = false

[features]
apps = false
plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "${url}/v1"
wire_api = "responses"
`,
    }),
    env: () => ({}),
    path: /^\/v1\/responses$/,
    tools: ({ tools = [] }) =>
      tools.flatMap((tool) => tool.tools?.map((inner) => ({ ...inner, namespace: tool.name })) ?? tool),
    result({ input }) {
      const item = input.findLast(({ type }) => type?.endsWith("_call_output"));
      return item && textOf(item.output);
    },
    reply: (call) => [
      { type: "response.created", response: { id: "r" } },
      {
        type: "response.output_item.done",
        item: call
          ? {
              // A patch is free text.
              ...(typeof call.args === "string"
                ? { type: "custom_tool_call", input: call.args }
                : { type: "function_call" }),
              call_id: call.id ?? "c",
              name: call.name,
              namespace: call.namespace,
              arguments: JSON.stringify(call.args),
            }
          : { type: "message", role: "assistant", id: "m", content: [{ type: "output_text", text: "Done." }] },
      },
      { type: "response.completed", response: { id: "r" } },
    ],
  },

  gemini: {
    program: "gemini",
    args: ["--prompt", "Go.", "--model", "gemini-2.5-flash", "--approval-mode", "yolo"],
    files: () => ({
      ".gemini/settings.json": JSON.stringify({
        general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
        privacy: { usageStatisticsEnabled: false },
        telemetry: { enabled: false },
        tools: { useRipgrep: false },
        security: { auth: { selectedType: "gemini-api-key" }, folderTrust: { enabled: false } },
      }),
    }),
    env: (url) => ({ GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: "scripted-model-key" }),
    path: /:streamGenerateContent/,
    tools: ({ tools = [] }) => tools.flatMap(({ functionDeclarations = [] }) => functionDeclarations),
    result({ contents }) {
      const part = contents.flatMap(({ parts }) => parts).findLast(({ functionResponse }) => functionResponse);
      const { output, error } = part?.functionResponse.response ?? {};
      return output ?? error;
    },
    reply: (call) => [
      {
        candidates: [
          {
            content: {
              role: "model",
              parts: [call ? { functionCall: { name: call.name, args: call.args } } : { text: "Done." }],
            },
            finishReason: "STOP",
          },
        ],
      },
    ],
  },
};

/**
 * A client's own model. After `willCall(name, args)` it calls the tool whose name ends so, and keeps what it is shown in
 * the object that this gives: `tools` and `result`. It is also the client's proxy, as which it lets nothing out.
 */
export async function clientModel({ path, tools, result, reply }) {
  let turn;
  function onlyCall(body) {
    const tool = tools(body).find(({ name }) => name?.endsWith(turn.name));
    if (tools(body).length > 0) Object.assign(turn, { tools: tools(body), result: result(body) });
    return tool && turn.result === undefined ? { ...tool, args: turn.args } : undefined;
  }
  function nextOf({ calls, requests, results }, body) {
    // A request with no tools is for a title, or the like.
    if (tools(body).length === 0) return undefined;
    if (requests.push(body) > 1) results.push(result(body));
    return calls[results.length] && { ...calls[results.length], id: `toolu_${results.length}` };
  }
  const server = createServer(async (request, response) => {
    if (request.method !== "POST" || !request.url.startsWith("/") || !path.test(request.url)) {
      return response.writeHead(404).end();
    }
    const body = await json(request);
    if (turn.onRequest) return turn.onRequest();
    const call = turn.calls ? nextOf(turn, body) : onlyCall(body);
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of reply(call)) {
      response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  return {
    url,
    proxy: { HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: "127.0.0.1" },
    willCall(name, args) {
      turn = { name, args };
      return turn;
    },
    /** Makes these calls one after another, whether or not the tools are offered. */
    willCallEach(...calls) {
      turn = { calls, requests: [], results: [] };
      return turn;
    },
    /** Resolves at the next request, which gets no answer. */
    willHang: () =>
      new Promise((onRequest) => {
        turn = { onRequest };
      }),
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
