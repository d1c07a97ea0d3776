import { call } from "../../support/http-calls.js";
import { webStage } from "../../support/web-stage.js";
import { card } from "../../support/workspace.js";

export const schemaCard = (properties, more) =>
  card({ description: "Takes a form.", tool_input_schema: { type: "object", properties, ...more } });

export const ORDER = {
  id: { type: "integer" },
  count: { type: "integer", maximum: 7, default: 3 },
  note: { type: "string", default: "none" },
  extra: { type: "object" },
};

export const lookTool = (description) => `export const look = {
  description: ${JSON.stringify(description)},
  input: { type: "object", properties: { at: { type: "string" } } },
  run: ({ at }) => (at === "much" ? "word ".repeat(1200) + "THE END" : "saw " + at),
};`;

const FILES = {
  "agent-serve.yaml": JSON.stringify({
    prices: { "generic.scripted": { input: 30, output: 150 } },
  }),
  "agents/order.md": schemaCard(ORDER),
  "agents/wordy.md": card({ description: `${"A long description. ".repeat(150)}Its last words.` }),
  "agents/scout.md": card({ description: "Looks around.", function_tools: ["look.js:look"] }, "You scout."),
  "agents/look.js": lookTool("Looks at a thing."),
  "agents/clerk.md": card({
    description: "Reads, writes and remembers.",
    ...{ attachments: true, memory: true, builtin_tools: ["write_file"], knowledge: ["handbook"] },
  }),
  "handbook/leave.md": "# Leave\n\nEverybody has 27 days of holiday.\n\n# Parking\n\nThere is none.\n",
  "agents/asker.md": card({ description: "Asks.", human_input: true }),
  "agents/pair.md": card({ type: "parallel", description: "Two at once.", fan_out: ["scout", "asker"] }, ""),
  "agents/teller.md": card({
    description: "Needs a second person.",
    ...{ function_tools: ["tools.js:erase"], approve: ["erase"], approvers: ["finance"] },
  }),
};

const calls = (name, ...list) => ({ toolCalls: list.map((given) => ({ name, arguments: given })) });

/** What the model does in each round, by the user's message. After the last, it answers as in `webStage`. */
const SCRIPTS = {
  twice: [calls("erase", { path: "first.txt" }), calls("erase", { path: "second.txt" })],
  both: [calls("erase", { path: "first.txt" }, { path: "second.txt" })],
  look: [calls("look", { at: "much" }), calls("look", { at: "little" })],
  report: [calls("write_file", { file_path: "/outputs/report.csv", content: "a,b\n1,2\n" })],
  remember: [calls("write_file", { file_path: "/memories/MEMORY.md", content: "Likes teal." })],
  holiday: [calls("search_knowledge", { query: "holiday", limit: 1 })],
  many: Array.from({ length: 10 }, (_, round) =>
    calls("look", ...Array.from({ length: 99 }, (_, at) => ({ at: `${round}.${at}` }))),
  ),
};

/** `webStage` with more agents. While `stage.before` is set, the model asks it first. */
export async function consoleStage(args) {
  function scripted({ messages }) {
    const asked = messages.findLastIndex(({ role }) => role === "user");
    const round = messages.slice(asked).filter(({ role }) => role === "assistant").length;
    return Object.hasOwn(SCRIPTS, messages[asked].content) ? SCRIPTS[messages[asked].content][round] : undefined;
  }
  const stage = await webStage(args, {
    files: FILES,
    reply: (request) => stage.before?.(request) ?? scripted(request),
  });
  /** Gives the run once it has ended or waits. It is in a conversation of its own, unless `body` says otherwise. */
  stage.run = async (agent, prompt, { token, ...body } = {}) => {
    const options = { token, body: { prompt, conversation_id: "new", ...body } };
    const { json } = await call(`${stage.url}/api/agents/${agent}/runs`, options);
    return { id: json.run_id, ...json };
  };
  stage.get = async (path, token) => (await call(`${stage.url}/api${path}`, { token })).json;
  stage.cancelAll = async (token) => {
    for (const state of ["queued", "running", "waiting"]) {
      const { runs } = await stage.get(`/runs?state=${state}`, token);
      for (const { id } of runs) await call(`${stage.url}/api/runs/${id}/cancel`, { body: {}, token });
    }
  };
  return stage;
}
