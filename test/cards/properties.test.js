import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { compileSchema } from "../../src/base/json-schema.ts";
import { isToolName, toToolName } from "../../src/project/cards/card-name.ts";
import { CARD_FIELDS, CARD_SCHEMAS } from "../../src/project/cards/card-schema.ts";
import { isPlain } from "../../src/project/cards/check-schema.ts";
import { tokenize } from "../../src/project/cards/placeholders.ts";
import { splitCommandLine } from "../../src/project/config/command-line.ts";
import { configSchema } from "../../src/project/config/config-schema.ts";
import { serverSchema } from "../../src/project/config/server-schema.ts";
import { expandText } from "../../src/project/config/variables.ts";
import { FOREIGN_FIELDS } from "../../src/project/dialects/dialect.ts";
import { parseLooseYaml } from "../../src/project/dialects/loose-yaml.ts";
import { loadProject } from "../../src/project/load-project.ts";
import { workspace } from "../support/workspace.js";

const runs = (numRuns) => ({ seed: Number(process.env.SEED ?? 1), numRuns: numRuns * Number(process.env.EFFORT ?? 1) });
const madeOf = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 14 }).map((list) => list.join(""));

const YAML = [
  ": ",
  ":",
  "\n",
  "\n  ",
  "- ",
  " #",
  "#",
  "'",
  '"',
  "[",
  "]",
  "{",
  "}",
  "|",
  ">",
  "&a ",
  "*a",
  "!",
  "? ",
  "\\",
  "\t",
  " ",
  "é",
  "x",
];
const ODD = [
  "__proto__",
  "constructor",
  "toString",
  "",
  " ",
  "x",
  "a, b",
  "$a.b",
  "${A}",
  "${",
  "file://h/x",
  "~",
  "\0",
  "a.ts:b",
  '"',
  "{{file:}}",
];

const oddValue = (keys) =>
  fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(...ODD, null, true, 0, -1, 1.5, 7),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom(...keys, "__proto__", "toString", "x"), tie("value"), { maxKeys: 3 }),
    ),
  })).value;

test("any one-line description that starts with a word is kept, and so is the field after it", () => {
  const prose = madeOf(...YAML.filter((piece) => !/[\n#]/.test(piece)), " #4").map((text) => `Does${text}`.trim());
  fc.assert(
    fc.property(prose, (description) => {
      expect(parseLooseYaml(`description: ${description}\napprove: [x]`, 1, 64).data).toEqual({
        description,
        approve: ["x"],
      });
    }),
    runs(500),
  );
});

test("front matter that is valid YAML is read as it was meant", () => {
  const fields = fc.record({
    description: madeOf(...YAML, "\nuser: "),
    name: madeOf(...YAML),
    variables: madeOf(...YAML),
  });
  fc.assert(
    fc.property(fields, (data) => {
      expect(parseLooseYaml(stringify(data), 1, 64).data).toEqual(parse(stringify(data)));
    }),
    runs(500),
  );
});

test("whatever a description holds, the next field is read or the card is refused", () => {
  fc.assert(
    fc.property(madeOf(...YAML, "\nuser: ", "\nname: "), (text) => {
      const source = `description: ${text}\napprove: [x]`;
      const read = parseLooseYaml(source, 1, 64);
      if (read.data) expect([read.data.approve, read.lineOf(["approve"])]).toEqual([["x"], source.split("\n").length]);
      else expect(read.line).toBeLessThanOrEqual(source.split("\n").length);
    }),
    runs(1000),
  );
});

async function expectVerdict(folder, agentCards) {
  const { cards, errors } = await loadProject({ workspace: folder, agentCards, env: {}, home: false });
  expect(cards.length + errors.length).toBeGreaterThan(0);
  for (const { name } of cards) expect(isToolName(name)).toBe(true);
  for (const { message } of errors) expect(message).toMatch(/[.?]$/);
}

test("any values in a card's fields give a card or a message", async () => {
  const folder = workspace();
  const value = oddValue([...Object.keys(serverSchema.shape), "type", "properties", "required", "entrypoint"]);
  const fields = fc.dictionary(fc.constantFrom(...CARD_FIELDS, ...FOREIGN_FIELDS), value, { maxKeys: 2 });
  const type = fc.option(fc.constantFrom(...Object.keys(CARD_SCHEMAS)), { freq: 2, nil: undefined });
  await fc.assert(
    fc.asyncProperty(fields, type, fc.constantFrom("a.md", "a.agent.md"), (data, type, file) => {
      writeFileSync(join(folder, file), `---\n${JSON.stringify({ type, ...data })}\n---\n`);
      return expectVerdict(folder, [file]);
    }),
    runs(400),
  );
});

test("any values in the config give a project", async () => {
  const folder = workspace();
  const value = oddValue([...Object.keys(serverSchema.shape), "servers", "entrypoint", "directories", "type"]);
  const config = fc.oneof(
    fc.dictionary(fc.constantFrom(...Object.keys(configSchema.shape)), value, { maxKeys: 2 }),
    value.map((x) => ({ mcp: { servers: { x } } })),
    value.map((x) => ({ mcpServers: { x } })),
  );
  await fc.assert(
    fc.asyncProperty(config, (data) => {
      writeFileSync(join(folder, "agent-serve.yaml"), JSON.stringify(data));
      return expectVerdict(folder, []);
    }),
    runs(300),
  );
});

test("a template loses no text, and escaping makes any text plain", () => {
  const pieces = ["{{", "}}", "{", "}", "file", ":", "env", "context", "\n", " "];
  fc.assert(
    fc.property(madeOf(...pieces), (text) => {
      expect(
        tokenize(text)
          .map((token) => token.written ?? token)
          .join(""),
      ).toBe(text);
      if (!text.includes("{context}")) expect(tokenize(text.replace(/\{\{|\}\}/g, "\\$&")).join("")).toBe(text);
    }),
    runs(1000),
  );
});

test("a variable's value is never read again, and text with no set variable is unchanged", () => {
  fc.assert(
    fc.property(madeOf("${", "}", "A", "B", "$&", "$1", "-", " ", "toString"), (text) => {
      expect(expandText("<${A}>", { A: text, B: "b" })).toBe(`<${text}>`);
      expect(expandText(text, {})).toBe(text);
    }),
    runs(500),
  );
});

test("quoted words are split back into themselves", () => {
  const quotings = [
    (word) => `'${word.replaceAll("'", "'\\''")}'`,
    (word) => `"${word.replace(/["\\]/g, "\\$&")}"`,
    (word) => word.replace(/[^a]/gs, "\\$&") || '""',
  ];
  fc.assert(
    fc.property(
      fc.array(madeOf("a", " ", "'", '"', "\\", "$X", "*", "&", "\t")),
      fc.constantFrom(...quotings),
      (words, quote) => {
        expect(splitCommandLine(words.map(quote).join("  "), "linux")).toEqual(words);
      },
    ),
    runs(500),
  );
});

test("any text gives a valid tool name", () => {
  fc.assert(
    fc.property(fc.string({ unit: "binary", maxLength: 90, size: "max" }), (text) => isToolName(toToolName(text))),
    runs(300),
  );
});

test("a schema that is taken for plain does compile", async () => {
  const keywords =
    "type properties items required enum default format minimum anyOf examples const additionalProperties $schema".split(
      " ",
    );
  const { schema } = fc.letrec((tie) => ({
    schema: fc.dictionary(fc.constantFrom(...keywords), tie("value"), { maxKeys: 3 }),
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom("string", "object", "date", 1, true, null, ["string", "null"], []),
      tie("schema"),
      fc.record({ id: tie("schema") }),
      fc.tuple(tie("schema")),
    ),
  }));
  await fc.assert(
    fc.asyncProperty(schema.filter(isPlain), async (plain) => {
      await expect(compileSchema(plain)).resolves.toBeTypeOf("function");
    }),
    runs(150),
  );
});
