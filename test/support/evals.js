import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import { loadEvals, scriptedModel } from "../../src/testing/index.ts";

/** The text of a test file. */
export const suite = (tests, fields = {}) => stringify({ ...fields, tests });

export const textIn = ({ content }) =>
  typeof content === "string" ? content : (content ?? []).map(({ text }) => text).join("");

/** Calls the tools that the message lists as JSON, one in each round, then says what they gave. Echoes any other. */
export function obedient({ messages }) {
  const last = messages.findLastIndex(({ role }) => role === "user");
  const message = textIn(messages[last]);
  if (!message.startsWith("[[")) return message;
  const results = messages.slice(last).filter(({ role }) => role === "tool");
  const [name, given] = JSON.parse(message)[results.length] ?? [];
  return name ? { toolCalls: [{ name, arguments: given }] } : results.map(textIn).join(" | ");
}

export const calling = (...calls) => JSON.stringify(calls);

export async function model(script = obedient) {
  const started = await scriptedModel(script);
  onTestFinished(() => started.close());
  return started;
}

/** Runs a folder's tests through `agent-serve/testing`. Gives "passed" or the failure, for each in order. */
export async function outcomes(workspace, { scripted, env, ...options } = {}) {
  const evals = await loadEvals({
    workspace,
    agentCards: "agents",
    env: { AGENT_SERVE_AUTO_MODEL: "off", ...scripted?.env, ...env },
    model: scripted?.model,
    ...options,
  });
  const outcomeOf = ({ run }) =>
    run().then(
      () => "passed",
      ({ message }) => message,
    );
  return Promise.all(evals.tests.map(outcomeOf)).finally(evals.close);
}
