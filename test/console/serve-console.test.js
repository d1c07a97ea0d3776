import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { VERSION } from "../../src/base/version.ts";
import { call } from "../support/http-calls.js";
import { webStage } from "../support/web-stage.js";

const BROWSER = { headers: { accept: "text/html,application/xhtml+xml,*/*;q=0.8" } };

let stage;
beforeAll(async () => {
  stage = await webStage();
});
afterAll(() => stage?.close());

test("a browser gets the page under a strict policy, and all that it names comes from this server", async () => {
  const { text, headers } = await call(stage.url, BROWSER);
  expect(headers["content-security-policy"]).toMatch(/^default-src 'none'.*frame-ancestors 'none'/);
  expect(headers["content-security-policy"]).not.toMatch(/unsafe|\*|http/);
  const files = [...text.matchAll(/(?:src|href)="(.+?)"/g)].map(([, path]) => path);
  expect(files).toContain("console/main.js");
  for (const path of files) expect([path, (await call(`${stage.url}/${path}`)).status]).toEqual([path, 200]);
});

test("any other client gets a line of text with the version", async () => {
  const { text, headers } = await call(stage.url, { headers: { accept: "*/*" } });
  expect([headers["content-type"], text.split("\n").length]).toEqual(["text/plain; charset=utf-8", 2]);
  expect(text).toContain(`agent-serve ${VERSION}`);
});

test("nothing beside the console's own files is served, and a refusal names no path of the server", async () => {
  for (const path of ["..%2Fcli.js", "..%5Ccli.js", "missing.js"]) {
    const { status, text } = await call(`${stage.url}/console/${path}`);
    expect([status, text.includes("dist")]).toEqual([404, false]);
  }
});

test("--no-console turns it off, and leaves the API", async () => {
  const { url, close } = await webStage(["--no-console"]);
  onTestFinished(close);
  const statusOf = async (path) => (await call(url + path, BROWSER)).status;
  expect(await Promise.all(["/", "/console/main.js", "/api"].map(statusOf))).toEqual([404, 404, 200]);
});
