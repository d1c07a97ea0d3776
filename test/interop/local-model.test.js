import { once } from "node:events";
import express from "express";
import { expect, onTestFinished, test } from "vitest";
import { textOf as textIn, userMessage } from "../../src/messages/messages.ts";
import { asker } from "../models/support.js";
import { connectStdio, textOf } from "../support/mcp-clients.js";
import { smallModel } from "../support/small-model.js";
import { card, workspace } from "../support/workspace.js";

const CITY = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };

/** Stands in for the Hub, with one repository that holds the small model. */
async function hub() {
  const requests = [];
  const app = express().use((request, response) => {
    requests.push(request.path);
    if (request.path.includes("/manifests/")) response.json({ ggufFile: { rfilename: "small-Q8_0.gguf" } });
    else response.sendFile(smallModel(), { dotfiles: "allow" });
  });
  const server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}

test("--model local downloads at the first call, shows progress, answers, and keeps to a schema", async () => {
  smallModel();
  const { url, requests } = await hub();
  const cwd = workspace({
    "agents/plain.md": card({ default: true }),
    "agents/shaped.md": card({ tool_output_schema: CITY }),
  });
  const args = ["--agent-cards", "agents", "--model", "local.acme/small:Q8_0?max_tokens=60"];
  const { call, tools } = await connectStdio(args, { cwd, env: { HF_ENDPOINT: url } });
  expect(await tools()).toHaveLength(2);
  expect(requests).toEqual([]);

  const progress = [];
  const options = { timeout: 300_000, onprogress: ({ message }) => progress.push(message) };
  const question = { message: "What is the capital of France?" };
  expect(textOf(await call("plain", question, options))).toContain("Paris");
  expect(progress).toContainEqual(expect.stringMatching(/Downloading acme\/small:Q8_0: \d+% of \d+ MB/));
  expect((await call("shaped", question, options)).structuredContent).toEqual({ city: "Paris" });
});

test("a local model calls a tool and reads its result, and refuses what does not fit its window", async () => {
  const ask = await asker(`local.${smallModel()}?max_tokens=40&context=1024`);
  const tools = [{ name: "weather", description: "Gives the weather in a city.", inputSchema: CITY }];
  const result = ({ id }, text) => ({ role: "tool", callId: id, name: "weather", content: userMessage(text).content });
  // A model this small needs to be shown once.
  const example = { id: "a", name: "weather", arguments: { city: "Rome" } };
  const history = [
    userMessage("What is the weather in Rome?"),
    { role: "assistant", content: [], toolCalls: [example] },
    result(example, "25 degrees"),
    { ...userMessage("It is 25 degrees in Rome."), role: "assistant" },
    userMessage("What is the weather in Oslo?"),
  ];

  const { message } = await ask(history, { tools });
  expect(message).toMatchObject({ toolCalls: [{ name: "weather", arguments: { city: "Oslo" } }] });
  const answer = await ask([...history, message, result(message.toolCalls[0], "17 degrees")], { tools });
  expect(textIn(answer.message.content)).toContain("17");
  await expect(ask("word ".repeat(2000))).rejects.toMatchObject({ code: "context_length" });
});
