import { expect, test } from "vitest";
import { connectStdio, textOf } from "../support/mcp-clients.js";
import { llamaServer } from "../support/small-model.js";
import { card, workspace } from "../support/workspace.js";

const TOOL = `export const weather = {
  description: "Gives the weather in a city.",
  input: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  run: ({ city }) => "Fog in " + city,
};`;

const INSTRUCTION = `You call tools. Reply only with a call, like this:
<tool_call>
{"name": "weather", "arguments": {"city": "Rome"}}
</tool_call>`;

test("a real model behind llama.cpp's server answers, keeps to a schema and calls a tool", async () => {
  // A model this small does not stop by itself after a call.
  const request_params = { temperature: 0, max_tokens: 60, stop_sequences: ["</tool_call>"] };
  const cwd = workspace({
    "agents/plain.md": card({ request_params }),
    "agents/shaped.md": card({
      request_params,
      tool_output_schema: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
    }),
    "agents/forecaster.md": card(
      { function_tools: ["tools.mjs:weather"], request_params: { ...request_params, tool_result_mode: "passthrough" } },
      INSTRUCTION,
    ),
    "agents/tools.mjs": TOOL,
  });
  const env = { GENERIC_BASE_URL: await llamaServer() };
  const { call } = await connectStdio(["--agent-cards", "agents", "--model", "generic.smollm2"], { cwd, env });
  const ask = (name, message) => call(name, { message }, { timeout: 300_000 });

  expect(textOf(await ask("forecaster", "What is the weather in Oslo?"))).toBe("Fog in Oslo");
  expect(textOf(await ask("plain", "What is the capital of France?"))).toContain("Paris");
  expect((await ask("shaped", "What is the capital of France?")).structuredContent).toMatchObject({ city: "Paris" });
});
