import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import pLimit from "p-limit";
import { beforeAll, expect, test } from "vitest";
import { workspace } from "../../support/workspace.js";
import { expectFailures, installSuite, NODE, runSuite } from "./conformance-suite.js";

const CLIENT = fileURLToPath(new URL("./conformance-client.js", import.meta.url));

beforeAll(installSuite);

async function checksOf(scenario) {
  const results = workspace();
  const flags = ["--scenario", scenario, "--output-dir", results, "--timeout", "120000"];
  const { stderr } = await runSuite(["client", "--command", `"${NODE}" "${CLIENT}"`, ...flags]);
  const file = readdirSync(results, { recursive: true }).find((name) => name.endsWith("checks.json"));
  expect(file, stderr).toBeDefined();
  const checks = JSON.parse(readFileSync(join(results, file), "utf8")).map((check) => ({ ...check, scenario }));
  expect.soft(checks, `${scenario} judged nothing: ${stderr}`).not.toEqual([]);
  return checks;
}

test("our upstream client passes the official suite", async () => {
  const { stdout } = await runSuite(["list", "--client"]);
  // Extensions are optional, and the client has one of them.
  const scenarios = [...stdout.matchAll(/- (\S+) \[\d/g)].map(([, name]) => name);
  expect(scenarios).toContain("tools_call");
  const checks = await pLimit(2).map([...scenarios, "auth/client-credentials-basic"], checksOf);
  expectFailures(checks.flat());
});
