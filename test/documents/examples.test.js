import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { scriptedModel } from "agent-serve/testing";
import { expect, onTestFinished, test } from "vitest";
import { splitCommandLine } from "../../src/project/config/command-line.ts";
import { agentServe } from "../support/serve.js";

/** Runs the command in an example's README, in its folder. */
async function runExample(name, script) {
  const cwd = fileURLToPath(new URL(`../../examples/${name}/`, import.meta.url));
  const [, command] = /^agent-serve (.*)$/m.exec(readFileSync(`${cwd}README.md`, "utf8"));
  const model = await scriptedModel(script);
  onTestFinished(() => model.close());
  const args = [...splitCommandLine(command, "linux"), "--model", model.model, "--store", "memory", "--json"];
  const { stdout, stderr } = await agentServe(args, { cwd, env: model.env });
  expect(stdout, stderr).toContain('"completed"');
  return JSON.parse(stdout);
}

test("the invoice reader turns a PDF into a structured result", async () => {
  const { structured } = await runExample("invoice-reader", ({ messages }) => {
    const seen = messages.at(-1).content;
    const [, number, supplier, currency, total] = /Invoice (\S+)\n([^,]+).*Total: (\w+) (\S+)/s.exec(seen);
    return JSON.stringify({ supplier, number, due: null, currency, total: Number(total), lines: [] });
  });
  expect(structured).toMatchObject({ supplier: "Example Paper Ltd", number: "2026-0417", currency: "EUR", total: 615 });
});

test("the handbook assistant cites its page", async () => {
  const { content, sources } = await runExample("handbook", ({ messages }) => {
    const { role, content } = messages.at(-1);
    if (role === "user") return { toolCalls: [{ name: "search_knowledge", arguments: { query: content } }] };
    const [, place, fact] = /^\[(.*?)\].*?(Up to .*?)\n/s.exec(content);
    return `${fact} (${place})`;
  });
  expect(content[0].text).toBe("Up to 5 days carry over, and must be used by 31 March. (handbook/staff.pdf, page 2)");
  expect(sources[0]).toEqual({ file: "handbook/staff.pdf", page: 2, heading: "Holiday" });
});
