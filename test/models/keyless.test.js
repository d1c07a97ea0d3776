import { specTypeSchemas } from "@modelcontextprotocol/client";
import { describe, expect, test } from "vitest";
import { textOf, userMessage } from "../../src/messages/messages.ts";
import { workspace } from "../support/workspace.js";
import { ADD, answered, asker, mockProvider, PNG } from "./support.js";

/** Sends each message in turn, as one conversation, and gives the answers. */
async function converse(ask, texts, history = []) {
  const answers = [];
  for (const text of texts) {
    history.push(userMessage(text));
    history.push((await ask([...history])).message);
    answers.push(textOf(history.at(-1).content));
  }
  return answers;
}

describe("the test models", () => {
  test("passthrough echoes the trailing user messages", async () => {
    const ask = await asker("passthrough");
    expect(await converse(ask, ["b", "c"], [userMessage("a")])).toEqual(["a\nb", "c"]);
  });

  test("passthrough calls a tool on command, and answers with the results", async () => {
    const ask = await asker("passthrough");
    const reply = await ask('***CALL_TOOL add {"n": 1}');
    expect(reply.message.toolCalls).toMatchObject([{ name: "add", arguments: { n: 1 } }]);
    reply.message.toolCalls.push({ id: "b", name: "add", arguments: {} });
    expect(textOf((await ask(answered(reply, {}, { content: [] }))).message.content)).toBe("result 0 <empty>");
    await expect(ask("***CALL_TOOL add {oops")).rejects.toThrow("not a JSON object");
    await expect(ask("***CALL_TOOL")).rejects.toThrow("names no tool");
  });

  test("a fixed response holds for its own conversation only", async () => {
    const ask = await asker("passthrough");
    expect(await converse(ask, ["***FIXED_RESPONSE  yes ", "Really?"])).toEqual(["yes", "yes"]);
    expect(await converse(ask, ["Really?"])).toEqual(["Really?"]);
  });

  test("playback plays the assistant messages that it was first shown", async () => {
    const seed = [userMessage("q"), { ...userMessage("one"), role: "assistant" }];
    expect(await converse(await asker("playback"), ["a", "b", "c", "d"], seed)).toEqual([
      "HISTORY LOADED (3) messages",
      "one",
      "MESSAGES EXHAUSTED (list size 3) (0 overage)",
      "MESSAGES EXHAUSTED (list size 3) (1 overage)",
    ]);
  });

  test("silent answers but uses no tokens, and slow can be cancelled", async () => {
    expect(await (await asker("silent"))()).toMatchObject({
      message: { content: [{ text: "Hi" }] },
      usage: { inputTokens: 0 },
    });
    await expect((await asker("slow"))("Hi", { signal: AbortSignal.timeout(50) })).rejects.toMatchObject({
      name: "TimeoutError",
    });
  });
});

describe("sampling", () => {
  function callerOf(samplesWithTools, ...results) {
    const sent = [];
    async function sample(params) {
      expect(specTypeSchemas.CreateMessageRequestParams["~standard"].validate(params).issues).toBeUndefined();
      return results[sent.push(params) - 1];
    }
    return { sent, sample, samplesWithTools };
  }
  const said = { content: { type: "text", text: "ok" }, stopReason: "endTurn" };

  test("a client without tools gets one block in each message", async () => {
    const caller = callerOf(false, said);
    const reply = await (await asker("sampling.haiku?max_tokens=9"))([{ role: "user", content: [said.content, PNG] }], {
      caller,
    });
    expect(textOf(reply.message.content)).toBe("ok");
    expect(caller.sent).toEqual([
      {
        systemPrompt: "You help.",
        maxTokens: 9,
        modelPreferences: { hints: [{ name: "haiku" }] },
        messages: [said.content, PNG].map((content) => ({ role: "user", content })),
      },
    ]);
  });

  test("a client with tools gets the results of its calls in one message", async () => {
    const uses = ["a", "b"].map((id) => ({ type: "tool_use", id, name: "add", input: { n: 1 } }));
    const caller = callerOf(true, { content: uses, stopReason: "toolUse" }, said);
    const ask = await asker("sampling");
    await ask(answered(await ask("Hi", { caller, tools: [ADD] })), { caller, tools: [ADD] });
    expect(caller.sent[1].tools).toEqual([ADD]);
    expect(caller.sent[1].messages.slice(1)).toMatchObject([
      { role: "assistant", content: uses },
      { role: "user", content: ["a", "b"].map((toolUseId) => ({ type: "tool_result", toolUseId })) },
    ]);
  });

  test.each([
    [undefined, "does not offer MCP sampling"],
    [callerOf(false), "does not support tools"],
    [callerOf(true, { ...said, stopReason: "maxTokens" }), "cut off"],
    [{ samplesWithTools: true, sample: () => Promise.reject(new Error("User said no")) }, "User said no"],
  ])("a client that cannot answer gives a clear error (%#)", async (caller, cause) => {
    await expect((await asker("sampling"))("Hi", { caller, tools: [ADD] })).rejects.toThrow(cause);
  });
});

test("a local model that cannot be downloaded says so, and is tried again at the next call", async () => {
  const hub = await mockProvider(() => ({ status: 404 }));
  const ask = await asker("local.acme/tiny:Q8_0", { env: { HF_ENDPOINT: hub.url, XDG_CACHE_HOME: workspace() } });
  for (const _ of [1, 2]) await expect(ask()).rejects.toThrow(/could not be downloaded.*acme\/tiny/);
  expect(hub.requests.map((request) => request.url)).toEqual(Array(2).fill("/v2/acme/tiny/manifests/Q8_0"));
});
