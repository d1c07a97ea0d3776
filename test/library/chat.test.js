import { createServer } from "node:http";
import { join } from "node:path";
import { defineAgent, defineTool } from "agent-serve";
import { testClient } from "agent-serve/testing";
import express from "express";
import { expect, test } from "vitest";
import { call } from "../support/http-calls.js";
import { openLibrary } from "../support/library.js";
import { listenInTest } from "../support/loopback.js";
import { workspace } from "../support/workspace.js";

const ann = { principal: "ann" };
const bob = { principal: "bob" };
const quiet = { debug() {}, info() {}, warn() {}, error() {} };

function desk(seen = [], card = {}) {
  const refund = defineTool({
    name: "refund",
    description: "Refunds an order.",
    run(_, { principal, claims, runId, context }) {
      seen.push({ principal, claims, runId, context });
      return "refunded";
    },
  });
  return defineAgent({ name: "desk", tools: [refund], card });
}

function reply({ messages }) {
  const { role, content } = messages.at(-1);
  if (role === "tool") return `It said: ${content}`;
  if (content === "refund") return { toolCalls: [{ name: "refund", arguments: {} }] };
  return `${messages.filter((message) => message.role === "user").length}: ${content}`;
}

const onFile = () => ({ store: `sqlite:${join(workspace(), "chat.db")}`, log: quiet });
const texts = ({ messages }) => messages.map(({ text }) => text);

async function untilAsked(run) {
  for await (const event of run) if (event.type === "question") return event.question;
}

test("a run has its id at once, and its tools get the principal, the claims and the app's own context", async () => {
  const seen = [];
  const { harness } = await openLibrary([desk(seen)], reply);
  const context = { db: new Map() };
  const run = harness.run("desk", "refund", { principal: { name: "ann", claims: { team: "red" } }, context });
  const { id } = run;
  expect(await run.result).toMatchObject({ runId: id, usage: { modelCalls: 2, toolCalls: 1 } });
  expect(seen).toEqual([{ principal: "ann", claims: { team: "red" }, runId: id, context }]);
  expect(seen[0].context).toBe(context);
  expect((await harness.runs.follow(id, ann).result).text).toBe("It said: refunded");
  await expect(harness.runs.follow(id, bob).result).rejects.toMatchObject({ code: "unknown_run" });
});

test("a principal with a list of scopes may call only what those allow", async () => {
  const { harness } = await openLibrary([desk([], { required_scopes: ["shop"] })], reply);
  const outcome = (options) =>
    harness.run("desk", "hi", options).result.then(
      () => "ok",
      ({ code }) => code,
    );
  expect(await outcome({ ...ann, scopes: [] })).toBe("unknown_agent");
  expect(await outcome({ principal: { name: "ann", scopes: ["other"] } })).toBe("unknown_agent");
  expect(await outcome({ ...ann, scopes: ["shop"] })).toBe("ok");
  expect(await outcome(ann)).toBe("ok");
  for (const principal of [{ id: 7 }, null, { name: "ann", scopes: "shopping" }]) {
    expect(() => harness.run("desk", "hi", { principal })).toThrow("A principal is a name");
  }
});

test.each([
  ["memory", () => ({})],
  ["SQLite", onFile],
])("in %s, a principal's conversations are listed, read and deleted by their keys", async (_, options) => {
  const { harness } = await openLibrary([desk()], reply, options());
  const { conversations } = harness;
  const say = async (text, conversation, who = ann) =>
    (await harness.run("desk", text, { ...who, conversation }).result).text;
  await say("Hello", "a");
  await say("Hi", "a", bob);
  await say("Other", "b/ü");
  await say("refund", "a");

  const page = await conversations.list({ ...ann, limit: 1 });
  const rest = await conversations.list({ ...ann, cursor: page.nextCursor });
  const listed = [...page.conversations, ...rest.conversations].map(({ id, title }) => [id, title]);
  expect(Object.fromEntries(listed)).toEqual({ a: "Hello", "b/ü": "Other" });
  expect(texts(await conversations.read("a", ann))).toEqual(["Hello", "1: Hello", "refund", "It said: refunded"]);
  await expect(conversations.read("b/ü", bob)).rejects.toMatchObject({ code: "unknown_conversation" });
  await expect(conversations.list({ user: "ann" })).rejects.toThrow('There is no option "user"');

  await conversations.delete("a", ann);
  expect((await conversations.list(ann)).conversations.map(({ id }) => id)).toEqual(["b/ü"]);
  expect(await say("Anew", "a")).toBe("1: Anew");
  expect(await say("Still", "a", bob)).toBe("2: Still");
});

test("a conversation that another process has deleted and begun again has none of the old history", async () => {
  const options = onFile();
  const [one, two] = [await openLibrary([desk()], reply, options), await openLibrary([desk()], reply, options)];
  const say = ({ harness }, text) => harness.run("desk", text, { conversation: "a" }).result;
  for (const text of ["secret", "more"]) await say(one, text);
  await two.harness.conversations.delete("a");
  await say(two, "anew");
  await say(one, "next");
  expect(
    one.model.requests
      .at(-1)
      .messages.slice(1)
      .map(({ content }) => content),
  ).toEqual(["anew", "1: anew", "next"]);
});

test("a conversation is read whole after its history has been summarised", async () => {
  let refusals = 0;
  const tooLong = { status: 400, body: { error: { code: "context_length_exceeded", message: "Too long." } } };
  const script = ({ messages }) => (messages.at(-1).content === "last" && refusals++ === 0 ? tooLong : "ok");
  const { harness, model } = await openLibrary([desk()], script);
  const said = [...["one", "two", "three", "four"].map((word) => `${word} `.repeat(500)), "last"];
  for (const text of said) await harness.run("desk", text, { conversation: "a" }).result;
  expect(JSON.stringify(model.requests.at(-1).messages)).not.toContain("one one");
  expect(texts(await harness.conversations.read("a"))).toEqual(said.flatMap((text) => [text, "ok"]));
});

test("after a restart, an approval is listed and answered, and the tool still knows its caller", async () => {
  const [seen, options] = [[], onFile()];
  const agents = [desk(seen, { approve: ["refund"] })];
  const before = await openLibrary(agents, reply, options);
  const principal = { name: "ann", claims: { team: "red" } };
  const run = before.harness.run("desk", "refund", { principal, conversation: "a", context: { shop: 7 } });
  const question = await untilAsked(run);
  await before.harness.close();

  const { runs, conversations } = (await openLibrary(agents, reply, options)).harness;
  expect(await runs.waiting(bob)).toEqual([]);
  expect(await runs.waiting(ann)).toEqual([{ runId: run.id, conversation: "a", question }]);
  const yes = { action: "accept" };
  await expect(runs.answer(run.id, question.id, yes, bob)).rejects.toMatchObject({ code: "unknown_run" });
  await runs.answer(run.id, question.id, yes, ann);
  expect((await runs.follow(run.id, ann).result).text).toBe("It said: refunded");
  expect(seen).toEqual([{ principal: "ann", claims: { team: "red" }, runId: run.id, context: { shop: 7 } }]);
  expect(texts(await conversations.read("a", ann))).toEqual(["refund", "It said: refunded"]);
  expect(await runs.waiting(ann)).toEqual([]);
});

test("a run whose context is not JSON data ends with its process, and never goes on with a part of it", async () => {
  const [agents, options] = [[desk([], { approve: ["refund"] })], onFile()];
  const before = await openLibrary(agents, reply, options);
  const run = before.harness.run("desk", "refund", { context: { shop: 7, db: new Map() } });
  await untilAsked(run);
  await before.harness.close();
  const { runs } = (await openLibrary(agents, reply, options)).harness;
  expect(await runs.waiting()).toEqual([]);
  await expect(runs.follow(run.id).result).rejects.toMatchObject({ code: "shutting_down" });
});

test("middleware leaves /api/conversations to the app, until it is asked for", async () => {
  const seen = [];
  const { harness } = await openLibrary([desk(seen)], reply);
  const app = express().use((request, _, next) => {
    request.auth = { token: "secret", clientId: "web", scopes: [], extra: { sub: "ann", team: "red" } };
    next();
  });
  app.use("/plain", await harness.middleware()).use("/more", await harness.middleware({ routes: ["conversations"] }));
  const url = await listenInTest(createServer(app.use((_, response) => response.send("the app's"))));
  const id = (await call(`${url}/plain/ask`, { body: { prompt: "refund" } })).json.conversation_id;
  expect(seen[0].claims).toEqual({ sub: "ann", team: "red" });

  expect((await call(`${url}/plain/api/conversations`)).text).toBe("the app's");
  expect((await call(`${url}/plain/openapi.json`)).text).not.toContain("/api/conversations");
  await harness.run("desk", "mine", { ...ann, conversation: "guessable" }).result;
  expect((await call(`${url}/more/api/conversations`)).json.conversations).toMatchObject([{ id }]);
  expect((await call(`${url}/more/api/conversations/guessable`)).status).toBe(404);
  expect((await harness.run("desk", "on", { ...ann, conversation: id }).result).text).toBe("2: on");
  await expect(harness.middleware({ routes: ["conversation"] })).rejects.toThrow('Did you mean "conversations"?');
});

test("testClient refuses an option that it does not know", async () => {
  await expect(testClient({ agentCard: "agents", script: [] })).rejects.toThrow('Did you mean "agentCards"?');
});

test("an app that signs people in is warned if they share one history", async () => {
  const warnings = [];
  const log = { ...quiet, warn: (message) => warnings.push(message) };
  const { harness } = await openLibrary([desk()], reply, { scope: "shared", log });
  await harness.middleware({ authenticate: () => "ann" });
  expect(warnings.join()).toContain("callers see each other's history");
});
