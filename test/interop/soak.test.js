import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { growthIn } from "../../bench/soak/verdict.js";
import { CLIENTS, connectHttp, textOf } from "../support/mcp-clients.js";
import { serveHttp } from "../support/serve.js";
import { card, workspace } from "../support/workspace.js";

test("a short soak, with every kind of fault, ends with no violation", async () => {
  const flags = ["--calls", "2500", "--samples", "5", "--minutes", "9"];
  const soak = promisify(execFile)(process.execPath, ["bench/soak.js", ...flags]);
  const { stdout } = await soak.catch((failure) => failure);
  expect(stdout).toMatch(/2500 calls in \d+ s\. No violation/);
  const faults = ["cancelled", "dropped", "resumed", "reloads", "processes that died", "connections cut"];
  for (const event of [...faults, "attachments", "output files", "memory edits", "knowledge searches"]) {
    expect(stdout).toContain(event);
  }
});

test("the soak tells a steady rise from a figure that wobbles", () => {
  const growthOf = (...heaps) =>
    growthIn(
      "request",
      heaps.map((heapMb) => ({ heapMb })),
    );
  expect(growthOf(40, 58, 57, 66, 59)).toEqual([]);
  expect(growthOf(40, 58, 61, 64, 67, 70)).toEqual(["The request server's heapMb grew from 61 to 67."]);
});

/** Past the 300 s at which Node's `fetch` and its HTTP server give up. */
const SILENCE_MS = 310_000;

/** It is silent where the user's message says: before its `headers`, or between two `chunks`. */
async function silentProvider() {
  const asked = [];
  const chunk = (delta, finish_reason = null) => `data: ${JSON.stringify({ choices: [{ delta, finish_reason }] })}\n\n`;
  const server = createServer(async (request, response) => {
    const { content } = (await json(request)).messages.at(-1);
    asked.push(content);
    if (content.startsWith("headers")) await sleep(SILENCE_MS);
    response.writeHead(200, { "content-type": "text/event-stream" }).write(chunk({ content: "Sorry " }));
    if (content.startsWith("chunks")) await sleep(SILENCE_MS);
    response.end(`${chunk({ content: "to be late." }, "stop")}data: [DONE]\n\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { asked, url: `http://127.0.0.1:${server.address().port}/v1` };
}

test("a provider that is silent for 310 s, before its headers or between chunks, is waited for", async () => {
  const provider = await silentProvider();
  const { url } = await serveHttp(["--agent-cards", "agents", "--model", "generic.slow"], {
    cwd: workspace({ "agents/patient.md": card({ use_history: false }) }),
    env: { GENERIC_BASE_URL: provider.url },
  });
  const cases = CLIENTS.flatMap((client) => ["headers", "chunks"].map((place) => [client, `${place} for ${client}`]));
  const answers = await Promise.all(
    cases.map(async ([client, message]) => {
      const { call } = await connectHttp(url, { client });
      return textOf(await call("patient", { message }, { timeout: 2 * SILENCE_MS }));
    }),
  );
  expect(answers).toEqual(cases.map(() => "Sorry to be late."));
  expect(provider.asked.sort()).toEqual(cases.map(([, message]) => message).sort());
});
