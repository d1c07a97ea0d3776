import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { cleanEnvironment } from "../../support/serve.js";
import { webStage } from "../../support/web-stage.js";
import { writeFiles } from "../../support/workspace.js";
import { clientModel, installPrograms, PROGRAMS, programPath, runProgram } from "../clients/programs.js";
import { press, sees, useBrowser } from "./page.js";

const { open } = useBrowser(() => undefined);

beforeAll(installPrograms);

describe.each([undefined, "ann-secret"])("with the token %s, the set-up that is copied", (token) => {
  let stage;
  beforeAll(async () => {
    stage = await webStage(["--instance-scope", "request", ...(token ? ["--token", `ann:${token}`] : [])]);
  });
  afterAll(() => stage?.close());

  /** Does as the page says. */
  async function copied(name) {
    const page = await open("connect", { url: stage.url, token, permissions: ["clipboard-read", "clipboard-write"] });
    const setup = page.getByRole("region", { name });
    await press(setup, "Copy");
    await sees(setup, "Copied");
    expect(/token/i.test(await setup.innerText()), "it speaks of a token").toBe(token !== undefined);
    const text = await page.evaluate(() => navigator.clipboard.readText());
    return { text: text.replace("YOUR_TOKEN", token), place: await setup.locator("small").first().innerText() };
  }

  test("is a command that Claude Desktop can start", async () => {
    const { text, place } = await copied("Claude Desktop");
    expect(place).toMatch(/Claude.claude_desktop_config\.json$/);
    const entry = JSON.parse(text).mcpServers["agent-serve"];
    const { env, remove } = cleanEnvironment(entry.env);
    const client = new Client({ name: "desktop", version: "1" });
    onTestFinished(() => client.close().then(remove));
    // From there, npx finds the copy that is installed.
    const cwd = join(programPath("mcp-remote"), "../../..");
    await client.connect(new StdioClientTransport({ ...entry, env, cwd, stderr: "ignore" }));
    const { content } = await client.callTool({ name: "plain", arguments: { message: "hello" } });
    expect(content[0].text).toBe("Message 1: hello");
  });

  const others = token ? Object.entries({ "claude-code": "Claude Code", codex: "Codex" }) : [];
  test.each([["gemini", "Gemini CLI"], ...others])("works in %s, from any folder", async (client, title) => {
    const { text, place } = await copied(title);
    const { program, args, files, env: variables } = PROGRAMS[client];
    const model = await clientModel(PROGRAMS[client]);
    const { env, home, remove } = cleanEnvironment({
      ...variables(model.url),
      ...model.proxy,
      AGENT_SERVE_TOKEN: token,
    });
    onTestFinished(model.close);
    onTestFinished(remove);
    const settings = { ...files(model.url), "project/.git/HEAD": "ref: refs/heads/main\n" };
    const file = place.replace("~/", "");
    if (file.endsWith(".json")) settings[file] = JSON.stringify({ ...JSON.parse(settings[file]), ...JSON.parse(text) });
    if (file.endsWith(".toml")) settings[file] += `\n${text}\n`;
    writeFiles(home, settings);
    if (place === "In a terminal") {
      const PATH = `${dirname(programPath(program))}:${env.PATH}`;
      await promisify(execFile)("sh", ["-c", text], { cwd: home, env: { ...env, PATH } });
    }
    const turn = model.willCall("plain", { message: "hello" });
    await runProgram(program, args, { cwd: join(home, "project"), env: { ...env, TMPDIR: home } });
    expect(turn.result).toContain("Message 1: hello");
  });
});
