import { execFile } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { webStage } from "../support/web-stage.js";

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
  const { error, output } = await new Promise((resolve) => {
    execFile("uv", args, { cwd: folder }, (error, stdout, stderr) => resolve({ error, output: stdout + stderr }));
  });
  expect(error, output).toBeNull();
  expect(output).toMatch(/(\d{3,}) generated, \1 passed/);
  expect(server.stderr()).not.toMatch(/ \/\S+ failed: /);
});
