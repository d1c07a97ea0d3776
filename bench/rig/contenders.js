import { join } from "node:path";
import { PEERS } from "./peers.js";

const INSTRUCTION = "You are a careful assistant. Answer in one line.";

const near = (path) => join(import.meta.dirname, path);

const ADD = {
  ts: "/** Adds two numbers. */\nexport const add = (a: number, b: number): number => a + b;\n",
  py: 'def add(a: int, b: int) -> int:\n    """Adds two numbers."""\n    return a + b\n',
};

export function cardText(fields = "", model = "generic.scripted") {
  return `---\ndescription: Answers a question.\nmodel: ${model}\n${fields}---\n${INSTRUCTION}\n`;
}

/**
 * The card's `tools` are none, a `function` in the contender's language, or those of a stdio `upstream`. With `openai`,
 * the scripted model is reached as that model of the contender's OpenAI provider.
 */
function project({ tools, upstreamTools = 1, openai }, language, configName, config = {}) {
  const fields = { function: `function_tools: [../add.${language}:add]\n`, upstream: "servers: [sums]\n" }[tools];
  const sums = { command: process.execPath, args: [near("../servers/upstream.js"), String(upstreamTools)] };
  return {
    "agents/helper.md": cardText(fields, openai && `openai.${openai}`),
    [`add.${language}`]: ADD[language],
    [configName]: JSON.stringify({ ...config, ...(tools === "upstream" && { mcp: { servers: { sums } } }) }),
  };
}

function serveFlags({ port, scope = "request" }) {
  const transport = port ? ["http", "--port", String(port), "--instance-scope", scope] : ["stdio"];
  return ["--agent-cards", "agents", "--transport", ...transport];
}

/** For the servers that have no cards. */
function inCode(file, { port, tools, openai }) {
  return [process.execPath, file, JSON.stringify({ port, tools, openai, instruction: INSTRUCTION })];
}

export const CONTENDERS = {
  "agent-serve": {
    tool: "helper",
    files: (setup) => project(setup, "ts", "agent-serve.yaml"),
    keepsHistory: true,
    command: (setup) => [
      process.execPath,
      near("../../bin/agent-serve.js"),
      ...serveFlags(setup),
      ...(setup.flags ?? []),
    ],
  },
  mastra: {
    tool: "ask_helper",
    command: (setup) => inCode(join(PEERS, "mastra/server.mjs"), setup),
    env: { MASTRA_TELEMETRY_DISABLED: "1" },
    // It sends all that `generate` returned.
    answerIn: (text) => JSON.parse(text).text,
  },
  "fast-agent": {
    tool: "helper",
    files: (setup) => project(setup, "py", "fast-agent.yaml", { default_model: "generic.scripted" }),
    keepsHistory: true,
    command: (setup) => [join(PEERS, "fast-agent/bin/fast-agent"), "--no-update-check", "serve", ...serveFlags(setup)],
    env: { FASTMCP_CHECK_FOR_UPDATES: "off", HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1" },
    // Python has no compiler to warm up, and its calls are slow, so it gets fewer.
    share: 0.05,
  },
  floor: {
    tool: "helper",
    command: (setup) => inCode(near("../servers/floor.js"), setup),
  },
};
