import { afterAll, beforeAll, expect, test } from "vitest";
import { call } from "../../support/http-calls.js";
import { webStage } from "../../support/web-stage.js";

let stage;
beforeAll(async () => {
  const tokens = ["ann", "bob", "cy", "di"].flatMap((name) => ["--token", `${name}:${name}-secret`]);
  stage = await webStage([...tokens, "--instance-scope", "connection"]);
});
afterAll(() => stage?.close());

function as(name) {
  const send = (path, options) => call(stage.url + path, { token: `${name}-secret`, ...options });
  const ask = async (prompt, conversation_id, agent) =>
    (await send("/ask", { body: { prompt, conversation_id, agent } })).json;
  return { send, ask };
}

test("a conversation is listed under its first message, and read as what was sent and answered", async () => {
  const { send, ask } = as("ann");
  const first = await ask("  Plan my\r\ntrip ");
  const id = first.conversation_id;
  expect((await ask("fail", id)).code).toBe("model_failed");
  const chained = await ask("And back?", id, "relay");

  const { conversations } = (await send("/api/conversations")).json;
  expect(conversations).toMatchObject([{ id, agent: "helper", title: "Plan my trip" }]);
  expect((await send(`/api/conversations/${id}`)).json).toMatchObject({
    ...conversations[0],
    messages: [
      { role: "user", agent: "helper", text: "  Plan my\r\ntrip ", run_id: first.run_id },
      { role: "assistant", agent: "helper", text: first.answer, run_id: first.run_id },
      { role: "user", agent: "relay", text: "And back?", run_id: chained.run_id },
      { role: "assistant", agent: "relay", text: chained.answer, content: chained.content },
    ],
  });
});

test("the list comes a page at a time, the last used first", async () => {
  const { send, ask } = as("bob");
  const ids = [];
  for (const prompt of ["one", "two", "three"]) ids.push((await ask(prompt)).conversation_id);
  await ask("again", ids[0]);
  const page = (await send("/api/conversations?limit=2")).json;
  const rest = (await send(`/api/conversations?limit=2&cursor=${page.next_cursor}`)).json;
  expect([...page.conversations, ...rest.conversations].map(({ title }) => title)).toEqual(["one", "three", "two"]);
  expect(rest.next_cursor).toBeUndefined();
  expect((await send("/api/conversations?cursor=x")).status).toBe(422);
});

test("deleting a conversation ends the run that waits in it, and it cannot be gone on with", async () => {
  const { send, ask } = as("cy");
  const [id, other] = [(await ask("hello")).conversation_id, (await ask("erase")).id];
  const waiting = await ask("erase", id);
  expect((await send(`/api/conversations/${id}`, { method: "DELETE" })).status).toBe(204);
  expect((await send(`/api/runs/${waiting.id}`)).json.state).toBe("cancelled");
  expect((await send(`/api/runs/${other}`)).json.state).toBe("waiting");
  expect((await send("/api/conversations")).json.conversations.map(({ title }) => title)).toEqual(["erase"]);
  expect((await ask("hello", id)).code).toBe("unknown_conversation");
  for (const method of ["GET", "DELETE"]) expect((await send(`/api/conversations/${id}`, { method })).status).toBe(404);
});

test("both methods of a path are documented, and named when another is tried", async () => {
  const { send } = as("di");
  expect(Object.keys((await send("/openapi.json")).json.paths["/api/conversations/{id}"])).toEqual(["get", "delete"]);
  expect((await send("/api/conversations/x", { method: "PUT" })).headers.allow).toBe("GET, HEAD, DELETE");
});
