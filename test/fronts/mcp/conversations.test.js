import { beforeAll, expect, test } from "vitest";
import { connectHttp, connectStdio, textOf } from "../../support/mcp-clients.js";
import { card } from "../../support/workspace.js";
import { stage } from "./stage.js";

const OWN_FIELD = { type: "object", properties: { conversation_id: { type: "integer" } }, additionalProperties: false };
const TOTAL = { type: "object", properties: { total: { type: "integer" } } };
const set = stage({
  "agents/open.md": card({ tool_output_schema: TOTAL }),
  "agents/closed.md": card({ tool_output_schema: { allOf: [{ ...TOTAL, additionalProperties: false }], ...TOTAL } }),
  "agents/chat.md": card(),
  "agents/tickets.md": card({ tool_input_schema: OWN_FIELD }),
  "agents/run_status.md": card({ human_input: true }),
});

let url;
beforeAll(async () => {
  ({ url } = await set.serve("--conversations", "--instance-scope", "request"));
});

test("the id in a result's text continues the conversation, from another client, transport and process", async () => {
  const first = await (await connectHttp(url, { client: "v1" })).call("chat", { message: "my number is 41" });
  const [, conversation_id] = first.content.at(-1).text.match(/^conversation_id: (\S+)/);
  expect(first._meta.conversation_id).toBe(conversation_id);

  const elsewhere = await connectStdio(set.flags("--conversations"), { ...set.options(), client: "modern" });
  const second = await elsewhere.call("chat", { message: "which?", conversation_id });
  expect(second.content[0].text).toBe("my number is 41 | which?");
  expect(second._meta.conversation_id).toBe(conversation_id);
});

test.each(["open", "closed"])("each form of a result with an %s schema holds the answer and the id", async (agent) => {
  const mcp = await connectHttp(url, { client: "v1" });
  // From here on the client checks results against the published schema.
  await mcp.tools();
  const result = await mcp.call(agent, { message: 'say {"total":3}' });
  const { conversation_id } = result._meta;
  expect(result.structuredContent).toEqual({ total: 3, conversation_id });
  expect(textOf(result)).toContain(`{"total":3}\nconversation_id: ${conversation_id}`);
});

test("an invented id is an error, and an empty one begins a conversation", async () => {
  const mcp = await connectHttp(url);
  const asked = set.model.requests.length;
  for (const conversation_id of ["invented", 7]) {
    const result = await mcp.call("chat", { message: "hi", conversation_id });
    expect([result.isError, textOf(result)]).toEqual([true, expect.stringContaining("conversation")]);
  }
  expect(set.model.requests).toHaveLength(asked);
  for (const conversation_id of ["", null]) {
    expect((await mcp.call("chat", { message: "hi", conversation_id })).content[0].text).toBe("hi");
  }
});

test("handles are on by themselves only for a client with no session, in connection scope", async () => {
  const server = await set.serve("--instance-scope", "connection", "--no-home");
  const mcp = await connectHttp(server.url, { client: "modern" });
  const { conversation_id } = (await mcp.call("chat", { message: "one" }))._meta;
  expect((await mcp.call("chat", { message: "two", conversation_id })).content[0].text).toBe("one | two");
  const withSession = await (await connectHttp(server.url)).call("chat", { message: "one" });
  expect([withSession.content.length, withSession._meta.conversation_id]).toEqual([1, undefined]);
});

test("a card keeps its own names, and ours give way", async () => {
  const mcp = await connectHttp(url);
  const names = (await mcp.tools()).map(({ name }) => name);
  expect(names).toEqual([
    "chat",
    "closed",
    "open",
    "run_status",
    "tickets",
    "agent_serve_run_status",
    "run_cancel",
    "run_reply",
  ]);
  expect(await mcp.ask("run_status", 'call __human_input {"question":"Why?"}')).toContain("agent_serve_run_status");

  const first = await mcp.call("tickets", { conversation_id: 1 });
  const [, field, id] = first.content.at(-1).text.match(/^(\w+): (\S+)/);
  const second = await mcp.call("tickets", { conversation_id: 2, [field]: id });
  expect(field).toBe("agent_serve_conversation_id");
  expect(second.content[0].text).toBe('{"conversation_id": 1} | {"conversation_id": 2}');
});
