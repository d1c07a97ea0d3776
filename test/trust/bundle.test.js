// Libraries that are built into dist/, and that the tests of their features reach only through the source.
import { expect, test } from "vitest";
import { modelFor, project } from "../cli/support.js";
import { bedrockFrame, mockProvider } from "../models/support.js";
import { agentServe } from "../support/serve.js";
import { card, workspace } from "../support/workspace.js";

test("tinyglobby finds cards", async () => {
  const cwd = workspace({ "teams/sales/deep.md": card({ model: "passthrough" }) });
  const { stdout } = await agentServe(["run", "deep", "hello", "--agent-cards", "teams/**/*.md"], { cwd });
  expect(stdout.trim()).toBe("hello");
});

test.skipIf(process.platform === "win32")("unbash parses a command for shell_allow", async () => {
  const toolCalls = ["echo one", "echo two && date"].map((command) => ({ name: "execute", arguments: { command } }));
  const { model, env, requests } = await modelFor([{ toolCalls }, "done"]);
  const cwd = project({ a: { model, shell: true, shell_allow: ["echo *"] } });
  expect((await agentServe(["run", "a", "go"], { cwd, env })).code).toBe(0);
  const [allowed, refused] = requests[1].messages.slice(-2).map(({ content }) => content);
  expect(allowed).toMatch(/^one/);
  expect(refused).toMatch(/date.*not/s);
});

test("smithy signs a request to Bedrock, and reads its event stream", async () => {
  const events = {
    contentBlockDelta: { contentBlockIndex: 0, delta: { text: "ok" } },
    messageStop: { stopReason: "end_turn" },
  };
  const frames = Object.entries(events).map(bedrockFrame);
  const { url, requests } = await mockProvider(({ response }) => {
    response.writeHead(200, { "content-type": "application/vnd.amazon.eventstream" }).end(Buffer.concat(frames));
  });
  const config = { bedrock: { base_url: url, region: "eu-west-1" } };
  const cwd = project({ a: { model: "bedrock.amazon.nova-lite-v1:0" } }, { config });
  const env = { AWS_ACCESS_KEY_ID: "AKIDTEST", AWS_SECRET_ACCESS_KEY: "secret-of-test" };
  expect((await agentServe(["run", "a", "go"], { cwd, env })).stdout.trim()).toBe("ok");
  expect(requests[0].headers.authorization).toMatch(/^AWS4-HMAC-SHA256 Credential=AKIDTEST\//);
});
