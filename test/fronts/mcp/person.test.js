import { beforeAll, describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { CLIENTS, connectHttp, connectStdio, textOf } from "../../support/mcp-clients.js";
import { agentServe } from "../../support/serve.js";
import { card } from "../../support/workspace.js";
import { ASKING_UPSTREAM, stage } from "./stage.js";
import { eventsOf, messagesOf, modern, openSession, post, toolCall } from "./wire.js";

const set = stage({
  "agent-serve.yaml": stringify({ mcp: { servers: { trips: { ...ASKING_UPSTREAM, shared: true } } } }),
  "agents/asker.md": card({ human_input: true, use_history: false }),
  "agents/careful.md": card({ agents: ["payer"], approve: ["agent__payer"], use_history: false }),
  "agents/writer.md": card({ builtin_tools: ["write_file"], approve: ["write_file", "nothing"], use_history: false }),
  "agents/payer.md": card({ tool_only: true, use_history: false }),
  "agents/planner.md": card({ servers: ["trips"], use_history: false }),
});
const ASK = 'call __human_input {"question":"Which colour?"}';
const PAY = 'call agent__payer {"message":"say paid 5"}';
const accept = (content) => ({ action: "accept", content });

let url;
let waitForStderr;
beforeAll(async () => {
  ({ url, waitForStderr } = await set.serve("--instance-scope", "connection"));
});

const answerText = ({ content }) => content[0].text;

describe.each(CLIENTS)("a %s client that can elicit", (client) => {
  test("is asked the agent's questions, several at once too", async () => {
    const mcp = await connectHttp(url, { client, onElicit: ({ message }) => accept({ answer: `${message} Blue` }) });
    const message = `${ASK} && __human_input {"question":"Why?"}`;
    expect(answerText(await mcp.call("asker", { message }))).toBe("Which colour? Blue & Why? Blue");
  });

  test("is asked an upstream's question", async () => {
    const mcp = await connectHttp(url, { client, onElicit: () => accept({ city: "Cork", days: 2 }) });
    const result = await mcp.call("planner", { message: "call trips__plan" });
    expect(JSON.parse(answerText(result))).toEqual(accept({ city: "Cork", days: 2 }));
  });

  test("is sent to an upstream's URL if it declares that it can be", async () => {
    const shown = [];
    const onElicit = (params) => shown.push(params) && { action: "accept" };
    const mcp = await connectHttp(url, { client, onElicit, capabilities: { elicitation: { url: {} } } });
    const result = await mcp.call("planner", { message: 'call trips__plan {"url":"https://trips.example/pay"}' });
    expect(JSON.parse(answerText(result))).toEqual({ action: "accept" });
    expect(shown).toMatchObject([{ mode: "url", url: "https://trips.example/pay" }]);
  });

  test.each([
    [accept({ approve: true }), "paid 5"],
    [accept({ approve: false }), "did not approve"],
    [accept({}), "did not approve"],
    [{ action: "decline" }, "did not approve"],
    [{ action: "cancel" }, "did not approve"],
  ])("is shown the tool and its arguments, and %j leads to: %s", async (answer, outcome) => {
    const shown = [];
    const mcp = await connectHttp(url, { client, onElicit: ({ message }) => shown.push(message) && answer });
    expect(answerText(await mcp.call("careful", { message: PAY }))).toContain(outcome);
    expect(shown).toEqual([expect.stringMatching(/agent__payer.*say paid 5/s)]);
  });
});

test("an approval is one line with its long arguments last, and starts as yes", async () => {
  const shown = [];
  const mcp = await connectHttp(url, { onElicit: (params) => shown.push(params) && { action: "decline" } });
  const content = "line\n".repeat(100);
  await mcp.call("writer", { message: `call write_file ${JSON.stringify({ content, file_path: "a.txt" })}` });
  expect(shown).toMatchObject([
    {
      message: `Allow writer to call write_file? {"file_path": "a.txt", "content": ${JSON.stringify(content)}}`,
      requestedSchema: { properties: { approve: { type: "boolean", default: true } }, required: ["approve"] },
    },
  ]);
});

test("an entry of approve that guards nothing is logged", async () => {
  await (await connectHttp(url)).ask("writer", "say hello");
  expect(String(await waitForStderr(/writer\.md: .*guards nothing/))).toContain(
    'nothing\\" in approve matches no tool',
  );
});

test.each(CLIENTS)("an empty accept approves nothing in a %s client that fills in defaults", async (client) => {
  const capabilities = { elicitation: { form: { applyDefaults: true } } };
  const mcp = await connectHttp(url, { client, capabilities, onElicit: () => accept({}) });
  expect(await mcp.ask("careful", PAY)).toContain("did not approve");
});

test.each(["v1", "modern"])("a %s client is asked over stdio", async (client) => {
  const onElicit = () => accept({ answer: "Green" });
  const mcp = await connectStdio(set.flags("--no-home"), { ...set.options(), client, onElicit });
  expect(await mcp.ask("asker", ASK)).toBe("Green");
});

test("a task takes a question as its input, and asks again if the answer does not fit", async () => {
  const { tasks } = await connectHttp(url, { client: "modern", tasks: true, capabilities: { elicitation: {} } });
  const { taskId } = (await tasks.callTool({ name: "asker", arguments: { message: ASK } })).task;
  await expect.poll(async () => (await tasks.get(taskId)).status, { timeout: 20_000 }).toBe("input_required");
  const [[key, request]] = Object.entries((await tasks.get(taskId)).inputRequests);
  expect(request).toMatchObject({ method: "elicitation/create", params: { message: "Which colour?" } });
  await tasks.update(taskId, { [key]: accept({ answer: 7 }) });
  expect((await tasks.get(taskId)).status).toBe("input_required");
  await tasks.update(taskId, { [key]: accept({ answer: "Red" }) });
  expect(answerText((await tasks.waitFor(taskId)).result)).toBe("Red");
});

describe("a client that cannot elicit", () => {
  test.each([
    ["asker", ASK, { answer: "Teal" }, "Teal"],
    ["asker", ASK, { decline: true }, "chose not to answer"],
    ["planner", "call trips__plan", { values: { city: "Cork", days: 2 } }, '"city":"Cork"'],
  ])("is told that %s waits, and answers with run_reply", async (agent, message, reply, outcome) => {
    const mcp = await connectHttp(url);
    const waiting = await mcp.call(agent, { message });
    const { run_id, run_state } = waiting._meta;
    expect([run_state, textOf(waiting)]).toEqual(["waiting", expect.stringMatching(/\?\nAnswer with run_reply/)]);
    expect(await mcp.call("run_reply", { run_id })).toMatchObject({ _meta: { error_code: "invalid_input" } });
    expect(textOf(await mcp.call("run_reply", { run_id, ...reply }))).toContain(outcome);
    expect(await mcp.call("run_reply", { run_id, ...reply })).toMatchObject({ _meta: { error_code: "not_waiting" } });
  });

  test("cannot approve for itself, but a person can from a terminal", async () => {
    const mcp = await connectHttp(url);
    const waiting = await mcp.call("careful", { message: PAY });
    const { run_id } = waiting._meta;
    expect(textOf(waiting)).toContain(`agent-serve runs approve ${run_id}`);
    for (const reply of [{ answer: "yes" }, { values: { approve: true } }]) {
      expect(await mcp.call("run_reply", { run_id, ...reply })).toMatchObject({ _meta: { error_code: "forbidden" } });
    }
    expect((await agentServe(["runs", "approve", run_id], set.options())).code).toBe(0);
    expect(textOf(await mcp.call("run_status", { run_id }))).toBe("paid 5");
  });

  test("has an upstream's question dismissed when there is no run_reply to answer it with", async () => {
    const flags = ["--agent-cards", "agents/planner.md", "--model", set.model.model, "--no-home"];
    const mcp = await connectStdio(flags, set.options());
    expect(JSON.parse(await mcp.ask("planner", "call trips__plan"))).toEqual({ action: "cancel" });
  });
});

test("a run that was left waiting asks whichever client comes back for it", async () => {
  const { run_id } = (await (await connectHttp(url)).call("careful", { message: PAY }))._meta;
  const mcp = await connectHttp(url, { client: "modern", onElicit: () => accept({ approve: true }) });
  expect(textOf(await mcp.call("run_status", { run_id }))).toBe("paid 5");
});

describe("another process on the same store", () => {
  let other;
  beforeAll(async () => {
    ({ url: other } = await set.serve("--instance-scope", "connection"));
  });

  test("takes a 2025 client's answer to an elicitation", async () => {
    const session = await openSession(url, { elicitation: {} });
    const elsewhere = await openSession(other, { elicitation: {} });
    const seen = [];
    for await (const { message } of eventsOf(await post(url, toolCall(1, "asker", ASK), { session }))) {
      seen.push(message);
      if (message?.method !== "elicitation/create") continue;
      await post(other, { jsonrpc: "2.0", id: message.id, result: accept({ answer: "Far" }) }, { session: elsewhere });
    }
    expect(answerText(seen.at(-1).result)).toBe("Far");
  });

  test("takes a 2026 client's second call, but not for another tool or with a changed state", async () => {
    const send = async (to, name, more) => {
      const call = toolCall(1, name, ASK);
      const request = { ...call, params: { ...call.params, ...more } };
      return (await messagesOf(post(to, ...modern(request, { elicitation: {} }))))[0];
    };
    const { inputRequests, requestState } = (await send(url, "asker")).result;
    const inputResponses = { [Object.keys(inputRequests)[0]]: accept({ answer: "Away" }) };
    expect((await send(other, "careful", { requestState, inputResponses })).error.code).toBe(-32602);
    expect((await send(other, "asker", { requestState: `${requestState}0`, inputResponses })).error.code).toBe(-32602);
    expect(answerText((await send(other, "asker", { requestState, inputResponses })).result)).toBe("Away");
  });
});
