import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { EventStreamCodec } from "@smithy/core/event-streams";
import { onTestFinished } from "vitest";
import { userMessage } from "../../src/messages/messages.ts";
import { createModels } from "../../src/models/create-models.ts";
import { listenInTest } from "../support/loopback.js";

/** The models of a project with these settings, and what they warned of. */
export function modelsWith({ env = {}, providers = {}, modelOverlays = {}, prices = {}, retries = 2, workspace } = {}) {
  const warnings = [];
  const log = { debug() {}, info() {}, error() {}, warn: (message) => warnings.push(message) };
  const config = { providers, modelOverlays, prices, llmRetries: retries };
  const models = createModels({ config, env: { AGENT_SERVE_AUTO_MODEL: "off", ...env }, workspace, log });
  onTestFinished(() => models.close());
  return { models, warnings };
}

export function choice(model, more = {}) {
  return { model, fallbackModels: [], requestParams: {}, ...more };
}

/** A function that asks one model: `ask("Hi")`, or `ask(messages, { tools })`. */
export async function asker(name, { card, ...settings } = {}) {
  const { models, warnings } = modelsWith(settings);
  const model = await models.get(choice(name, card));
  const ask = (input = "Hi", more = {}) => {
    const messages = typeof input === "string" ? [userMessage(input)] : input;
    return model.generate({ system: "You help.", messages, tools: [], signal: new AbortController().signal, ...more });
  };
  return Object.assign(ask, { model, warnings });
}

/**
 * A provider on loopback. `handle({ body, headers, url, number, response })` gives a list of events, or
 * `{ status, body, headers }`, or nothing if it answers by itself. If it throws, the answer is a 400.
 */
export async function mockProvider(handle) {
  const requests = [];
  const server = createServer(async (incoming, response) => {
    const raw = await text(incoming);
    const request = { body: raw && JSON.parse(raw), raw, headers: incoming.headers, url: incoming.url };
    const number = requests.push(request);
    let answer;
    try {
      answer = await handle({ ...request, number, response });
    } catch (error) {
      answer = { status: 400, body: { error: { message: error.message } } };
    }
    if (Array.isArray(answer)) response.writeHead(200, EVENT_STREAM).end(answer.map(event).join(""));
    else if (answer) {
      const { status = 200, headers, body = {} } = answer;
      response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
    }
  });
  return { url: await listenInTest(server), requests, server };
}

export const EVENT_STREAM = { "content-type": "text/event-stream; charset=utf-8" };

/** An event of Bedrock's binary stream. */
export function bedrockFrame([type, payload]) {
  const kind = type.endsWith("Exception") ? "exception" : "event";
  const headers = {
    ":message-type": { type: "string", value: kind },
    [`:${kind}-type`]: { type: "string", value: type },
  };
  const codec = new EventStreamCodec(String, (text) => Buffer.from(text));
  return codec.encode({ headers, body: Buffer.from(JSON.stringify(payload)) });
}

export function event(data) {
  return `${data.type ? `event: ${data.type}\n` : ""}data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`;
}

export function chunk(delta, finish_reason = null) {
  return { choices: [{ index: 0, delta, finish_reason }] };
}

export function chatStream(...deltas) {
  return [...deltas.map((delta) => chunk(delta)), chunk({}, "stop"), "[DONE]"];
}

/** An `asker` for the generic provider, in front of a mock. */
export async function generic(handle, { query = "", env, ...settings } = {}) {
  const { url, requests, server } = await mockProvider(handle);
  const ask = await asker(`generic.mock${query}`, { env: { GENERIC_BASE_URL: url, ...env }, ...settings });
  return Object.assign(ask, { requests, server });
}

export const ADD = {
  name: "add",
  description: "Adds.",
  inputSchema: { type: "object", properties: { n: { type: "number" } } },
};

export const PNG = { type: "image", mimeType: "image/png", data: Buffer.alloc(300_000, 7).toString("base64") };

/** The history after `reply`, with a result for each of its calls. It passes through JSON, as a stored one does. */
export function answered({ message }, ...results) {
  const answers = message.toolCalls.map(({ id, name }, index) => ({
    role: "tool",
    callId: id,
    name,
    content: [{ type: "text", text: `result ${index}` }],
    ...results[index],
  }));
  return JSON.parse(JSON.stringify([userMessage("Hi"), message, ...answers]));
}
