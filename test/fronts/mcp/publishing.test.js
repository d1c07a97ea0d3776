import { beforeAll, describe, expect, test } from "vitest";
import { CLIENTS, connectHttp, connectStdio, textOf } from "../../support/mcp-clients.js";
import { agentServe } from "../../support/serve.js";
import { card } from "../../support/workspace.js";
import { stage } from "./stage.js";

const FILLERS = Array.from({ length: 60 }, (_, at) => [
  `agents/filler_${at}.md`,
  card({ description: `Fills place ${at}. ${"It pads the list. ".repeat(20)}` }),
]);

const CITY = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };

const set = stage({
  ...Object.fromEntries(FILLERS),
  "agents/Review-code.md": card({ description: "Reviews a change for bugs.", use_history: false, agents: ["weather"] }),
  "agents/tester.md": card({
    description: "Writes unit tests.",
    builtin_tools: ["write_todos"],
    approve: ["write_todos"],
  }),
  "agents/weather.md": card({ description: "Forecasts rain.", use_history: false, tool_input_schema: CITY }),
  "agents/payroll.md": card({ description: "Pays salaries.", required_scopes: ["money"] }),
  "agents/call_agent.md": card({ description: "Has a name like ours.", use_history: false }),
});

const names = (tools) => tools.map(({ name }) => name);

describe("--agents", () => {
  test("publishes only those, which can still call the others", async () => {
    const mcp = await connectStdio(set.flags("--agents", "review*, filler_?9,nobody"), set.options());
    expect(names(await mcp.tools()).sort()).toEqual(["Review-code", ...[1, 2, 3, 4, 5].map((at) => `filler_${at}9`)]);
    expect(await mcp.ask("Review-code", 'call agent__weather {"city":"Oslo"}')).toBe('{"city": "Oslo"}');
    await expect(mcp.call("weather", { city: "Oslo" })).rejects.toThrow("Unknown tool");
    const { stderr } = await mcp.server.stop();
    expect(stderr).toMatch(/nobody\W+ matches no agent/);
    expect(stderr).toMatch(/costs a client about \d{3} tokens on every turn\."/);
  });

  test("stops the start if nothing matches", async () => {
    const { code, stderr } = await agentServe(set.flags("--agents", "wether"), set.options());
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/--agents.*Did you mean "weather"/) });
  });
});

test("the start says what a long list costs, and how to shorten it", async () => {
  const mcp = await connectStdio(set.flags("--max-result-chars", "200000"), set.options());
  const tools = await mcp.tools();
  const [, said] = /about ([\d,]+) tokens on every turn.*--agents.*--publish search/.exec(
    (await mcp.server.stop()).stderr,
  );
  const chars = JSON.stringify(
    tools.map(({ name, description, inputSchema }) => [name, description, inputSchema]),
  ).length;
  expect((Number(said.replace(",", "")) * 4) / chars).toBeCloseTo(1, 1);
  expect(tools[0]._meta).toEqual({ "anthropic/maxResultSizeChars": 200_000 });
});

describe("--publish search", () => {
  let url;
  beforeAll(async () => {
    ({ url } = await set.serve("--publish", "search", "--conversations"));
  });
  const find = async (mcp, query) => {
    const result = await mcp.call("find_agents", { query });
    expect(JSON.parse(textOf(result))).toEqual(result.structuredContent);
    return result.structuredContent;
  };

  test.each(CLIENTS)("lets a %s client find an agent, call it, see progress and approve", async (client) => {
    const mcp = await connectHttp(url, { client, onElicit: () => ({ action: "accept", content: { approve: true } }) });
    expect(names(await mcp.tools())).toEqual(["find_agents", "call_agent", "run_status", "run_cancel", "run_reply"]);
    const [best] = (await find(mcp, "write a unit test")).agents;
    expect(best).toMatchObject({
      name: "tester",
      description: "Writes unit tests.",
      inputSchema: { required: ["message"] },
    });
    const progress = [];
    const result = await mcp.call(
      "call_agent",
      { agent: best.name, arguments: { message: 'call write_todos {"todos":[]}' } },
      { onprogress: ({ message }) => progress.push(message) },
    );
    expect(textOf(result)).toContain("Plan updated");
    expect(progress.join()).toContain("write_todos");
  });

  test("goes on with a conversation", async () => {
    const mcp = await connectHttp(url);
    expect((await find(mcp, "tester")).agents[0].inputSchema.properties).toHaveProperty("conversation_id");
    const { conversation_id } = (await mcp.call("call_agent", { agent: "tester", arguments: { message: "one" } }))
      ._meta;
    const next = await mcp.call("call_agent", { agent: "tester", arguments: { message: "two", conversation_id } });
    expect(textOf(next)).toContain("one | two");
  });

  test("gives a few agents whole, and names the others", async () => {
    const mcp = await connectHttp(url);
    const many = await find(mcp, "filler_17");
    expect([many.agents[0].name, many.agents.length]).toEqual(["filler_17", 8]);
    expect(await find(mcp, "zzzzzz")).toMatchObject({ agents: [], other_names: expect.arrayContaining(["weather"]) });
  });

  test.each([
    [{ agent: "weather", arguments: '{"city":"Oslo"}', wait_for_previous: true }, '{"city": "Oslo"}'],
    [{ agent: "weather", city: "Oslo" }, '{"city": "Oslo"}'],
    [{ agent: "call_agent", arguments: { message: "say mine" } }, "mine"],
  ])("takes %j", async (args, answer) => {
    const result = await (await connectHttp(url)).call("call_agent", args);
    expect(result.content[0].text).toBe(answer);
  });

  test.each([
    [{ agent: "wether", arguments: {} }, 'Did you mean "weather"'],
    [{ agent: "weather", arguments: {} }, '"city" is required'],
    [{ agent: "weather", arguments: "Oslo" }, '"arguments" must be an object'],
    [{}, '"agent" must be'],
  ])("tells the model what is wrong with %j", async (args, text) => {
    const result = await (await connectHttp(url)).call("call_agent", args);
    expect([result.isError, textOf(result)]).toEqual([true, expect.stringContaining(text)]);
  });
});
