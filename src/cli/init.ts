import { existsSync } from "node:fs";
import { appendFile, mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { engineOffer } from "../models/engine-backend.ts";
import { CONFIG_NAMES } from "../project/config/config-files.ts";
import type { Invocation } from "./invocation.ts";
import { shellWord } from "./wording.ts";

const CARD = `---
description: Answers a question briefly, and says so when it does not know.
# Each call starts afresh. For a chat that remembers, set this to true.
use_history: false
---
You are a careful assistant. Answer in a few plain sentences. If you do not know, say so.

Today is {{currentDate}}.
`;

const CONFIG = `# Each card in these folders is served as one MCP tool.
agent_cards: [agents]

# With no model named, one is chosen from the keys that are set. Keys go in .env, beside this file.
# default_model: sonnet

# A card uses one of these by naming it: servers: [fetch]
# mcp:
#   servers:
#     fetch:
#       command: uvx
#       args: [mcp-server-fetch]
`;

const TESTS = `# agent-serve eval runs these. Record them once with --mode record, and CI needs no key for --mode replay.
agent: assistant
tests:
  - description: answers a plain question
    message: What is the capital of France?
    assert:
      - { type: icontains, value: Paris }
`;

const HOMES = [".agent-serve", ".fast-agent"];
const IGNORED = [".env", "*.secrets.yaml", ".agent-serve/"];

export async function init({ operands: [folder = "."], stdout }: Invocation): Promise<number> {
  const say = (line: string): unknown => stdout.write(`${line}\n`);
  await mkdir(folder, { recursive: true });
  // A second config would hide the first or be hidden by it, and any config of ours would hide the cards in home.
  const home = HOMES.map((name) => join(folder, name)).find(existsSync);
  const paths = (await Promise.all([...(home ? [home] : []), folder].map(pathsIn))).flat();
  const config = paths.find((path) => CONFIG_NAMES.test(basename(path)));
  const kept = config ?? paths.find((path) => home && path === join(home, "agent-cards"));
  const found = config ? /^agent_cards:.*\bagents\b/m.test(await readFile(config, "utf8")) : !kept;
  say(await create(join(folder, "agents", "assistant.md"), CARD));
  say(kept ? `Kept ${kept}` : await create(join(folder, "agent-serve.yaml"), CONFIG));
  // Its agent has to be found, or it would fail every check.
  if (found) say(await create(join(folder, "evals", "assistant.yaml"), TESTS));
  say(await ignore(join(folder, ".gitignore")));

  const cards = found ? "" : " --agent-cards agents";
  const launcher = process.env.npm_command === "exec" ? "npx agent-serve" : "agent-serve";
  const offer = engineOffer(process.env);
  if (offer) say(`\n${offer}`);
  say("\nNext, put a key such as ANTHROPIC_API_KEY in .env, or start Ollama. Then:");
  if (folder !== ".") say(`  cd ${shellWord(folder)}`);
  say(`  ${launcher} run assistant "What can you do?"${cards}`);
  if (found) say(`  ${launcher} eval`);
  say(`  ${launcher} install claude-code${cards}`);
  return 0;
}

async function pathsIn(folder: string): Promise<string[]> {
  return (await readdir(folder)).map((name) => join(folder, name));
}

async function create(file: string, text: string): Promise<string> {
  if (existsSync(file)) return `Kept ${file}`;
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, text, { flag: "wx" });
  return `Wrote ${file}`;
}

async function ignore(file: string): Promise<string> {
  const text = existsSync(file) ? await readFile(file, "utf8") : "";
  const bare = (line: string): string => line.trim().replace(/^\/|\/$/g, "");
  const present = new Set(text.split("\n").map(bare));
  const missing = IGNORED.filter((line) => !present.has(bare(line)));
  if (missing.length === 0) return `Kept ${file}`;
  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  await appendFile(file, `${text === "" || text.endsWith("\n") ? "" : newline}${missing.join(newline)}${newline}`);
  return `Added ${missing.join(", ")} to ${file}`;
}
