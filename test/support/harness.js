import { expect, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { silentLog } from "../../src/base/log.ts";
import { createHarness } from "../../src/harness/create-harness.ts";
import { ANONYMOUS } from "../../src/harness/harness.ts";
import { textOf } from "../../src/messages/messages.ts";
import { loadProject } from "../../src/project/load-project.ts";
import { scriptedModel } from "../../src/testing/index.ts";
import { card, workspace } from "./workspace.js";

/**
 * A harness in this process, on real card files and a scripted model. `cards` maps a name to its fields; each
 * card's instruction is its name, so that a script can tell who is asking. `again` opens another on the same files.
 */
export async function openHarness({ cards, script, files, config, flags, ...options }) {
  const model = await scriptedModel(script);
  onTestFinished(() => model.close());
  const cardFiles = Object.entries(cards).map(([name, { body = name, ...fields }]) => [
    `agents/${name}.md`,
    card(fields, body),
  ]);
  const folder = workspace({
    ...Object.fromEntries(cardFiles),
    ...(config && { "agent-serve.yaml": stringify(config) }),
    ...files,
  });
  const env = { ...model.env, AGENT_SERVE_AUTO_MODEL: "off", PATH: process.env.PATH };
  const load = () => loadProject({ workspace: folder, agentCards: ["agents"], model: model.model, env, ...flags });

  async function again(more = {}) {
    const project = await load();
    expect(project.errors).toEqual([]);
    const harness = createHarness({ project, log: silentLog, store: "memory", ...options, ...more });
    onTestFinished(() => harness.close());

    async function start(agent, message, request = {}) {
      const events = [];
      const question = gate();
      const onEvent = (event) => {
        events.push(event);
        if (event.type === "question") question.open(event.question);
      };
      const input = { arguments: typeof message === "string" ? { message } : message };
      const run = await harness.run({ agent, input, principal: ANONYMOUS, front: "library", onEvent, ...request });
      const ended = run.result.then((result) => ({ ...result, text: textOf(result.content) }));
      return { ...run, events, question: question.opened, ended };
    }
    const call = async (...args) => (await start(...args)).ended;
    return { harness, model, folder, load, again, start, call };
  }
  return again();
}

/** A promise that the test resolves. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export const never = () => new Promise(() => {});

/** A script that holds back its answers to the requests that `holds` picks. `asked` gives the first of those. */
export function heldScript(script, holds = () => true) {
  const [asked, go] = [gate(), gate()];
  const held = async (request) => {
    if (holds(request)) {
      asked.open(request);
      await go.opened;
    }
    return script(request);
  };
  return { script: held, asked: asked.opened, release: go.open };
}

export const calls = (name, args = {}) => ({ toolCalls: [{ name, arguments: args }] });

export const asker = (request) => request.messages[0].content.split("\n")[0];

export const last = (request) => request.messages.at(-1);

export const toolNames = (request) => (request.tools ?? []).map((tool) => tool.function.name);

/** The text of each message after the instruction. */
export const said = (request) => request.messages.slice(1).map(({ content }) => content);

/** A script that calls a tool, and then answers with what the tool gave. */
export const callThenRelay = (name, args) => (request) =>
  last(request).role === "tool" ? `got ${last(request).content}` : calls(name, args);

/** Throws unless each call is followed by its result, and each result follows its call. */
export function expectValidHistory({ messages }) {
  let open = [];
  for (const message of messages) {
    if (message.role === "tool") expect(open.shift()).toBe(message.tool_call_id);
    else {
      expect(open).toEqual([]);
      open = (message.tool_calls ?? []).map(({ id }) => id);
    }
  }
  expect(open).toEqual([]);
}
