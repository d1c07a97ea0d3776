import { once } from "node:events";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { serveHttp } from "./serve.js";
import { card, newFolder, removeFolder, writeFiles } from "./workspace.js";

export const FORECAST = { summary: "Mild", days: [{ day: "Monday", high: 18 }] };

const FILES = {
  "agents/helper.md": card({
    description: "Answers questions.",
    default: true,
    function_tools: ["tools.js:erase"],
    approve: ["erase"],
    human_input: true,
  }),
  "agents/weather.md": card(
    {
      description: "Gives a forecast.",
      tool_input_schema: {
        type: "object",
        properties: {
          location: { type: "string", minLength: 1, description: "A city." },
          days: { type: "integer", minimum: 1, maximum: 7, default: 3 },
          units: { enum: ["metric", "imperial"] },
        },
        required: ["location"],
      },
      tool_output_schema: {
        type: "object",
        properties: { summary: { type: "string" }, days: { type: "array", items: { $ref: "#/$defs/day" } } },
        required: ["summary", "days"],
        $defs: { day: { type: "object", properties: { day: { type: "string" }, high: { type: "number" } } } },
      },
    },
    "You forecast.",
  ),
  "agents/payroll.md": card({ description: "Knows salaries.", required_scopes: ["hr:read"] }),
  "agents/plain.md": card({ description: "Has no tools." }),
  "agents/relay.md": card({ type: "chain", description: "Asks two in turn.", sequence: ["plain", "helper"] }, ""),
  "agents/tools.js": `export const erase = {
    description: "Erases a file.",
    input: { type: "object", properties: { path: { type: "string" } } },
    run: ({ path }) => "erased " + path,
  };`,
};

/** The user's message says what the model does. Any other is echoed, with its number in the conversation. */
const CUES = {
  erase: () => ({ toolCalls: [{ name: "erase", arguments: { path: "notes.txt" } }] }),
  question: () => ({ toolCalls: [{ name: "__human_input", arguments: { question: "Which colour?" } }] }),
  fail: () => ({ status: 400, body: { error: { message: "The model is unwell." } } }),
  hang: ({ signal }) => once(signal, "abort").then(() => "Too late."),
};

function reply(request, ownReply) {
  const own = ownReply?.(request);
  if (own !== undefined) return own;
  const { messages } = request;
  const { role, content } = messages.at(-1);
  if (role === "tool") return `The tool said: ${content}`;
  if (messages[0].content.includes("You forecast.")) return JSON.stringify(FORECAST);
  if (Object.hasOwn(CUES, content)) return CUES[content](request);
  return `Message ${messages.filter((message) => message.role === "user").length}: ${content}`;
}

/**
 * The command, serving one agent of each kind that HTTP callers meet, until `close`. `through` gives the URL at
 * which it reaches the model. `files` are added to the workspace, and `reply` answers before the cues do.
 */
export async function webStage(args = [], { env, files, reply: ownReply, through = (url) => url } = {}) {
  const folder = newFolder();
  writeFiles(folder, { ...FILES, ...files });
  const model = await scriptedModel((request) => reply(request, ownReply));
  const options = {
    cwd: folder,
    env: { ...model.env, GENERIC_BASE_URL: await through(model.url), ...env },
    keep: true,
  };
  const words = ["--agent-cards", "agents", "--model", model.model, ...args];
  let server = await serveHttp(words, options);
  /** Starts the server again on its port, once `whileDown` is done. */
  async function restart(whileDown, signal) {
    await server.stop(signal);
    await whileDown().finally(async () => {
      server = await serveHttp([...words, "--port", new URL(server.url).port], options);
    });
  }
  async function close() {
    await server.stop();
    await model.close();
    removeFolder(folder);
  }
  return { url: server.url, server, model, folder, restart, close };
}
