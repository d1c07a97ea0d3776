import { createHash, createHmac } from "node:crypto";
import { describe, expect, test } from "vitest";
import { textOf, userMessage } from "../../src/messages/messages.ts";
import { workspace } from "../support/workspace.js";
import { ADD, answered, asker, bedrockFrame, chatStream, choice, mockProvider, modelsWith, PNG } from "./support.js";

// Every test gives its credentials and a loopback address. The clouds' libraries are stand-ins in the workspace, and
// the real ones are not installed, so nothing here can reach a credential chain or a metadata server.
const withLibrary = (name, source) => workspace({ [`node_modules/${name}/index.js`]: source });
const said = async (reply) => textOf((await reply).message.content);

describe("Bedrock", () => {
  const delta = (contentBlockIndex, delta) => ["contentBlockDelta", { contentBlockIndex, delta }];
  const usage = { inputTokens: 10, outputTokens: 5, cacheReadInputTokens: 100, cacheWriteInputTokens: 20 };
  const ending = (stopReason) => [
    ["messageStop", { stopReason }],
    ["metadata", { usage }],
  ];
  const ok = () => [delta(0, { text: "ok" }), ...ending("end_turn")];
  const KEYS = {
    AWS_ACCESS_KEY_ID: "AKIDTEST",
    AWS_SECRET_ACCESS_KEY: "secret-of-test",
    AWS_SESSION_TOKEN: "session-1",
  };
  const HAIKU = "us.anthropic.claude-haiku-4-5-20251001-v1:0";

  /** `handle` gives events, or bytes. They are sent seven bytes at a time, so that frames are cut anywhere. */
  async function bedrock(handle, { model = `bedrock.${HAIKU}`, block, env = KEYS, ...settings } = {}) {
    const { url, requests } = await mockProvider(async (request) => {
      const answer = handle(request);
      if (answer.status) return answer;
      const bytes = Buffer.isBuffer(answer) ? answer : Buffer.concat(answer.map(bedrockFrame));
      request.response.writeHead(200, { "content-type": "application/vnd.amazon.eventstream" });
      for (let at = 0; at < bytes.length; at += 7) request.response.write(bytes.subarray(at, at + 7));
      request.response.end();
    });
    const providers = { bedrock: { base_url: url, region: "eu-west-1", ...block } };
    return Object.assign(await asker(model, { providers, env, retries: 0, ...settings }), { requests });
  }

  /** Signature Version 4, from AWS's description of it. */
  function signatureOf({ url, headers, raw }, secret) {
    const [, scope, names] = /Credential=\w+\/(\S+), SignedHeaders=(\S+),/.exec(headers.authorization);
    const hash = (text) => createHash("sha256").update(text).digest("hex");
    const lines = names.split(";").map((name) => `${name}:${headers[name]}\n`);
    const canonical = ["POST", url.replaceAll("%", "%25"), "", lines.join(""), names, hash(raw)].join("\n");
    const text = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hash(canonical)].join("\n");
    const sign = (key, part) => createHmac("sha256", key).update(part).digest();
    return [...scope.split("/"), text].reduce(sign, `AWS4${secret}`).toString("hex");
  }

  test("a turn with a tool is signed, streamed, priced, and brings its signed reasoning along", async () => {
    const first = [
      delta(0, { reasoningContent: { text: "Hm." } }),
      delta(0, { reasoningContent: { signature: "S" } }),
      delta(1, { text: "Sčítám." }),
      ["contentBlockStart", { contentBlockIndex: 2, start: { toolUse: { toolUseId: "t1", name: "add" } } }],
      delta(2, { toolUse: { input: '{"n":' } }),
      delta(2, { toolUse: { input: "1}" } }),
      ...ending("tool_use"),
    ];
    const ask = await bedrock(({ number }) => (number === 1 ? first : ok()), { model: `${HAIKU}?reasoning=2000` });
    const [deltas, spent] = [[], []];
    const listeners = {
      onDelta: ({ type, text }) => deltas.push(`${type}:${text}`),
      onUsage: (each) => spent.push(each),
    };
    const reply = await ask("Hi", { tools: [ADD], ...listeners });
    expect(reply.message.toolCalls).toEqual([{ id: "t1", name: "add", arguments: { n: 1 } }]);
    expect(deltas).toEqual(["thought:Hm.", "text:Sčítám."]);
    const costUsd = expect.closeTo((1.1 * (10 + 100 * 0.1 + 20 * 1.25 + 5 * 5)) / 1e6, 10);
    expect(spent).toEqual([{ inputTokens: 130, outputTokens: 5, cachedTokens: 100, cacheWriteTokens: 20, costUsd }]);

    expect(await said(ask(answered(reply, { content: [PNG] }), { tools: [ADD] }))).toBe("ok");
    const request = ask.requests[1];
    expect(request.url).toBe("/model/us.anthropic.claude-haiku-4-5-20251001-v1%3A0/converse-stream");
    expect(request.headers["x-amz-security-token"]).toBe("session-1");
    expect(request.headers.authorization).toMatch(/Credential=AKIDTEST\/\d{8}\/eu-west-1\/bedrock\/aws4_request/);
    expect(request.headers.authorization).toContain(`Signature=${signatureOf(request, KEYS.AWS_SECRET_ACCESS_KEY)}`);
    const cachePoint = { cachePoint: { type: "default" } };
    expect(request.body).toMatchObject({
      system: [{ text: "You help." }, cachePoint],
      toolConfig: { tools: [{ toolSpec: { name: "add", inputSchema: { json: ADD.inputSchema } } }] },
      additionalModelRequestFields: { thinking: { type: "enabled", budget_tokens: 2000 } },
      messages: [
        { role: "user", content: [{ text: "Hi" }, cachePoint] },
        {
          role: "assistant",
          content: [
            { reasoningContent: { reasoningText: { text: "Hm.", signature: "S" } } },
            { text: "Sčítám." },
            { toolUse: { toolUseId: "t1", name: "add", input: { n: 1 } } },
          ],
        },
        { role: "user", content: [{ toolResult: { toolUseId: "t1" } }, {}, { image: { format: "png" } }, cachePoint] },
      ],
    });
  });

  test("another maker's model gets a plain request, and an API key replaces the signature", async () => {
    const env = { ...KEYS, AWS_BEARER_TOKEN_BEDROCK: "key-1234" };
    const ask = await bedrock(ok, { model: "amazon.nova-lite-v1:0?max_tokens=9", env });
    await ask("Hi", { tools: [{ ...ADD, description: "" }], toolChoice: "required" });
    expect(ask.requests[0].headers.authorization).toBe("Bearer key-1234");
    expect(ask.requests[0].body).toEqual({
      system: [{ text: "You help." }],
      messages: [{ role: "user", content: [{ text: "Hi" }] }],
      inferenceConfig: { maxTokens: 9 },
      toolConfig: {
        tools: [{ toolSpec: { name: "add", description: "add", inputSchema: { json: ADD.inputSchema } } }],
        toolChoice: { any: {} },
      },
    });
  });

  const whole = Buffer.concat(ok().map(bedrockFrame));
  test.each([
    ["cut off", [delta(0, { text: "a" }), ...ending("max_tokens")]],
    ["content filter", [delta(0, { text: "Blocked." }), ...ending("guardrail_intervened")]],
    ["context window", ending("model_context_window_exceeded")],
    ["malformed_tool_use", ending("malformed_tool_use")],
    ["broke off", [delta(0, { text: "a" })]],
    ["broke off", whole.subarray(0, -3)],
    ["damaged frame", Buffer.concat([whole.subarray(0, 20), Buffer.from("x"), whole.subarray(21)])],
    ["damaged frame", Buffer.alloc(8)],
    ["Bad field", [["validationException", { message: "Bad field" }]]],
    ["403: Expired [redacted]. Check AWS_ACCESS", { status: 403, body: { message: "Expired session-1" } }],
  ])("a reply that is no answer fails with its cause: %s", async (cause, answer) => {
    await expect((await bedrock(() => answer))()).rejects.toThrow(cause);
  });

  test("throttling inside a stream is retried, and a refused option is left out", async () => {
    const ask = await bedrock(
      ({ body, number }) => {
        if (number === 1)
          return [["throttlingException", { message: "Too many tokens, please wait before trying again." }]];
        const message = "This model doesn't support the stopSequences field. Remove stopSequences and try again.";
        return body.inferenceConfig.stopSequences ? { status: 400, body: { message } } : ok();
      },
      { retries: 1, card: { requestParams: { stopSequences: ["END"] } } },
    );
    expect(await said(ask())).toBe("ok");
    expect(ask.warnings).toEqual([expect.stringContaining("Retry 1"), expect.stringContaining("stop_sequences")]);
  });

  test("a profile goes to AWS's library, which is asked for keys before each request", async () => {
    const library = `let n = 0; exports.defaultProvider = ({ profile }) => async () => {
      if (++n > 2) throw new Error("Token is expired");
      return { accessKeyId: profile + n, secretAccessKey: "s" };
    };`;
    const workspace = withLibrary("@aws-sdk/credential-provider-node", library);
    const ask = await bedrock(ok, { block: { profile: "work" }, workspace });
    await ask();
    await ask();
    expect(ask.requests.map(({ headers }) => /Credential=(\w+)/.exec(headers.authorization)[1])).toEqual([
      "work1",
      "work2",
    ]);
    await expect(ask()).rejects.toMatchObject({
      code: "missing_key",
      message: expect.stringMatching(/expired.*aws sso login/),
    });
  });
});

describe("Vertex AI", () => {
  const gemini = () => [{ candidates: [{ content: { parts: [{ text: "ok" }] }, finishReason: "STOP" }] }];
  const claude = () => ({ body: { content: [{ type: "text", text: "ok" }], stop_reason: "end_turn" } });
  const env = { GOOGLE_OAUTH_ACCESS_TOKEN: "ya29.token", GOOGLE_API_KEY: "other", ANTHROPIC_API_KEY: "other" };
  const GEMINI = "google/models/gemini-3.5-flash:streamGenerateContent?alt=sse";
  const CLAUDE = "anthropic/models/claude-haiku-4-5@20251001:streamRawPredict";

  test.each([
    ["gemini-3.5-flash", "google", true, gemini, GEMINI],
    ["google_vertexai:gemini-3.5-flash", "google", false, gemini, GEMINI],
    ["claude-haiku-4-5-20251001", "anthropic", true, claude, CLAUDE],
    ["anthropic-vertex.claude-haiku-4-5@20251001", "anthropic", false, claude, CLAUDE],
    ["google.claude-haiku-4-5@20251001", "google", true, claude, CLAUDE],
  ])(
    "%s is asked under its project and location, with a token and no API key",
    async (model, block, enabled, answer, path) => {
      const { url, requests } = await mockProvider(answer);
      const vertex_ai = { enabled, project_id: "acme", location: "europe-west4", base_url: url };
      expect(await said((await asker(model, { env, providers: { [block]: { api_key: "other", vertex_ai } } }))())).toBe(
        "ok",
      );
      const [{ url: asked, headers, body }] = requests;
      expect(asked).toBe(`/v1/projects/acme/locations/europe-west4/publishers/${path}`);
      expect(headers.authorization).toBe("Bearer ya29.token");
      expect(Object.values(headers)).not.toContain("other");
      expect([body.model, body.anthropic_version]).toEqual([
        undefined,
        answer === claude ? "vertex-2023-10-16" : undefined,
      ]);
    },
  );

  test("Google's library gives the token, the project and the project to bill", async () => {
    const library = `exports.GoogleAuth = class {
      constructor({ scopes }) { this.scopes = scopes; }
      getRequestHeaders = async () => new Headers({ authorization: "Bearer " + this.scopes, "x-goog-user-project": "bill" });
      getProjectId = async () => "found";
    };`;
    const { url, requests } = await mockProvider(gemini);
    const providers = { google: { vertex_ai: { enabled: true, base_url: `${url}/v1` } } };
    await (await asker("google", { providers, workspace: withLibrary("google-auth-library", library) }))();
    expect(requests[0]).toMatchObject({
      url: `/v1/projects/found/locations/global/publishers/${GEMINI}`,
      headers: {
        authorization: "Bearer https://www.googleapis.com/auth/cloud-platform",
        "x-goog-user-project": "bill",
      },
    });
  });

  test("it is chosen for a card with no model only where the config turns it on", async () => {
    const automatic = (providers) =>
      modelsWith({
        env: { AGENT_SERVE_AUTO_MODEL: "keys", GOOGLE_OAUTH_ACCESS_TOKEN: "t" },
        providers,
      }).models.automatic();
    await expect(automatic({})).rejects.toThrow("No model is set");
    expect((await automatic({ google: { vertex_ai: { enabled: true } } })).model).toBe("google.gemini-3.5-flash");
  });
});

describe("Azure", () => {
  const output = [{ type: "message", role: "assistant", content: [{ type: "output_text", text: "responses" }] }];
  const answer = ({ url }) =>
    url.includes("/responses")
      ? [{ type: "response.completed", response: { status: "completed", output } }]
      : chatStream({ content: "chat" });
  const refusal = (message, status = 400) => ({ status, body: { error: { message } } });

  async function azure(handle, { model = "azure.prod", block, ...settings } = {}) {
    const { url, requests } = await mockProvider(handle);
    const providers = { azure: { base_url: url, api_key: "az-key", ...block } };
    return Object.assign(await asker(model, { providers, retries: 0, ...settings }), { requests });
  }
  const paths = ({ requests }) => requests.map(({ url }) => url.replace("/openai", ""));

  test("with Entra, each request has the library's token and no key", async () => {
    const library = `let n = 0;
      exports.DefaultAzureCredential = class { kind = "default"; };
      exports.ClientSecretCredential = class { constructor(...given) { this.kind = given.slice(0, 3).join("+"); } };
      exports.getBearerTokenProvider = ({ kind }, scope) => async () => [kind, scope, ++n].join(" ");`;
    const settings = {
      block: { use_default_azure_credential: true },
      workspace: withLibrary("@azure/identity", library),
    };
    const ask = await azure(answer, settings);
    await ask();
    await ask();
    const scope = "https://cognitiveservices.azure.com/.default";
    expect(ask.requests.map(({ headers }) => [headers.authorization, headers["api-key"]])).toEqual([
      [`Bearer default ${scope} 1`, undefined],
      [`Bearer default ${scope} 2`, undefined],
    ]);
    const env = { AZURE_TENANT_ID: "t", AZURE_CLIENT_ID: "c", AZURE_CLIENT_SECRET: "from-dotenv" };
    const fromFile = await azure(answer, { ...settings, env });
    await fromFile();
    expect(fromFile.requests[0].headers.authorization).toContain("t+c+from-dotenv");
  });

  test.each([
    ["azure.prod?api=responses", {}, "/v1/responses"],
    ["azure.prod", { api: "responses", api_version: "2024-10-21" }, "/v1/responses"],
    [
      "azure.prod",
      { api: "responses", api_version: "2025-04-01-preview" },
      "/responses?api-version=2025-04-01-preview",
    ],
  ])("%s with %j uses the Responses API", async (model, block, path) => {
    const ask = await azure(answer, { model, block });
    expect([await said(ask()), paths(ask)]).toEqual(["responses", [path]]);
    expect(ask.requests[0]).toMatchObject({ headers: { "api-key": "az-key" }, body: { model: "prod" } });
  });

  test.each([
    "The chatCompletion operation does not work with the specified model, gpt-5.1-codex.",
    "Function tools with reasoning_effort are not supported for prod in /v1/chat/completions.",
  ])("a deployment that answers '%s' moves to the Responses API, and stays there", async (message) => {
    const ask = await azure((request) => (request.body.messages ? refusal(message) : answer(request)));
    expect([await said(ask("Hi", { tools: [ADD] })), await said(ask())]).toEqual(["responses", "responses"]);
    expect(paths(ask)).toEqual(["/v1/chat/completions", "/v1/responses", "/v1/responses"]);
  });

  test("behind a gateway with no Responses API, reasoning is turned off beside tools", async () => {
    const ask = await azure(({ body, url }) => {
      if (url.includes("/responses")) return refusal("Resource not found", 404);
      return body.reasoning_effort === "none"
        ? answer({ url })
        : refusal("Function tools with reasoning_effort are not supported");
    });
    expect(await said(ask("Hi", { tools: [ADD] }))).toBe("chat");
    expect(await said(ask("Hi", { tools: [ADD] }))).toBe("chat");
    expect(paths(ask).filter((path) => path.includes("responses"))).toHaveLength(1);
  });

  test("a deployment that always reasons gets its settings whatever its name, less those that it refuses", async () => {
    const requestParams = { temperature: 0.2, stopSequences: ["END"], maxTokens: 9 };
    const ask = await azure(
      (request) => {
        const field = ["temperature", "stop", "max_tokens"].find((name) => name in request.body);
        if (field) return refusal(`Unsupported parameter: '${field}' is not supported with this model.`);
        return request.body.reasoning_effort === "low"
          ? answer(request)
          : refusal("Unsupported value: 'reasoning_effort'");
      },
      { model: "azure.prod?reasoning=off", card: { requestParams } },
    );
    expect(await said(ask())).toBe("chat");
    expect(ask.requests.at(-1).body.max_completion_tokens).toBe(9);
    expect(ask.warnings.join()).toMatch(/temperature.*stop.*low/);
  });

  test.each([
    "Invalid Value: 'file'. This model does not support file content types.",
    "Invalid Value: 'file'. Supported values are: 'text', 'image_url', 'input_audio', 'refusal', and 'audio'.",
  ])("a PDF that is refused with '%s' is sent as its text, and images still as they are", async (message) => {
    const ask = await azure((request) => (request.raw.includes('"file"') ? refusal(message) : answer(request)));
    const resource = { uri: "file:///a.pdf", mimeType: "application/pdf", blob: "JVBERg==" };
    const content = [...userMessage("Read").content, { type: "resource", resource, extracted: "Page one" }, PNG];
    expect(await said(ask([{ role: "user", content }]))).toBe("chat");
    expect(ask.requests[1].body.messages[1].content).toMatchObject([{}, { text: "Page one" }, { type: "image_url" }]);
  });
});

test.each([
  ["bedrock.amazon.nova-lite-v1:0", { bedrock: {} }, "@aws-sdk/credential-provider-node@3"],
  ["gemini", { google: { vertex_ai: { enabled: true, project_id: "acme" } } }, "google-auth-library@10"],
  ["azure.prod", { azure: { use_default_azure_credential: true } }, "@azure/identity@4.13.1"],
])("without its library, the check of %s gives the line that installs it", async (model, blocks, library) => {
  const { url, requests } = await mockProvider(() => ({}));
  const providers = Object.fromEntries(
    Object.entries(blocks).map(([name, block]) => [name, { ...block, base_url: url }]),
  );
  const { models } = modelsWith({ providers, workspace: workspace() });
  expect(await models.check(choice(model), { connect: false })).toContain(`npm install ${library}`);
  expect(requests).toEqual([]);
});
