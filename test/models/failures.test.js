import { once } from "node:events";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { textOf } from "../../src/messages/messages.ts";
import { explainRefusal, ProviderError } from "../../src/models/provider-errors.ts";
import { asker, chatStream, chunk, EVENT_STREAM, event, generic, mockProvider } from "./support.js";

const ok = () => chatStream({ content: "ok" });
const error = (status, message, headers) => ({ status, headers, body: { error: { message } } });
const AT_ONCE = { "retry-after": "0" };
const failureOf = (promise) =>
  promise.then(
    () => expect.unreachable("It answered."),
    (failure) => failure,
  );

describe("retries", () => {
  test.each([429, 500, 503, 529])("a %i is retried, and the listener is told", async (status) => {
    const ask = await generic(({ number }) => (number < 3 ? error(status, "busy", AT_ONCE) : ok()));
    const onRetry = vi.fn();
    expect(textOf((await ask("Hi", { onRetry })).message.content)).toBe("ok");
    expect(onRetry.mock.calls.flat()).toEqual([
      expect.stringMatching(`${status}: busy. Retry 1 of 2`),
      expect.stringMatching("Retry 2 of 2"),
    ]);
  });

  test.each([
    ["400", error(400, "bad")],
    ["401", error(401, "bad")],
    ["404", error(404, "bad")],
    ["redirect", error(307, "bad", { location: "/elsewhere" })],
    ["429 for want of credit", error(429, "bad: insufficient_quota")],
    ["500 that says not to", error(500, "bad", { "x-should-retry": "false" })],
  ])("a %s is not retried", async (_, answer) => {
    const ask = await generic(() => answer);
    await expect(ask()).rejects.toMatchObject({
      code: "model_failed",
      message: expect.stringMatching(`^generic.mock: .*${answer.status}: bad`),
    });
    expect(ask.requests).toHaveLength(1);
  });

  test("a provider that fails every attempt is given up on, naming the setting", async () => {
    const ask = await generic(() => ({ status: 502, headers: AT_ONCE, body: "<html><h1>Bad Gateway</h1></html>" }));
    await expect(ask()).rejects.toThrow("502: Bad Gateway. Gave up after 3 attempts (llm_retries).");
  });

  test("a wait of an hour is not sat out, but passed on", async () => {
    const ask = await generic(() => error(429, "later", { "retry-after": "3600" }));
    await expect(ask()).rejects.toMatchObject({ code: "model_failed", retryAfterSeconds: 3600 });
  });

  test.each([
    [{ "retry-after": "7" }, "", 7],
    [{ "retry-after-ms": "250", "retry-after": "1" }, "", 0.25],
    [{ "retry-after": "Thu, 01 Jan 1970 00:00:00 GMT" }, "", 0],
    [
      { "x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "1m2.5s", "x-ratelimit-reset-requests": "9h" },
      "",
      62.5,
    ],
    [{}, '{"error":{"details":[{"retryDelay": "12s"}]}}', 12],
    [{ "retry-after": "soon" }, "", undefined],
  ])("the wait asked for by %j %s is %s", (headers, body, seconds) => {
    expect(explainRefusal(new ProviderError(body, 429, headers), String, "").waitSeconds).toBe(seconds);
  });

  test("a dropped connection is retried, and the fragment is not kept", async () => {
    const ask = await generic(({ number, response }) => {
      if (number > 1) return ok();
      response.writeHead(200, EVENT_STREAM).write(event(chunk({ content: "The total is" })), () => response.destroy());
    });
    expect(textOf((await ask()).message.content)).toBe("ok");
  });

  test("a kept connection that the server has closed is replaced without using up a retry", async () => {
    const ask = await generic(({ number, response }) => (number === 2 ? void response.destroy() : ok()), {
      retries: 0,
    });
    await ask();
    await new Promise(setImmediate);
    expect(textOf((await ask()).message.content)).toBe("ok");
  });

  test("a server that is not there is named", async () => {
    const ask = await generic(ok, { retries: 0 });
    const { port } = ask.server.address();
    await once(ask.server.close(), "close");
    await expect(ask()).rejects.toThrow(`The connection to http://127.0.0.1:${port} failed (ECONNREFUSED)`);
  });
});

const halfCall = { tool_calls: [{ index: 0, id: "a", function: { name: "read", arguments: '{"path":"a' } }] };

test.each([
  ["text with no end", [chunk({ content: "The total is" })], "broke off"],
  ["half a call with no end", [chunk(halfCall)], "broke off"],
  ["half a call and [DONE]", [chunk(halfCall), "[DONE]"], "broke off"],
  ["an empty stream", ["[DONE]"], "broke off"],
  ["an error event", [{ error: { message: "overloaded" } }], "reported an error: overloaded"],
  ["an error under status 200", { body: { error: "overloaded" } }, "reported an error: overloaded"],
  ["a web page", { body: "<html>Sign in</html>" }, "not JSON"],
  ["a body with no choices", { body: {} }, "no message"],
  ["text cut at the limit", [chunk({ content: "The total is" }, "length"), "[DONE]"], "max_tokens"],
  ["a filtered reply", [chunk({ content: "The total is" }, "content_filter")], "content filter"],
  ["a refusal", chatStream({ refusal: "I cannot." }), "I cannot"],
])("%s is a failure, never an answer", async (_, answer, cause) => {
  const ask = await generic(() => answer, { retries: 0 });
  await expect(ask()).rejects.toMatchObject({ code: "model_failed", message: expect.stringContaining(cause) });
});

test.each([
  [400, "This model's maximum context length is 8192 tokens."],
  [400, "Your input exceeds the context window of this model."],
  [400, "prompt is too long: 200082 tokens > 200000 maximum"],
  [400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."],
  [500, "the request exceeds the available context size, try increasing it"],
  [413, "Request Entity Too Large"],
])("%i %s is an overflow of the context", async (status, message) => {
  const ask = await generic(() => error(status, message));
  await expect(ask()).rejects.toMatchObject({ code: "context_length" });
  expect(ask.requests).toHaveLength(1);
});

test("no error or warning holds a key that the provider quoted back", async () => {
  const key = "sk-live-0123456789+abcdef";
  const quote = ({ headers, number }) =>
    error(
      number === 1 ? 500 : 401,
      `${headers.authorization}, ${headers["x-gateway-token"]}, sk-live-****cdef, ${"x".repeat(530)}${key}`,
      AT_ONCE,
    );
  const providers = { generic: { default_headers: { "X-Gateway-Token": "t0k" } } };
  const ask = await generic(quote, { env: { GENERIC_API_KEY: key }, providers });
  const failure = await failureOf(ask());
  expect(failure.message).toMatch(/401.*Check GENERIC_API_KEY/);
  expect(`${failure.stack} ${failure.cause} ${ask.warnings}`).not.toMatch(/sk-l|cdef|t0k/);
});

describe("waiting", () => {
  test.each([
    ["before its headers", () => {}],
    [
      "between two chunks",
      ({ response }) => void response.writeHead(200, EVENT_STREAM).write(event(chunk({ content: "a" }))),
    ],
  ])("a provider that stays silent %s times out, naming the setting", async (_, handle) => {
    const ask = await generic(handle, { query: "?streaming_timeout=0.3" });
    await expect(ask()).rejects.toThrow(/nothing for 0.3 s.*streaming_timeout/);
  });

  test.each([
    ["", 600_000],
    ["?streaming_timeout=900", 900_000],
    ["?streaming_timeout=none", 2 ** 31 - 1],
  ])("the only limit on a slow provider is the setting (%s)", async (query, ms) => {
    const { subscribe, unsubscribe } = await import("node:diagnostics_channel");
    const limits = [];
    const onResponse = ({ request }) => limits.push(request.socket.timeout);
    subscribe("http.client.response.finish", onResponse);
    onTestFinished(() => unsubscribe("http.client.response.finish", onResponse));
    const ask = await generic(ok, { query });
    await ask();
    await new Promise(setImmediate);
    await ask();
    expect(limits).toEqual([ms, ms]);
  });

  test("a reply is complete at its last event, even if the stream stays open", async () => {
    let closed;
    const ask = await generic(({ response }) => {
      closed = once(response, "close");
      response.writeHead(200, EVENT_STREAM).write(ok().map(event).join(""));
    });
    expect(textOf((await ask()).message.content)).toBe("ok");
    await closed;
  });

  test("a cancel hangs up on the provider and rejects with its reason, with no fallback", async () => {
    const cancel = new AbortController();
    let closed;
    const card = { fallbackModels: ["passthrough"] };
    const ask = await generic(
      ({ response }) => {
        closed = once(response, "close");
        cancel.abort("stop");
      },
      { card },
    );
    await expect(ask("Hi", { signal: cancel.signal })).rejects.toBe("stop");
    await closed;
  });

  test("a cancel ends the wait for a retry", async () => {
    const cancel = new AbortController();
    const ask = await generic(() => error(429, "later", { "retry-after": "100" }));
    await expect(
      ask("Hi", { signal: cancel.signal, onRetry: () => setImmediate(() => cancel.abort("stop")) }),
    ).rejects.toBe("stop");
  });
});

describe("fallbacks", () => {
  test("are tried in order, and the card's key goes only to its own provider", async () => {
    const { url, requests } = await mockProvider(({ body }) => (body.model === "last" ? ok() : error(403, "no")));
    const env = { GENERIC_BASE_URL: url, GROQ_BASE_URL: url, GROQ_API_KEY: "groq-key" };
    const card = { apiKey: "card-key", fallbackModels: ["sonnet", "groq.second", "generic.last"] };
    const reply = await (await asker("generic.first", { env, card }))();
    expect(reply.model).toBe("generic.last");
    expect(requests.map(({ body, headers }) => `${body.model} ${headers.authorization}`)).toEqual([
      "first Bearer card-key",
      "second Bearer groq-key",
      "last Bearer card-key",
    ]);
  });

  test("that all fail are all named, and an overflow among them is the code", async () => {
    const ask = await generic(() => error(413, "big"), { card: { fallbackModels: ["sonnet"] } });
    await expect(ask()).rejects.toMatchObject({
      code: "context_length",
      message: expect.stringMatching(/generic.mock.*413.*ANTHROPIC_API_KEY/s),
    });
  });
});
