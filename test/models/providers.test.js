import assert from "node:assert";
import { expect, test } from "vitest";
import { textOf } from "../../src/messages/messages.ts";
import { isRemote, PROVIDERS, spanNameOf } from "../../src/project/config/providers.ts";
import { ADD, answered, asker, chatStream, mockProvider } from "./support.js";

const gemini = (finishReason = "STOP") => [{ candidates: [{ content: { parts: [{ text: "ok" }] }, finishReason }] }];
const output = [{ type: "message", role: "assistant", content: [{ type: "output_text", text: "ok" }] }];
const OK = {
  GOOGLE: gemini(),
  ANTHROPIC: { body: { content: [{ type: "text", text: "ok" }], stop_reason: "end_turn" } },
  XAI: { body: { status: "completed", output } },
  OPENAI: chatStream({ content: "ok" }),
  GROQ: chatStream({ content: "ok" }),
};
const error = (status, fields, headers) => ({
  status,
  body: { error: fields },
  headers: { "retry-after": "0", ...headers },
});
const said = async (reply) => textOf((await reply).message.content);

/** What `refuse` gives or throws is the answer. If it gives nothing, the provider answers "ok". */
async function hosted(model, prefix, refuse = () => {}, { env, ...settings } = {}) {
  const { url, requests } = await mockProvider((request) => refuse(request) ?? OK[prefix]);
  const own = { [`${prefix}_BASE_URL`]: url, [`${prefix}_API_KEY`]: "key-1234", ...env };
  return Object.assign(await asker(model, { env: own, retries: 1, ...settings }), { requests, url });
}

const FORMATS = { chat: OK.OPENAI, responses: OK.XAI, anthropic: OK.ANTHROPIC, google: OK.GOOGLE };

test.each([...PROVIDERS].filter(([, entry]) => isRemote(entry) && !entry.cloud))(
  "%s answers in its format, at the address and with the key of its variables",
  async (provider, { api, baseUrlVariable, keyVariables }) => {
    const { url, requests } = await mockProvider(() => FORMATS[api]);
    const ask = await asker(`${provider}.m`, { env: { [baseUrlVariable]: url, [keyVariables[0]]: "key-1234" } });
    expect(await said(ask())).toBe("ok");
    expect(Object.values(requests[0].headers).join()).toContain("key-1234");
  },
);

const outputSchema = { type: "object", properties: { n: { type: ["number", "null"] } } };
const BARE = "Request contains an invalid argument.";

test.each([
  ["gemini", "GOOGLE", (body) => body.generationConfig.responseJsonSchema, BARE],
  ["sonnet", "ANTHROPIC", (body) => body.output_config, "Schemas contains too many parameters with union types (17)."],
])("an output schema that is too much for %s is left to the instruction", async (model, prefix, enforced, message) => {
  const ask = await hosted(model, prefix, ({ body }) => assert(!enforced(body), message));
  expect(await said(ask("Hi", { outputSchema }))).toBe("ok");
  expect(ask.requests[1].raw).toContain("JSON Schema");
  expect(ask.warnings).toEqual([expect.stringContaining("output schema")]);
});

test("Gemini's bare 400 has a tool's constraints sent as words, and is an error where nothing can be given up", async () => {
  const tool = {
    ...ADD,
    inputSchema: { type: "object", properties: { n: { type: "array", items: {}, maxItems: 5000 } } },
  };
  const ask = await hosted("gemini", "GOOGLE", ({ raw }) =>
    assert(!raw.includes('"maxItems"') && !raw.includes("Bad"), BARE),
  );
  expect(await said(ask("Hi", { tools: [tool] }))).toBe("ok");
  await expect(ask("Bad")).rejects.toThrow("invalid argument");
});

const quota = (quotaId) => ({
  message: "You exceeded your current quota",
  details: [{ violations: [{ quotaId }] }, { retryDelay: "0s" }],
});

test.each([
  ["408", "openai", "OPENAI", error(408, { message: "Timeout" })],
  ["409", "sonnet", "ANTHROPIC", error(409, { message: "Conflict" })],
  ["x-should-retry", "openai", "OPENAI", error(400, { message: "Odd" }, { "x-should-retry": "true" })],
  ["MALFORMED_RESPONSE", "gemini", "GOOGLE", gemini("MALFORMED_RESPONSE")],
  ["a quota for the minute", "gemini", "GOOGLE", error(429, quota("GenerateRequestsPerMinutePerProjectPerModel"))],
])("%s is retried", async (_, model, prefix, failure) => {
  const ask = await hosted(model, prefix, ({ number }) => (number === 1 ? failure : undefined));
  expect([await said(ask()), ask.requests.length]).toEqual(["ok", 2]);
});

test.each([
  ["gemini", "GOOGLE", quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier")],
  ["groq", "GROQ", { message: "Rate limit reached on tokens per day (TPD): Limit 200000" }],
])("when the daily quota of %s is spent, the fallback answers at once", async (model, prefix, fields) => {
  const ask = await hosted(model, prefix, () => error(429, fields), { card: { fallbackModels: ["passthrough"] } });
  expect([(await ask()).model, ask.requests.length]).toEqual(["test.passthrough", 1]);
  expect(ask.warnings).toEqual([expect.stringContaining("quota for the day")]);
});

test("the phase of a message goes back, also where no reasoning does", async () => {
  const items = [
    { type: "reasoning", id: "rs_1", summary: [] },
    { ...output[0], id: "msg_1", phase: "commentary" },
    { type: "function_call", id: "fc_1", call_id: "a", name: "add", arguments: "{}" },
  ];
  const ask = await hosted("xai", "XAI", () => ({ body: { status: "completed", output: items } }));
  await ask(answered(await ask()));
  expect(ask.requests[1].body.input.slice(1, 3)).toEqual([
    { type: "message", role: "assistant", content: "ok", phase: "commentary" },
    { type: "function_call", call_id: "a", name: "add", arguments: "{}" },
  ]);
});

test("a Responses server that calls a reply at the limit complete is believed only if it can say otherwise", async () => {
  const atLimit = (more) => () => ({ body: { status: "completed", output, usage: { output_tokens: 9 }, ...more } });
  await expect((await hosted("xai?max_tokens=9", "XAI", atLimit()))()).rejects.toThrow("cut off");
  expect(await said((await hosted("xai?max_tokens=9", "XAI", atLimit({ incomplete_details: null })))())).toBe("ok");
});

test("a key of several workspaces is told how to name one, and ANTHROPIC_CUSTOM_HEADERS does so", async () => {
  const refuse = ({ headers }) =>
    assert(headers["anthropic-workspace-id"], "must include the anthropic-workspace-id header");
  await expect((await hosted("sonnet", "ANTHROPIC", refuse))()).rejects.toThrow("Set ANTHROPIC_CUSTOM_HEADERS");

  const env = { ANTHROPIC_CUSTOM_HEADERS: "Anthropic-Workspace-Id: wrk_1\r\n\r\nX-Url:http://a:1\nX-Team: env\n" };
  const providers = { anthropic: { default_headers: { "x-team": "block" } } };
  const ask = await hosted("sonnet", "ANTHROPIC", refuse, { env, providers });
  await ask();
  expect(ask.requests[0].headers).toMatchObject({
    "anthropic-workspace-id": "wrk_1",
    "x-url": "http://a:1",
    "x-team": "block",
  });

  const modelOverlays = { mine: { model: "anthropic.m", baseUrl: ask.url, apiKey: "", headers: {} } };
  await expect((await asker("mine", { env, modelOverlays }))()).rejects.toThrow("must include");
  await expect(asker("sonnet", { env: { ANTHROPIC_CUSTOM_HEADERS: "no colon" } })).rejects.toThrow("Name: value");
});

test.each([
  ["sonnet", "ANTHROPIC", ["min_p", "presence_penalty", "repetition_penalty", "response_format"]],
  ["gemini", "GOOGLE", ["min_p", "repetition_penalty", "metadata", "response_format"]],
  ["xai", "XAI", ["top_k", "min_p", "presence_penalty", "repetition_penalty", "stop_sequences"]],
  ["openai", "OPENAI", []],
])("each parameter that %s has no field for is reported once", async (model, prefix, reported) => {
  const requestParams = {
    ...{ temperature: 0, topK: 5, minP: 0, presencePenalty: 1, repetitionPenalty: 1.1, stopSequences: ["END"] },
    ...{ metadata: { user: "a" }, responseFormat: { type: "json_object" } },
  };
  const ask = await hosted(model, prefix, undefined, { card: { requestParams } });
  await ask();
  await ask();
  expect(ask.warnings.map((warning) => /(\w+) has no effect/.exec(warning)[1])).toEqual(reported);
});

test("reasoning that max_tokens leaves no room for is reported", async () => {
  const ask = await hosted("haiku?reasoning=high&max_tokens=500", "ANTHROPIC");
  await ask();
  expect([ask.requests[0].body.thinking, ask.warnings]).toEqual([undefined, [expect.stringContaining("above 1024")]]);
});

test("no short name of Gemini means a model that has been shut down", async () => {
  const models = await Promise.all(["gemini2", "gemini25", "gemini25pro", "gemini3"].map((name) => asker(name)));
  const [flash, pro] = ["gemini-3.5-flash", "gemini-3.1-pro-preview"];
  expect(models.map(({ model }) => model.name)).toEqual([flash, flash, pro, pro]);
});

test("providers have the names of OpenTelemetry's conventions in spans", () => {
  const names = ["mistral", "bedrock", "vertex", "responses", "groq"].map(spanNameOf);
  expect(names).toEqual(["mistral_ai", "aws.bedrock", "gcp.vertex_ai", "openai", "groq"]);
});
