import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { webStage } from "../support/web-stage.js";

// An integer past 2^53 is refused at any depth of a field that has no type, which a schema cannot say.
const HOOKS = `
import schemathesis

def is_safe(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return all(map(is_safe, value))
    return not isinstance(value, (int, float)) or abs(value) < 2**53

@schemathesis.hook
def filter_case(context, case):
    return is_safe(case.body)
`;

test("schemathesis finds no fault against /openapi.json", async () => {
  const { url, folder, server, close } = await webStage([
    "--token",
    "ann:ann-secret *",
    "--instance-scope",
    "request",
    "--admins",
    "ann",
  ]);
  onTestFinished(close);
  const args = [
    ...["tool", "run", "--from", "schemathesis==4.32.5", "schemathesis", "run", `${url}/openapi.json`],
    ...["--header", "Authorization: Bearer ann-secret", "--checks", "all", "--max-examples", "40", "--seed", "1"],
    // The feed never ends.
    ...["--exclude-path", "/api/events", "--no-color"],
  ];
  writeFileSync(join(folder, "hooks.py"), HOOKS);
  const options = { cwd: folder, env: { ...process.env, SCHEMATHESIS_HOOKS: "hooks" } };
  const { error, output } = await new Promise((resolve) => {
    execFile("uv", args, options, (error, stdout, stderr) => resolve({ error, output: stdout + stderr }));
  });
  expect(error, output).toBeNull();
  expect(output).toMatch(/(\d{3,}) generated, \1 passed/);
  expect(server.stderr()).not.toMatch(/ \/\S+ failed: /);
});
