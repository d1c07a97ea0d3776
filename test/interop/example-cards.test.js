import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { listenInTest } from "../support/loopback.js";
import { connectStdio, textOf } from "../support/mcp-clients.js";
import { smallModel } from "../support/small-model.js";
import { workspace } from "../support/workspace.js";

const OSLO = { results: [{ name: "Oslo", country: "Norway", latitude: 59.9, longitude: 10.7 }] };
const FORECAST = { current: { temperature_2m: 17.3, weather_code: 0 } };

/** The ways in which a run says that its model was not up to the job. */
const HONEST_FAILURE = /same failing call|cut off at the limit|reached its limit|output schema|without a tool call/;

test("the example cards, on a real small model, answer from their tools or say why not", async () => {
  const asked = [];
  const meteo = createServer(({ url }, response) => {
    asked.push(url);
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify(url.includes("search") ? OSLO : FORECAST));
  });
  const cwd = workspace({
    "agent-serve.yaml": "limits: { model_calls: 5 }",
    "src/retry.js": "export const MOST_RETRIES = 7;\n",
  });
  cpSync("agent-cards", join(cwd, "agent-cards"), { recursive: true });
  symlinkSync(resolve("node_modules"), join(cwd, "node_modules"));
  const weather = join(cwd, "agent-cards", "weather.md");
  writeFileSync(weather, readFileSync(weather, "utf8").replaceAll(/https:\/\/[^/]+/g, await listenInTest(meteo)));
  // SMALL_MODEL_SIZE=1.7B is a better model, and five times as slow.
  const model = `local.${smallModel(process.env.SMALL_MODEL_SIZE)}?temperature=0&max_tokens=150&context=4096`;
  const { call } = await connectStdio(["--agent-cards", "agent-cards", "--model", model], { cwd });

  async function run(agent, args) {
    const progress = [];
    const onprogress = ({ message }) => progress.push(message);
    const result = await call(agent, args, { timeout: 500_000, onprogress });
    expect(progress).toContainEqual(expect.stringMatching(/^(Reading|Generated) \d+/));
    if (result.isError) expect(textOf(result)).toMatch(HONEST_FAILURE);
    return { ...result, steps: progress.join("\n") };
  }

  const proofread = await run("proofreader", { message: "Teh cat sat on the mat." });
  expect(textOf(proofread)).toMatch(/cat sat on the mat/);

  const forecast = await run("weather", { location: "Oslo" });
  expect(asked).not.toEqual([]);
  expect(forecast.steps).toMatch(/(find_place|get_forecast): completed/);

  const guide = await run("code_guide", { message: "What is MOST_RETRIES in src/retry.js?" });
  expect(guide.steps).toMatch(/(ls|glob|grep|read_file): (completed|failed)/);

  const audit = await run("folder_auditor", { message: "Measure src." });
  expect(audit.steps).toMatch(/folders__measure: completed/);
  if (!audit.isError) expect(audit.structuredContent.total_bytes).toBe(31);
});
