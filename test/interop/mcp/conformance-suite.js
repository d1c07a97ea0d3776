import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect } from "vitest";
import { parse } from "yaml";

const VERSION = "0.2.0-alpha.12";
const CACHE = fileURLToPath(new URL(`../../../.cache/conformance-${VERSION}`, import.meta.url));
const SUITE = join(CACHE, "node_modules/@modelcontextprotocol/conformance/dist/index.js");
const run = promisify(execFile);

export const NODE = process.env.CONFORMANCE_NODE ?? "node";

export async function installSuite() {
  const { stdout } = await run(NODE, ["-p", "process.versions.node"]);
  if (Number.parseInt(stdout, 10) < 22)
    throw new Error("The suite needs Node 22: put it on PATH or in CONFORMANCE_NODE.");
  if (existsSync(SUITE)) return;
  await run("npm", ["install", "--prefix", CACHE, "--ignore-scripts", `@modelcontextprotocol/conformance@${VERSION}`]);
}

/** Gives its `stdout` and `stderr`. It exits with 1 on any failure, expected or not. */
export function runSuite(args) {
  return run(NODE, [SUITE, ...args], { maxBuffer: 2 ** 26 }).catch((error) => error);
}

/** Checks, each with its `scenario`, must fail exactly where the YAML file beside this one says, if there is one. */
export function expectFailures(checks, file) {
  const expected = file
    ? parse(readFileSync(new URL(file, import.meta.url), "utf8")).flatMap((entry) => entry.fails)
    : [];
  const failed = checks.filter(({ status }) => status === "FAILURE");
  const covers = (pattern, { scenario, id }) => pattern === scenario || pattern === `${scenario}:${id}`;
  const surprises = failed.filter((check) => !expected.some((pattern) => covers(pattern, check)));
  expect(surprises.map(({ scenario, id, errorMessage }) => `${scenario}:${id}: ${errorMessage}`)).toEqual([]);
  expect(expected.filter((pattern) => !failed.some((check) => covers(pattern, check)))).toEqual([]);
  expect(checks.filter(({ status }) => status === "SUCCESS").length).toBeGreaterThan(failed.length);
}
