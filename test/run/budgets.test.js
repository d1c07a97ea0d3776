import { expect, test } from "vitest";
import { asker, calls, openHarness } from "../support/harness.js";

const config = { prices: { "generic.scripted": { input: 1000, output: 0 } } };
const usage = { inputTokens: 1000, outputTokens: 10 };
const looping = () => ({ ...calls("ls"), usage });

test("budget.usd ends a run like the other budgets", async () => {
  const cards = { a: { builtin_tools: ["ls"], budget: { usd: 2.5 } } };
  const { call, model } = await openHarness({ cards, config, script: looping });
  expect(await call("a", "go")).toMatchObject({
    error: { code: "limit_reached", message: expect.stringContaining("budget of $2.5") },
    usage: { costUsd: 3 },
  });
  expect(model.requests).toHaveLength(3);
});

test("budget.usd with no price is an error that names prices, before any call", async () => {
  const { call, model } = await openHarness({ cards: { a: { budget: { usd: 1 } } }, script: looping });
  expect((await call("a", "go")).text).toContain('prices: { "generic.scripted"');
  expect(model.requests).toEqual([]);
});

test("a child's replies that are cut off count against its parent's budget", async () => {
  const chunk = { choices: [{ index: 0, delta: { content: "and" }, finish_reason: "length" }] };
  const counted = { ...chunk, usage: { prompt_tokens: 10, completion_tokens: 4000 } };
  const headers = { "content-type": "text/event-stream" };
  const cut = { status: 200, headers, body: `data: ${JSON.stringify(counted)}\n\ndata: [DONE]\n\n` };
  const { call } = await openHarness({
    cards: { parent: { agents: ["child"], budget: { tokens: 5000 } }, child: {} },
    script: (request) =>
      asker(request) === "child"
        ? cut
        : { ...calls("agent__child", { message: "go" }), usage: { inputTokens: 1, outputTokens: 1 } },
  });
  expect(await call("parent", "go")).toMatchObject({
    error: { code: "limit_reached" },
    usage: { inputTokens: 22, outputTokens: 8002, modelCalls: 4 },
  });
});
