import { renameSync } from "node:fs";
import { join } from "node:path";
import { httpUpstream, STDIO_MOCK } from "../../test/support/mock-upstream.js";
import { cleanEnvironment } from "../../test/support/serve.js";
import { card, writeFiles } from "../../test/support/workspace.js";
import { startModel } from "./model.js";

const LOCAL = { function_tools: ["tools.js:echo"] };

const CARDS = {
  local: LOCAL,
  guarded: { ...LOCAL, approve: ["echo"] },
  pooled: { servers: ["pipe", "old", "new"] },
  dialler: { servers: ["line"] },
  spawner: { servers: ["child"] },
  reader: { attachments: true },
  writer: { builtin_tools: ["write_file"] },
  rememberer: { memory: true },
  librarian: { knowledge: ["handbook"] },
};

const TOOLS = `export const echo = {
  description: "Repeats a text.",
  input: { type: "object", properties: { text: { type: "string" } } },
  run: ({ text }) => text,
};`;

/** The cards, the model and the upstreams that the servers use, all on loopback. */
export async function setStage(report) {
  const tools = ["echo", "exit"];
  const model = await startModel(report);
  const upstream = await httpUpstream({ era: "both", tools, keep: true });
  const { home: folder, env, remove } = cleanEnvironment(model.env);
  const program = { command: process.execPath, args: [STDIO_MOCK, JSON.stringify({ tools })] };
  const servers = {
    pipe: { ...program, shared: true },
    old: { url: upstream.url, protocol_mode: "legacy", shared: true },
    new: { url: upstream.url, protocol_mode: "modern", shared: true },
    line: { url: upstream.url, protocol_mode: "legacy" },
    child: program,
  };
  let edition = 0;
  function editCards() {
    const body = `You help. Edition ${++edition}.`;
    const cards = Object.entries(CARDS).map(([name, fields]) => [`agents/${name}.md`, card(fields, body)]);
    // Renamed into place, or a server that is reloading could read half a card.
    for (const [path, text] of cards) {
      writeFiles(folder, { "draft.md": text });
      renameSync(join(folder, "draft.md"), join(folder, path));
    }
  }
  const prices = { "generic.scripted": { input: 1, output: 1 } };
  writeFiles(folder, {
    "agent-serve.yaml": JSON.stringify({ mcp: { servers }, prices }),
    "agents/tools.js": TOOLS,
    "handbook/keys.md": "# Keys\n\nThe spare key is in the lighthouse.\n",
  });
  editCards();

  async function close() {
    await Promise.all([model.close(), upstream.close()]);
    remove();
  }
  return { folder, env, orders: model.orders, upstream, editCards, close };
}
