import { execFile, spawn } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { modelFor } from "../cli/support.js";
import { connectHttp, connectStdio } from "../support/mcp-clients.js";
import { cleanEnvironment, serveHttp } from "../support/serve.js";
import { workspace, writeFiles } from "../support/workspace.js";

const run = async (command, args, options) => (await promisify(execFile)(command, args, options)).stdout;
const npm = (cwd, ...args) => run("npm", [...args, "--no-audit", "--no-fund", "--prefer-offline"], { cwd });

let clone;

// A repository of the files as they are now, committed or not, and with nothing that git ignores.
beforeAll(async () => {
  clone = realpathSync(mkdtempSync(join(tmpdir(), "agent-serve-clone-")));
  const files = await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  for (const file of files.split("\0").filter(existsSync)) cpSync(file, join(clone, file));
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
  for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "Snapshot"]]) {
    await run("git", args, { cwd: clone });
  }
  await npm(clone, "ci");
});

afterAll(() => rmSync(clone, { recursive: true, force: true }));

function cleanShell(variables) {
  const clean = cleanEnvironment({ npm_config_update_notifier: "false", npm_config_offline: "true", ...variables });
  onTestFinished(clean.remove);
  return clean;
}

test("in a fresh clone, npm ci and npm start serve the example cards", async () => {
  const options = { cwd: clone, env: cleanShell().env, detached: true, stdio: ["ignore", "ignore", "pipe"] };
  const child = spawn("npm", ["start", "--", "--port", "0"], options);
  onTestFinished(() => process.kill(-child.pid, "SIGINT"));
  let url;
  for await (const line of createInterface({ input: child.stderr })) {
    url = /Listening on (\S+)/.exec(line)?.[1];
    if (url) break;
  }
  expect((await (await connectHttp(url)).tools()).map(({ name }) => name)).toContain("weather");
});

test("from the tarball in an empty folder, the README's commands work, and so does all that loads on demand", async () => {
  const cwd = workspace({ "package.json": "{}" });
  const tarball = (await npm(clone, "pack", "--ignore-scripts", "--pack-destination", cwd)).trim();
  const [install, init, ...next] = readFileSync("README.md", "utf8")
    .match(/^npm install [^`]*(?=\n```)/m)[0]
    .split("\n");
  expect(install).toBe(`npm install ./${tarball}`);
  await npm(cwd, "install", `./${tarball}`);
  const installed = join(cwd, "node_modules", "agent-serve");
  const licences = readFileSync(join(installed, "dist", "THIRD-PARTY-LICENSES.txt"), "utf8");
  for (const bundled of [/^pino /m, /^preact /m]) expect(licences).toMatch(bundled);
  const sbom = readFileSync(join(installed, "dist", "sbom.cdx.json"), "utf8");
  expect(JSON.parse(sbom)).toMatchObject({ bomFormat: "CycloneDX", metadata: { component: { name: "agent-serve" } } });
  const { version } = JSON.parse(readFileSync("node_modules/@langchain/core/package.json", "utf8"));
  expect(JSON.parse(sbom).components.map(({ purl }) => purl)).toContain(`pkg:npm/%40langchain/core@${version}`);
  expect(existsSync(join(installed, "docs", "cards.md"))).toBe(true);

  const model = await modelFor([
    "Plenty.",
    "Paris.",
    { toolCalls: [{ name: "add", arguments: { a: 2, b: 3 } }] },
    "Five.",
  ]);
  const { env, home } = cleanShell(model.env);
  const shell = (line) => run("sh", ["-c", line], { cwd, env });
  expect((await shell(init)).match(/npx agent-serve .*/g)).toEqual(next);
  const [first, tests, second] = next;
  writeFiles(cwd, { ".env": `DEFAULT_MODEL=${model.model}\n` });
  expect(await shell(first)).toBe("Plenty.\n");
  expect(await shell(tests)).toContain("1 passed, 0 failed");
  expect(await shell(second)).toContain("It starts, with 1 tool: assistant");
  const launcher = join(installed, "bin", "agent-serve.js");
  expect(JSON.parse(readFileSync(join(home, ".claude.json"), "utf8")).mcpServers["agent-serve"].args[0]).toBe(launcher);

  writeFiles(cwd, {
    "agents/adder.md": "---\nfunction_tools: [add.ts:add]\n---\nAdd.",
    "agents/add.ts": "/** Adds. */\nexport const add = (a: number, b: number): number => a + b;",
  });
  const server = await serveHttp([], { cwd, launcher, env: { ...model.env, OTEL_TRACES_EXPORTER: "console" } });
  expect(await (await connectHttp(server.url)).ask("adder", "2+3")).toBe("Five.");
  expect(model.requests[3].messages.at(-1)).toMatchObject({ role: "tool", content: "5" });
  const examples = await connectStdio(
    ["--agent-cards", join(installed, "agent-cards"), "--force-model", "passthrough"],
    { cwd, launcher },
  );
  const tools = await run(
    "npx",
    ["agent-serve", "tools", "folder_auditor", "--agent-cards", join(installed, "agent-cards")],
    { cwd, env },
  );
  expect((await examples.tools()).map(({ name }) => name)).toContain("folder_auditor");
  expect(tools).toContain("upstream:");
  for (const path of ["/", "/metrics", "/openapi.json"]) expect((await fetch(server.url + path)).status).toBe(200);
  expect((await server.stop()).stderr).toMatch(/execute_tool add/);
  expect(existsSync(join(cwd, ".agent-serve"))).toBe(true);
});

test("it installs from a git URL and runs", async () => {
  const cwd = workspace({ "package.json": "{}" });
  await npm(cwd, "install", `git+${pathToFileURL(clone)}`);
  const args = ["agent-serve", "run", "agent", "hello", "--model", "passthrough"];
  expect(await run("npx", args, { cwd, env: cleanShell().env })).toBe("hello\n");
});
