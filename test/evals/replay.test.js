import { cpSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { calling, model, obedient, outcomes, suite, textIn } from "../support/evals.js";
import { listenWith } from "../support/loopback.js";
import { httpUpstream, stdioUpstream } from "../support/mock-upstream.js";
import { serveHttp } from "../support/serve.js";
import { card, workspace, writeFiles } from "../support/workspace.js";

const KEY = "sk-a-key-that-must-not-be-kept";
const ANY = [{ type: "not-equals", value: "never" }];
const FOLDER = "evals/a.recordings";

const recordingsIn = (cwd) =>
  readdirSync(join(cwd, FOLDER)).map((name) => readFileSync(join(cwd, FOLDER, name), "utf8"));

function copyOf(cwd, files = {}) {
  const copy = workspace();
  cpSync(cwd, copy, { recursive: true });
  writeFiles(copy, files);
  return copy;
}

test("a recording replays in another folder on another day, with no key, model, judge or upstream", async () => {
  const upstream = stdioUpstream({
    tools: ["echo", "big"],
    instructions: "Be brief.",
    resources: { "memo://a": "A memo." },
  });
  const body = "Today is {{currentDate}}.\n{{env}}\n{{serverInstructions}}\n{{resource:maps:memo://a}}";
  const fields = { mcp_connect: { maps: upstream.config }, function_tools: ["tools.js:leak"], agents: ["b"] };
  const cwd = workspace({
    "agent-serve.yaml": "limits: { tool_result_chars: 1000 }",
    "agents/a.md": card(fields, body),
    "agents/b.md": card({}, "It is {{currentDate}}"),
    "agents/tools.js": `export const leak = () => "${KEY} in " + import.meta.dirname;`,
    "evals/a.yaml": suite(
      [
        {
          turns: [
            calling(["maps__echo", { text: "one\ntwo" }], ["leak", {}]),
            calling(["agent__b", { message: "hi" }]),
          ],
        },
        { description: "reads on in a long result", message: calling(["maps__big", { length: 1500 }]) },
      ],
      {
        agent: "a",
        defaultTest: {
          assert: [
            { type: "llm-rubric", value: "Is fine" },
            { type: "latency", threshold: 600_000 },
          ],
        },
      },
    ),
  });
  const scripted = await model((request) => {
    if (request.model === "judge") return "yes";
    const [, more] = /read_tool_result (\{.*\})/.exec(textIn(request.messages.at(-1))) ?? [];
    const reply = more ? { toolCalls: [{ name: "read_tool_result", arguments: more }] } : obedient(request);
    return { ...(reply.toolCalls ? reply : { text: reply }), usage: { inputTokens: 9, outputTokens: 1 } };
  });
  const record = () =>
    outcomes(cwd, { mode: "record", scripted, judge: "generic.judge", env: { OPENAI_API_KEY: KEY } });
  expect(await record()).toEqual(["passed", "passed"]);
  const recorded = recordingsIn(cwd);
  for (const local of [KEY, cwd, String(new Date().getFullYear()).padStart(5)])
    expect(recorded.join()).not.toContain(local);

  vi.useFakeTimers({ toFake: ["Date"], now: new Date().setFullYear(2100), shouldAdvanceTime: true });
  onTestFinished(() => vi.useRealTimers());
  await record();
  expect(recordingsIn(cwd)).toEqual(recorded);
  const before = [scripted.requests.length, upstream.events().length];
  expect(await outcomes(copyOf(cwd), { mode: "replay", env: scripted.env })).toEqual(["passed", "passed"]);
  expect([scripted.requests.length, upstream.events().length]).toEqual(before);
});

test("a replay fails on each kind of change, shows it, and calls nothing", async () => {
  const upstream = await httpUpstream({ tools: ["echo", "add"] });
  const fields = { servers: ["maps"], function_tools: ["tools.js:look"], approve: ["look"] };
  const body = `${"Much comes first. ".repeat(50)}Advise a warm coat. ${"Much follows. ".repeat(50)}`;
  const first = {
    description: "coat",
    turns: [calling(["maps__echo", { text: "rain" }], ["maps__add", {}], ["look", {}]), "thanks"],
    tools: { maps__add: "seven" },
    approve: ["look"],
    assert: [{ type: "llm-rubric", value: "Is kind" }],
  };
  const cwd = workspace({
    "agent-serve.yaml": JSON.stringify({ mcp: { servers: { maps: upstream.config } } }),
    "agents/a.md": card(fields, body),
    "agents/tools.js": "/** Looks outside. */ export function look() { return 1; }",
    "evals/a.yaml": suite([first]),
  });
  const scripted = await model((request) => (request.model === "judge" ? "yes" : obedient(request)));
  expect(await outcomes(cwd, { mode: "record", scripted, judge: "generic.judge" })).toEqual(["passed"]);
  const before = [scripted.requests.length, upstream.events().length];

  const withCard = (more, text = body) => ({ "agents/a.md": card({ ...fields, ...more }, text) });
  const withTest = (more) => ({ "evals/a.yaml": suite([{ ...first, ...more }]) });
  const [name] = readdirSync(join(cwd, FOLDER));
  for (const [files, shown] of [
    [{ [`${FOLDER}/${name}`]: `\ufeff${recordingsIn(cwd)[0].replaceAll("\n", "\r\n")}` }, /^passed$/],
    [withCard({}, body.replace("warm", "waxed")), /instruction\n.*recorded: .*a warm coat.*\n.*now: .*a waxed coat/],
    [withCard({}, `${body}Mittens.`), /now: .*Mittens/],
    [withCard({ model: "generic.other" }), /at: +model\n.*generic\.scripted.*\n.*generic\.other/],
    [withCard({ request_params: { temperature: 0.5 } }), /now: .*"temperature":0\.5/],
    [withCard({ builtin_tools: ["ls"] }), /at: +tools\.ls/],
    [withCard({ tools: { maps: ["echo"] } }), /does not have the tools of "maps"/],
    [{ "agents/tools.js": "/** Looks inside. */ export function look() { return 1; }" }, /now: .*inside/],
    [withTest({ turns: [first.turns[0], "cheers"] }), /now: .*cheers/],
    [withTest({ turns: [first.turns[0]], assert: ANY }), /which the run did not make/],
    [withTest({ turns: [...first.turns, "bye"] }), /which the recording does not have/],
    [withTest({ tools: { maps__add: "eight" } }), /now: .*eight/],
    [withTest({ tools: {} }), /a call of maps__add .*which the recording does not have/],
    [withTest({ approve: [] }), /now: .*did not approve/],
    [withTest({ assert: [{ type: "not-llm-rubric", value: "Is rude" }] }), /no verdict .*"Is rude"/],
    [withTest({ description: "hat" }), /hat\.json: There is no such recording/],
    [{ [`${FOLDER}/${name}`]: "<<<<<<< HEAD" }, /coat\.json: It cannot be read/],
  ]) {
    expect(await outcomes(copyOf(cwd, files), { mode: "replay", scripted })).toEqual([expect.stringMatching(shown)]);
  }
  expect([scripted.requests.length, upstream.events().length]).toEqual(before);
});

test("a failure that a test expects is replayed, and one that it does not leaves the recording alone", async () => {
  const cwd = workspace({
    "agents/a.md": card(),
    "evals/a.yaml": suite([
      { message: "down", assert: [{ type: "error-code", value: "model_failed" }] },
      { message: "up", assert: ANY },
    ]),
  });
  await outcomes(cwd, {
    mode: "record",
    scripted: await model((request) => (obedient(request) === "up" ? "fine" : { status: 400 })),
  });
  await outcomes(cwd, { mode: "record", scripted: await model(() => ({ status: 401 })) });
  expect(await outcomes(cwd, { mode: "replay" })).toEqual(["passed", "passed"]);
});

test("a secret is in no recording and no report, and a replay does not take its absence for a pass", async () => {
  const env = { SIGNING_KEY: "BEGIN KEY\nc2VjcmV0\nEND KEY" };
  const cwd = workspace({
    "agents/a.md": card(),
    "evals/a.yaml": suite([{ message: "tell", assert: [{ type: "not-contains", value: "BEGIN" }] }]),
  });
  const [failure] = await outcomes(cwd, { mode: "record", scripted: await model(() => env.SIGNING_KEY), env });
  expect(failure).toMatch(/got: +<<secret>>/);
  expect(failure + recordingsIn(cwd)).not.toContain("c2VjcmV0");
  expect(await outcomes(cwd, { mode: "replay" })).toEqual([expect.stringContaining("had a secret in it")]);
});

test("an HTTP tool and a remote agent replay where they cannot be reached, and their key is not set", async () => {
  const service = await listenWith((_request, response) => response.end("sunny"));
  onTestFinished(service.close);
  const remote = await serveHttp(["--transport", "a2a", "--model", "passthrough"]);
  const headers = { authorization: "Bearer ${SERVICE_TOKEN}" };
  const sky = { name: "sky", description: "The sky.", method: "GET", url: "${SERVICE_URL}/sky", headers };
  const message = calling(["sky", {}], ["agent__far", { message: "echo" }]);
  const cwd = workspace({
    "agents/a.md": card({ http_tools: [sky], agents: ["far"] }),
    "agents/far.md": card({ type: "a2a", url: "${REMOTE_URL}" }, ""),
    "evals/a.yaml": suite([{ message, assert: [{ type: "equals", value: "sunny | echo" }] }], { agent: "a" }),
  });
  const env = { SERVICE_URL: service.url, SERVICE_TOKEN: KEY, REMOTE_URL: remote.url };
  expect(await outcomes(cwd, { mode: "record", scripted: await model(), env })).toEqual(["passed"]);
  await remote.stop();
  const nowhere = "http://127.0.0.1:0";
  expect(await outcomes(cwd, { mode: "replay", env: { SERVICE_URL: nowhere, REMOTE_URL: nowhere } })).toEqual([
    "passed",
  ]);
});

test("members that ran side by side replay, whichever answered first", async () => {
  const cwd = workspace({
    "agents/all.md": card({ type: "parallel", fan_out: ["slow", "quick"] }, ""),
    "agents/slow.md": card({}, "slow"),
    "agents/quick.md": card({}, "quick"),
    "evals/a.yaml": suite([{ message: "go", assert: [{ type: "regex", value: "slow[^]*quick" }] }], { agent: "all" }),
  });
  const recorded = [];
  for (const first of ["slow", "quick"]) {
    let release;
    const answered = new Promise((resolve) => (release = resolve));
    const scripted = await model(async ({ messages }) => {
      if (textIn(messages[0]) === first) setImmediate(release);
      else await answered;
      return textIn(messages[0]);
    });
    await outcomes(cwd, { mode: "record", scripted });
    recorded.push(recordingsIn(cwd));
  }
  expect(recorded[1]).toEqual(recorded[0]);
  expect(await outcomes(cwd, { mode: "replay" })).toEqual(["passed"]);
});

test("replay-tools asks the real model, and makes no call that could have an effect", async () => {
  const upstream = stdioUpstream({ tools: ["increment", "echo"] });
  const twice = [
    ["maps__increment", {}],
    ["maps__increment", {}],
  ];
  const write = ["write_file", { file_path: "/outputs/new.md", content: "new" }];
  const testOf = (calls, assert) => ({
    "evals/a.yaml": suite([{ description: "t", message: calling(...calls), assert }]),
  });
  const cwd = workspace({
    "agents/a.md": card({ mcp_connect: { maps: upstream.config }, builtin_tools: ["write_file"] }),
    ...testOf(twice, ANY),
  });
  const scripted = await model();
  await outcomes(cwd, { mode: "record", scripted });
  const events = upstream.events().length;

  const assert = [
    { type: "contains", value: "This call was not made" },
    { type: "contains", value: "| 1 | 2 |" },
    { type: "javascript", value: 'context.files["new.md"] === "new"' },
  ];
  writeFiles(cwd, testOf([["maps__echo", { text: "x" }], ...twice, write], assert));
  expect(await outcomes(cwd, { mode: "replay-tools", scripted })).toEqual(["passed"]);
  rmSync(join(cwd, FOLDER), { recursive: true });
  expect(await outcomes(cwd, { mode: "replay-tools", scripted })).toEqual([
    expect.stringContaining("no such recording"),
  ]);
  expect(upstream.events()).toHaveLength(events);
});
