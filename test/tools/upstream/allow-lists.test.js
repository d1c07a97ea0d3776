import { expect, test } from "vitest";
import { allowedBy } from "../../../src/tools/upstream/server-tool.ts";
import { mockServer } from "../../support/mock-upstream-server.js";
import { rig } from "./rig.js";

const resources = { "notes://team/a": "Alpha", "notes://team/logo": { blob: "aGk=" }, "notes://boss/pay": "Secret" };
const prompts = { review: "Review {file} in {depth} passes.", fire: "No." };
const upstream = (use, tools = ["echo"], settings = {}) =>
  rig({ create: () => mockServer({ tools, resources, prompts, instructions: "Be kind." }), ...settings }, { use });

test.each([
  ["read_*", "read_file", true],
  ["read_*", "Read_file", false],
  ["files*", "files.read/all", true],
  ["*all", "files.read/all", true],
  ["get_?", "get_ab", false],
  ["[!a]dd", "odd", true],
  ["[!a]dd", "add", false],
  ["!add", "odd", false],
  ["a.b", "axb", false],
  ["file:///data/*", "file:///data/.a/b.txt", true],
  ["file:///data/*", "file:///database", false],
  ["notes://*", "notes://team/{id}", true],
  ["db://q?x=(1)", "db://q?x=(1)", true],
])("the glob %s on %s gives %s", (glob, name, allowed) => {
  expect(allowedBy([glob])(name)).toBe(allowed);
});

test("a card sees the tools that its globs allow, and is told of a glob that matches none", async () => {
  const forPage = { name: "add_row", _meta: { ui: { visibility: ["app"] } } };
  const add = { name: "add", title: "Adds.", annotations: { readOnlyHint: true } };
  const up = upstream({ tools: ["a*", "ecko"] }, [add, add, forPage, "echo"]);
  expect((await up.list()).tools).toMatchObject([
    { name: "up__add", description: "Adds.", source: "upstream:up", annotations: { readOnlyHint: true } },
  ]);
  expect(up.logged.warn).toEqual([expect.stringMatching(/"ecko".*Did you mean "echo"/)]);
  expect(await upstream({ tools: [] }).names()).toEqual([]);
});

test("instructions can be left out", async () => {
  expect((await upstream({}, [], { includeInstructions: false }).list()).instructions).toBeUndefined();
});

test("tools for resources and prompts come only when the card names some", async () => {
  expect(await upstream({}).names()).toEqual(["up__echo"]);
  expect(await upstream({ resources: [], prompts: [] }).names()).toEqual(["up__echo"]);
  expect(await upstream({ resources: ["*"] }, ["read_resource"]).names()).toEqual([
    "up__read_resource",
    "up__list_resources",
    "up__mcp_read_resource",
  ]);
});

test("only allowed resources are listed and read", async () => {
  const up = upstream({ resources: ["notes://team/*"] });
  expect((await up.json("list_resources")).map(({ uri }) => uri)).toEqual(["notes://team/a", "notes://team/logo"]);
  expect(await up.call("read_resource", { uri: "notes://team/a" })).toEqual({
    content: [{ type: "resource", resource: { uri: "notes://team/a", text: "Alpha" } }],
  });
  for (const path of ["boss/pay", "team/../boss/pay", "team/%2E%2e/boss/pay", "team/..%2fboss", "team/.\t./boss"]) {
    await expect(up.call("read_resource", { uri: `notes://${path}` })).rejects.toThrow("is not allowed");
  }
  await expect(up.call("read_resource", {})).rejects.toThrow('"uri" must be a string');
});

test("an instruction can read a text resource, and is told of one that is binary or missing", async () => {
  const { upstreams, use, context } = upstream({});
  const read = (uri) => upstreams.readResource(use, uri, context());
  expect(await read("notes://team/a")).toBe("Alpha");
  await expect(read("notes://team/logo")).rejects.toThrow("is not text");
  await expect(read("notes://none")).rejects.toThrow(
    'upstream "up": Reading "notes://none" failed: There is no resource',
  );
});

test("only allowed prompts are listed and filled in", async () => {
  const up = upstream({ prompts: ["rev*"] });
  expect(await up.json("list_prompts")).toEqual([{ name: "review" }]);
  const filled = await up.text("get_prompt", { name: "review", arguments: { file: "a.ts", depth: 2 } });
  expect(filled).toBe("Review a.ts in 2 passes.");
  await expect(up.call("get_prompt", { name: "fire" })).rejects.toThrow("is not allowed");
});
