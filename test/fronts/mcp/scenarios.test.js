import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CLIENTS, connectHttp, connectStdio, textOf } from "../../support/mcp-clients.js";
import { card } from "../../support/workspace.js";
import { stage } from "./stage.js";

const WEATHER_INPUT = {
  type: "object",
  $defs: { place: { type: "string", minLength: 2 } },
  properties: { location: { $ref: "#/$defs/place" }, days: { type: "integer", default: 2 } },
  required: ["location"],
  additionalProperties: false,
  "x-note": "kept",
};
const TOTAL = { type: "object", properties: { total: { type: "integer" } }, required: ["total"] };

const set = stage({
  "agents/chat.md": card({ description: "Chats." }),
  "agents/weather.md": card({ title: "Weather", tool_input_schema: WEATHER_INPUT, use_history: false }),
  "agents/sum.md": card({ tool_output_schema: TOTAL, use_history: false }),
  "agents/boss.md": card({ agents: ["helper"], use_history: false }),
  "agents/helper.md": card({ tool_only: true, use_history: false }),
});

describe.each(["shared", "connection", "request"])("in %s scope", (scope) => {
  const scopeFlags = ["--instance-scope", scope, "--no-home"];
  let http;
  beforeAll(async () => {
    http = await set.serve(...scopeFlags);
  });

  const cases = ["http", "stdio"].flatMap((transport) => CLIENTS.map((client) => ({ transport, client })));
  describe.each(cases)("the $client client over $transport", ({ transport, client }) => {
    const tag = `${scope}-${transport}-${client}`;
    const sessionless = transport === "http" && (client === "modern" || scope === "request");
    const hasHandles = sessionless && scope === "connection";
    let mcp;
    beforeAll(async () => {
      mcp = await (transport === "http"
        ? connectHttp(http.url, { client, keep: true })
        : connectStdio(set.flags(...scopeFlags), { ...set.options(), client, keep: true }));
      await mcp.tools();
    });
    afterAll(() => mcp.close());

    test("sees one tool for each published card, with the schemas that the card wrote", async () => {
      const tools = Object.fromEntries((await mcp.tools()).map((tool) => [tool.name, tool]));
      const { conversation_id, ...properties } = tools.weather.inputSchema.properties;
      expect(Object.keys(tools).sort()).toEqual(["boss", "chat", "sum", "weather"]);
      expect({ ...tools.weather.inputSchema, properties }).toEqual(WEATHER_INPUT);
      expect(conversation_id !== undefined).toBe(hasHandles);
      expect(tools.weather.title).toBe("Weather");
      expect(tools.sum.outputSchema).toEqual(TOTAL);
      expect(tools.chat).toMatchObject({ description: "Chats.", annotations: { readOnlyHint: true } });
      expect(mcp.transport.sessionId !== undefined).toBe(transport === "http" && !sessionless);
    });

    test("has its history kept as the scope says", async () => {
      await mcp.ask("chat", `first-${tag}`);
      const remembered = scope === "shared" || (scope === "connection" && !sessionless);
      expect((await mcp.ask("chat", "second")).includes(`first-${tag}`)).toBe(remembered);
      if (transport === "stdio") return;
      const other = await connectHttp(http.url, { client });
      expect((await other.ask("chat", "third")).includes(`first-${tag}`)).toBe(scope === "shared");
    });

    test("has its arguments checked and completed before the model sees them", async () => {
      const asked = set.model.requests.length;
      const refused = await mcp.call("weather", { days: 3 });
      expect(refused.isError).toBe(true);
      expect(textOf(refused)).toContain('"location" is required');
      expect(set.model.requests).toHaveLength(asked);
      const { content, _meta } = await mcp.call("weather", { location: "Zürich" });
      expect(content[0].text).toBe('{"days": 2, "location": "Zürich"}');
      expect(_meta.usage).toMatchObject({ model_calls: 1, tool_calls: 0 });
      expect(_meta.usage.input_tokens).toBeGreaterThan(0);
    });

    test("gets structured content, and the same as text", async () => {
      const { structuredContent, content, _meta } = await mcp.call("sum", { message: 'say {"total": 12}' });
      expect(_meta.conversation_id !== undefined).toBe(hasHandles);
      expect(structuredContent).toEqual({ total: 12, conversation_id: _meta.conversation_id });
      expect(JSON.parse(content[0].text)).toEqual({ total: 12 });
    });

    test("gets a failed run as an error result, and an unknown tool as a protocol error", async () => {
      const failed = await mcp.call("sum", { message: "fail" });
      expect(failed).toMatchObject({ isError: true, _meta: { error_code: expect.any(String) } });
      expect(textOf(failed)).toContain("401");
      await expect(mcp.call("chatt")).rejects.toMatchObject({
        code: -32602,
        message: expect.stringContaining('"chat"'),
      });
      await expect(mcp.call("helper", { message: "hi" })).rejects.toMatchObject({ code: -32602 });
    });

    test("sees the steps as rising progress", async () => {
      const seen = [];
      const message = 'call agent__helper {"message":"say done"}';
      const result = await mcp.call("boss", { message }, { onprogress: (progress) => seen.push(progress) });
      expect(result.content[0].text).toBe("done");
      expect(seen.map(({ progress }) => progress)).toEqual(seen.map((_, index) => index + 1));
      expect(seen.map(({ message }) => message)).toEqual(
        expect.arrayContaining(["agent__helper: started", "agent__helper: completed"]),
      );
    });

    test("stops the model's request by cancelling, and can go on afterwards", async () => {
      const controller = new AbortController();
      const call = mcp.call("chat", { message: `hold ${tag}` }, { signal: controller.signal });
      const { hungUp } = await set.held(tag);
      controller.abort();
      await expect(call).rejects.toThrow();
      await hungUp;
      expect(await mcp.ask("chat", "say fine")).toMatch(/^fine/);
    });
  });
});
