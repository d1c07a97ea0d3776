import { describe, expect, test } from "vitest";
import { baseUrl } from "../../src/models/provider-settings.ts";
import { PROVIDERS } from "../../src/project/config/providers.ts";
import { workspace } from "../support/workspace.js";
import { asker, chatStream, choice, mockProvider, modelsWith } from "./support.js";

const ok = () => chatStream({ content: "ok" });
const listing = (...ids) => ({ body: { data: ids.map((id) => ({ id })) } });

describe("with no model named", () => {
  async function choosing(handle, env, providers) {
    const { url, requests } = await mockProvider(handle);
    return {
      ...modelsWith({ env: { AGENT_SERVE_AUTO_MODEL: undefined, OLLAMA_HOST: url, ...env }, providers }),
      requests,
    };
  }

  test.each([
    [{ OPENAI_API_KEY: "k", ANTHROPIC_API_KEY: "k" }, {}, "anthropic.claude-sonnet-5", "ANTHROPIC_API_KEY is set"],
    [{ GEMINI_API_KEY: "k", ANTHROPIC_API_KEY: " " }, {}, "google.gemini-3.5-flash", "GEMINI_API_KEY is set"],
    [
      {},
      { anthropic: { api_key: "<your-api-key-here>" }, groq: { api_key: "k", default_model: "m" } },
      "groq.m",
      "groq.api_key is set",
    ],
  ])("a provider that has a key comes first (%j)", async (env, providers, model, reason) => {
    const { models, requests } = await choosing(() => listing("qwen3"), env, providers);
    expect(await models.automatic()).toEqual({ model, reason });
    expect(requests).toEqual([]);
  });

  test("a running Ollama comes next, with a model that it has and that can chat", async () => {
    const { models, requests } = await choosing(() => listing("nomic-embed-text", "qwen3:8b"));
    expect(await models.get(choice(undefined))).toMatchObject({ provider: "generic", name: "qwen3:8b" });
    expect((await models.automatic()).reason).toContain("127.0.0.1");
    expect(requests.map((request) => request.url)).toEqual(["/v1/models"]);
  });

  test("the local model comes last, and choosing it downloads nothing", async () => {
    const hub = await mockProvider(() => ({ status: 404 }));
    const { models } = await choosing(() => listing(), { HF_ENDPOINT: hub.url });
    expect(await models.get(choice(undefined))).toMatchObject({ provider: "local" });
    expect(await models.check(choice(undefined), { connect: false })).toBeUndefined();
    expect(hub.requests).toEqual([]);
  });

  test("the error says what to set, and an Ollama that starts later is found", async () => {
    const { models } = await choosing(({ number }) => (number === 1 ? { status: 503 } : listing("late")), {
      AGENT_SERVE_AUTO_MODEL: "keys, ollama",
    });
    await expect(models.get(choice(undefined))).rejects.toMatchObject({
      code: "no_model",
      message: expect.stringMatching(/API_KEY.*--model/),
    });
    expect((await models.automatic()).model).toBe("generic.late");
  });

  test("the choice can be turned off, and a card's fallback then serves", async () => {
    const { models } = modelsWith({ env: { AGENT_SERVE_AUTO_MODEL: "off", OPENAI_API_KEY: "k" } });
    await expect(models.automatic()).rejects.toThrow("No model is set");
    expect((await models.get(choice(undefined, { fallbackModels: ["slow"] }))).name).toBe("slow");
  });

  test.each([
    ["0.0.0.0", "http://127.0.0.1:11434/v1"],
    [":8080", "http://127.0.0.1:8080/v1"],
    ["[::1]", "http://[::1]:11434/v1"],
    ["https://ollama.test/", "https://ollama.test/v1"],
  ])("OLLAMA_HOST=%s means %s", (OLLAMA_HOST, url) => {
    expect(baseUrl("generic", PROVIDERS.get("generic"), {}, { OLLAMA_HOST })).toBe(url);
  });
});

describe("keys", () => {
  test("a missing key fails the call, not the start, and says what to set", async () => {
    const ask = await asker("sonnet");
    await expect(ask()).rejects.toMatchObject({
      code: "missing_key",
      message: expect.stringContaining("ANTHROPIC_API_KEY"),
    });
  });

  test("the caller's token is used for hf models alone, and for that caller alone", async () => {
    const { url, requests } = await mockProvider(ok);
    const HF_HOME = workspace({ token: "hub-login\n" });
    const env = { HF_BASE_URL: url, GENERIC_BASE_URL: url, HF_HOME, HF_DEFAULT_PROVIDER: "groq" };
    const [hf, other] = [await asker("hf.a/b", { env }), await asker("generic.c", { env })];
    const caller = { huggingFaceToken: "lent" };
    await hf("Hi", { caller });
    await hf();
    await other("Hi", { caller });
    expect(requests.map(({ body, headers }) => `${body.model} ${headers.authorization}`)).toEqual([
      "a/b:groq Bearer lent",
      "a/b:groq Bearer hub-login",
      "c Bearer ollama",
    ]);
  });

  test("an overlay beats an alias, and its endpoint is not sent the provider's key", async () => {
    const { url, requests } = await mockProvider(ok);
    const modelOverlays = {
      sonnet: { model: "groq.mine?temp=1&top_k=2", baseUrl: url, apiKey: "", headers: { a: "b" }, contextWindow: 4096 },
    };
    const ask = await asker("sonnet?temp=0", { modelOverlays, env: { GROQ_API_KEY: "real-key" } });
    await ask();
    expect(ask.model.contextWindow).toBe(4096);
    expect(requests[0]).toMatchObject({
      body: { model: "mine", temperature: 0, top_k: 2 },
      headers: { a: "b", authorization: "Bearer none" },
    });
  });
});

test.each([
  ["passthrough", {}, undefined],
  ["sonet", {}, "Did you mean"],
  ["gpt-4.1", {}, "OPENAI_API_KEY"],
  ["gpt-4.1", { env: { OPENAI_API_KEY: "“sk-abc”" } }, "OPENAI_API_KEY holds a character"],
  ["generic.a", { env: { GENERIC_BASE_URL: "localhost:1" } }, "GENERIC_BASE_URL"],
  ["sonnet", { providers: { anthropic: { cache_mode: "always" } } }, "anthropic.cache_mode"],
  ["azure", {}, "azure.default_model"],
  ["amazon.nova-lite-v1:0", { providers: { bedrock: { region: "a.example/" } } }, "not the name of a region"],
  ["codexplan", {}, "responses.<model>"],
  ["gemini", { providers: { google: { vertex_ai: { enabled: true, access_token: "t" } } } }, "vertex_ai.project_id"],
  ["langchain.gpt-4.1", {}, "defineAgent"],
  ["local.models/gone.gguf", {}, "There is no file"],
])("checking %s with %j finds: %s", async (model, settings, problem) => {
  const found = await modelsWith(settings).models.check(choice(model), { connect: false });
  expect(found).toEqual(problem && expect.stringContaining(problem));
});

const PAGE = { body: "<html>Welcome</html>" };

test.each([
  [[{ status: 200 }], undefined],
  [[{ status: 401 }], expect.stringContaining("401")],
  [[{ status: 404 }, { status: 400 }], undefined],
  [[{ status: 404 }, { status: 404, body: { error: "model '' not found" } }], undefined],
  [[{ status: 404 }, { status: 401 }], expect.stringContaining("401")],
  [[{ status: 404 }, { status: 404 }], expect.stringMatching(/no model API.*ends in \/v1/)],
  [[PAGE, PAGE], expect.stringContaining("no model API")],
])("checking with a connection that answers %j spends no tokens", async (answers, problem) => {
  const { url, requests } = await mockProvider(({ number }) => answers[number - 1]);
  const { models } = modelsWith({ env: { GENERIC_BASE_URL: url } });
  expect(await models.check(choice("generic.a"), { connect: true })).toEqual(problem);
  expect(requests.map(({ url, raw }) => url + raw)).toEqual(
    ["/models", "/chat/completions{}"].slice(0, answers.length),
  );
});

test.each([
  ["haiku", {}, 200_000],
  ["claude-3-5-haiku-latest", {}, 200_000],
  ["sonnet", {}, 1_000_000],
  ["openrouter.openai/gpt-4o", {}, 128_000],
  ["generic.gpt-oss", {}, undefined],
  ["generic.a", { generic: { context_window: "8192" } }, 8192],
  ["sonnet?context=50k", {}, 50_000],
])("the context window of %s with %j is %s", async (model, providers, tokens) => {
  expect((await asker(model, { providers })).model.contextWindow).toBe(tokens);
});

test("an option that a provider lacks is not ignored silently", async () => {
  const { models, warnings } = modelsWith();
  await models.check(choice("generic.a?web_search=on"), { connect: false });
  expect(warnings).toEqual(["generic.a: web_search has no effect here."]);
});
