import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { connectStdio, textOf } from "../support/mcp-clients.js";
import { httpUpstream } from "../support/mock-upstream.js";
import { card, workspace } from "../support/workspace.js";

async function serve(files, args, script, env) {
  const model = await scriptedModel(script);
  onTestFinished(() => model.close());
  const { client } = await connectStdio(["--model", model.model, ...args], {
    cwd: workspace(files),
    env: { ...model.env, ...env },
  });
  return { client, model };
}

const toolNames = (request) => request.tools.map((tool) => tool.function.name);

test("a Claude Code file, saved on Windows, is served whole and can read the workspace but not change it", async () => {
  const description = "Reviews code. Use when: a diff is ready";
  const text = `\uFEFF---\nname: Code Reviewer\ndescription: ${description}\ntools: Read, Write, Bash\nmodel: opus\n---\nMind {{braces}}.\n`;
  const files = { ".claude/agents/review.md": text.replaceAll("\n", "\r\n"), "notes.txt": "on disk" };
  const script = [{ toolCalls: [{ name: "read_file", arguments: { file_path: "notes.txt" } }] }, "Fine."];
  const { client, model } = await serve(files, ["--agent-cards", ".claude/agents"], script);

  expect((await client.listTools()).tools).toMatchObject([{ name: "review", title: "Code Reviewer", description }]);
  expect(textOf(await client.callTool({ name: "review", arguments: { message: "{{file:notes.txt}}" } }))).toBe("Fine.");
  const [first, second] = model.requests;
  expect(first.messages.map(({ content }) => content)).toEqual([
    expect.stringMatching(/^Mind \{\{braces\}\}\.\n\nThese tools are withheld.*write_file.*execute/),
    "{{file:notes.txt}}",
  ]);
  expect(toolNames(first)).toEqual(["read_file"]);
  expect(second.messages.at(-1).content).toContain("on disk");
});

test("a fast-agent home is served with its config, secrets, seeds and card tools", async () => {
  const upstream = await httpUpstream({ tools: ["add", "echo"], resources: { "memo://rules": "Be exact." } });
  const fields = { model: "$system.fast", servers: "calc", tools: { calc: ["a*"] }, messages: "seed.txt" };
  const files = {
    ".env": "CALC_TOKEN=t1",
    "home/fast-agent.yaml": stringify({
      model_references: { system: { fast: "generic.quick" } },
      mcp: { servers: { calc: upstream.config } },
    }),
    "home/fast-agent.secrets.yaml": stringify({ mcp: { servers: { calc: { access_token: "${CALC_TOKEN}" } } } }),
    "home/agent-cards/sums.md": card(fields, "{{agentName}}: {{resource:calc:memo://rules}}"),
    "home/agent-cards/seed.txt": "---USER\n1+1\n---ASSISTANT\n2",
    "home/tool-cards/checker.md": card(),
  };
  const { client, model } = await serve(files, [], ["4"], { FAST_AGENT_HOME: "home" });

  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["sums"]);
  expect(textOf(await client.callTool({ name: "sums", arguments: { message: "2+2" } }))).toBe("4");
  const [request] = model.requests;
  expect(request.model).toBe("quick");
  expect(request.messages.map(({ content }) => content)).toEqual(["sums: Be exact.", "1+1", "2", "2+2"]);
  expect(toolNames(request).sort()).toEqual(["agent__checker", "calc__add"]);
  expect(upstream.events("tools/list")[0].headers.authorization).toBe("Bearer t1");
});
