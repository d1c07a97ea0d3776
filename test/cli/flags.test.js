import { describe, expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { FLAGS, longName, OWN } from "../../src/cli/flags.ts";
import { CLIENTS } from "../../src/cli/install/clients.ts";
import { projectOptions } from "../../src/cli/open-project.ts";
import { parseArguments, readFlags } from "../../src/cli/parse-arguments.ts";
import { chooseTransports } from "../../src/cli/serve/transports.ts";
import { agentServe } from "../support/serve.js";
import { card, workspace } from "../support/workspace.js";

function read(line) {
  const { command, operands, typed } = parseArguments(line.split(" "));
  const flags = readFlags(typed);
  if ((command ?? "serve") === "serve") chooseTransports(flags, operands);
  return { command, operands, flags };
}

describe("reading flags", () => {
  test.each([
    ["--card a --agent-cards b,c --card d", { agentCards: ["a", "b,c", "d"] }],
    ["--models haiku --skills s", { model: "haiku", skillsDir: "s" }],
    ["-c config.yaml -i pirate.md -q", { configPath: "config.yaml", instruction: "pirate.md", quiet: true }],
    [
      "-q --workspace w --no-update-check serve --home h",
      { quiet: true, workspace: "w", noUpdateCheck: true, home: "h" },
    ],
    ["--card a check --card b", { agentCards: ["a", "b"] }],
    ["--serve", { serve: ["http"] }],
    ["--serve mcp", { serve: ["http"] }],
    ["--serve=stdio", { serve: ["stdio"] }],
    ["--instance-scope=Request --port 0", { instanceScope: "request", port: 0 }],
    ["--idle-timeout 0.5 --detach-after 2m --drain-timeout 0", { idleTimeout: 0.5, detachAfter: 120, drainTimeout: 0 }],
    ["--retention 30", { retention: 30 * 86_400 }],
    ["--retention 12h", { retention: 12 * 3600 }],
    ["--rate-limit 60", { rateLimit: { runs: 60, seconds: 60 } }],
    ["--rate-limit 5/s", { rateLimit: { runs: 5, seconds: 1 } }],
    ["--rate-limit 20/10m", { rateLimit: { runs: 20, seconds: 600 } }],
    ["--trust-proxy --no-console", { trustProxy: "true", console: false }],
    ["--allowed-hosts a,b --allowed-hosts c", { allowedHosts: ["a", "b", "c"] }],
    ["--npx -y", { npx: "-y" }],
  ])("%s", (line, flags) => {
    expect(read(line).flags).toEqual(flags);
  });

  test.each([
    ["-x", { shell: true, subagents: undefined }],
    ["-xx", { shell: true, subagents: true }],
    ["--no-shell --no-subagents --no-home", { shell: false, subagents: false, home: false }],
    ["--servers a --servers b", { servers: "a,b" }],
    [
      "--token-file t --store sqlite:s.db",
      { privateFiles: ["t", "s.db", "s.db-wal", "s.db-shm", "s.db-processes", "s.db.format-1"] },
    ],
  ])("%s reaches the project", (line, options) => {
    expect(projectOptions(read(line))).toMatchObject(options);
  });

  test.each([
    ["--home h --no-home", /--home.*--no-home/],
    ["--no-home serve --home h", /--home.*--no-home/],
    ["--no-shell -x", /--shell.*--no-shell/],
    ["--subagents --no-subagents", /--subagents.*--no-subagents/],
    ["--port 70000", /--port.*0 to 65535/],
    ["--port 80a", /--port.*"80a"/],
    ["--port", /--port.*missing/],
    ["--max-runs 0", /--max-runs.*1 or more/],
    ["--idle-timeout soon", /--idle-timeout.*not a duration/],
    ["--idle-timeout 0", /more than zero/],
    ["--idle-timeout 99999999", /24 days at most/],
    ["--rate-limit 0/m", /not a rate/],
    ["--rate-limit 5/fortnight", /not a rate/],
    ["--instance-scope conection", /Did you mean "connection"/],
    ["--transport sse", /"sse" is not a choice/],
    ["--transport http,stdio", /cannot be served by one process/],
    ["serve agents", /"agents" is not a choice/],
    ["--npx a --npx b", /only once/],
    ["--model=", /empty/],
    ["--agent-card a", /Did you mean --agent-cards\?/],
    ["--rate-limt 5", /Did you mean --rate-limit\?/],
    ["--port 1 run a", /--port: "run" has no such flag/],
    ["install", new RegExp(Object.keys(CLIENTS).join(".+"))],
    ["check agents", /Name the cards with --agent-cards/],
    ["run --jsn", /See agent-serve run --help/],
    ["tools a b", /Too many arguments/],
  ])("%s is refused", (line, message) => {
    expect(() => read(line)).toThrow(
      expect.objectContaining({ code: "usage", message: expect.stringMatching(message) }),
    );
  });

  test("the value of a mistyped flag is not repeated, as it may be a secret", () => {
    expect(() => read("--tokn=me:hunter2")).toThrow(/^Unknown option '--tokn'\. (?!.*hunter2)/);
  });
});

describe("the command", () => {
  test("prints its version", async () => {
    expect(await agentServe(["--version"])).toMatchObject({ code: 0, stdout: `${manifest.version}\n` });
  });

  test("has a short help with groups and examples, and serve's lists every flag", async () => {
    const [short, long] = await Promise.all([agentServe(["--help"]), agentServe(["help", "serve"])]);
    expect(short.code).toBe(0);
    expect(short.stdout).toMatch(/Commands:[\s\S]*Examples:/);
    expect(short.stdout.split("\n").length).toBeLessThan(50);
    const listed = Object.keys(FLAGS).filter((key) => !FLAGS[key].hidden && !(key in OWN));
    for (const key of listed) expect(long.stdout).toContain(longName(key));
    expect(long.stdout.split("\n").length).toBeLessThan(100);
    const [first, ...groups] = long.stdout.split("\n\n").filter((part) => /^.+:\n +-/.test(part));
    expect(first).toMatch(/^Common flags:\n +--agent-cards.+--model.+--port/s);
    expect(groups).toContainEqual(expect.stringMatching(/^Authentication and hosting:.+--token.+--oauth-issuer/s));
  });

  test.each([
    [["chek", "--json"], 'agent-serve: "chek" is not a command. Did you mean "check"?\n'],
    [["./agents"], 'agent-serve: "./agents" is not a command. Did you mean "--agent-cards ./agents"?\n'],
    [["--subagent-model", "haiku", "--no-subagents"], expect.stringMatching(/^[^\n]*--no-subagents[^\n]*\n$/)],
    [["--workspace", "nowhere"], expect.stringMatching(/^agent-serve: --workspace: [^\n]*\n$/)],
  ])("exits 2 with one line for %j", async (args, stderr) => {
    expect(await agentServe(args)).toMatchObject({ code: 2, stdout: "", stderr });
  });

  test("exits 1 with every broken card's place, and no stack trace", async () => {
    const cwd = workspace({ "agents/a.md": card({ use_history: 7 }), "agents/b.md": card({ servers: ["nope"] }) });
    const { code, stdout, stderr } = await agentServe(["--agent-cards", "agents", "--transport", "stdio"], { cwd });
    expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
    expect(stderr).toMatch(/a\.md:2: [\s\S]*b\.md:\d: /);
    expect(stderr).not.toMatch(/^\s+at /m);
  });
});

test.each([
  ["memory list", ["poet"], "memory"],
  ["memory is a river", ["poet"], undefined],
  ["memory list", ["memory"], undefined],
])("in a program of one's own, %j with the agents %j is the command %s", (line, agents, command) => {
  expect(parseArguments(line.split(" "), agents).command).toBe(command);
});
