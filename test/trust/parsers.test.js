import fc from "fast-check";
import { expect, test } from "vitest";
import { checkRepeats } from "../../src/agents/plain/repeated-calls.ts";
import { jsonIn } from "../../src/agents/structured-answer.ts";
import { AgentServeError } from "../../src/base/errors.ts";
import { parseExact, stringifyExact } from "../../src/base/exact-json.ts";
import { redactor } from "../../src/base/redact.ts";
import { splitAt } from "../../src/base/text.ts";
import { fromDataUri } from "../../src/documents/data-uri.ts";
import { mendArguments } from "../../src/models/mending/arguments.ts";
import { DeltaFilter } from "../../src/models/mending/delta-filter.ts";
import { readLooseJson } from "../../src/models/mending/loose-json.ts";
import { callsInText } from "../../src/models/mending/text-calls.ts";
import { splitThoughts } from "../../src/models/mending/thoughts.ts";
import { toolCall } from "../../src/models/reply-parts.ts";
import { FileDraft } from "../../src/run/file-draft.ts";
import { termsOf } from "../../src/store/sql/search-words.ts";
import { judgeCommand } from "../../src/tools/shell/judge-command.ts";

const holds = (...parts) => fc.assert(fc.property(...parts), { seed: 7, numRuns: 400 });
/** Texts made of a parser's own tokens, since random characters never get far into one. */
const soup = (...tokens) =>
  fc.array(fc.constantFrom(...tokens), { maxLength: 30, size: "max" }).map((all) => all.join(""));

const JSON_BITS = [
  ..."{}[]():=,\"'\\ \n",
  '"name"',
  '"find"',
  '"arguments"',
  "find",
  "True",
  "1e999",
  "12345678901234567890",
];
const TAGS = [
  "<think>",
  "</think>",
  "<tool_call>",
  "</tool_call>",
  "<function=find>",
  "<parameter=q>",
  "</parameter>",
  "```",
];
const modelText = soup(...JSON_BITS, ...TAGS, "Hi.", '{"name":"find","arguments":{}}');
const inputSchema = { type: "object", properties: { q: { type: "array" } } };
const request = { tools: [{ name: "find", inputSchema }], messages: [] };
const object = fc.dictionary(fc.string(), fc.jsonValue()).map((value) => JSON.stringify(value));

test("the loose reader takes strict JSON as it is, and never completes JSON that was cut short", () => {
  holds(object, fc.nat(), (json, cut) => {
    const read = readLooseJson(`${json} and more`);
    expect([JSON.parse(read.json), read.end]).toEqual([JSON.parse(json), json.length]);
    expect(readLooseJson(json.slice(0, cut % json.length))).toBeUndefined();
  });
});

test("whatever a model writes, its calls have an object as their arguments", () => {
  holds(modelText, (text) => {
    for (const call of [toolCall("id", "find", text), ...(callsInText(text, request)?.calls ?? [])]) {
      expect(stringifyExact(mendArguments(call, inputSchema).arguments)).toMatch(/^\{/);
    }
  });
});

test("however a reply is cut into pieces, the stream ends with its answer", () => {
  holds(modelText, fc.integer({ min: 1, max: 12 }), (text, size) => {
    let shown = "";
    const onDelta = (delta) => (shown += delta.type === "text" ? delta.text : "");
    const filter = new DeltaFilter({ ...request, onDelta, onRetry: () => (shown = "") }, false);
    for (let at = 0; at < text.length; at += size) filter.take({ type: "text", text: text.slice(at, at + size) });
    const { answer } = splitThoughts(text);
    filter.end(answer, false);
    expect(shown.trim()).toBe(answer.trim());
  });
});

test("an integer of any length keeps its digits", () => {
  holds(fc.bigInt(), (id) => void expect(stringifyExact(parseExact(`{"id":${id}}`))).toBe(`{"id":${id}}`));
});

test("no command line gets a second program past a list of one", () => {
  const rules = [
    [
      { pattern: "*", effect: "deny" },
      { pattern: "echo *", effect: "allow" },
    ],
  ];
  holds(soup(..." a(){}<>#$*=", "echo ", "&&", "$(", "${"), fc.constantFrom(..."\n;|&"), (middle, separator) => {
    fc.pre(!middle.includes("#") || separator === "\n");
    expect(judgeCommand(`echo ${middle}${separator}rm x`, rules).effect).toBe("deny");
  });
});

test("a data: URI gives its bytes back, or a refusal", () => {
  holds(fc.uint8Array(), soup(...'%;,="é', "base64", "name=", "YQ", "%e0"), (bytes, rest) => {
    const given = Buffer.from(bytes);
    expect(fromDataUri(`data:;base64,${given.toString("base64")}`, "file").bytes).toEqual(given);
    try {
      fromDataUri(`data:${rest}`, "file");
    } catch (error) {
      expect(error).toBeInstanceOf(AgentServeError);
    }
  });
});

test("a secret of any characters is blotted out", () => {
  holds(fc.string({ minLength: 8, unit: "binary" }), (secret) => {
    expect(redactor([secret], "#")(`\u0001${secret}\u0002`)).toBe("\u0001#\u0002");
  });
});

test("a query's terms have no search syntax", () => {
  holds(fc.string({ unit: "grapheme", size: "medium" }), (query) => {
    expect(termsOf(query).join("")).toMatch(/^[\p{L}\p{N}\p{M}]*$/u);
  });
});

test("two runs that add lines to the same notes lose none", () => {
  const lines = fc.array(fc.constantFrom("a\n", "b\n", "\n"), { maxLength: 6 });
  holds(lines, fc.nat(6), fc.nat(6), (base, ours, theirs) => {
    const path = "/memories/notes.md";
    const draft = new FileDraft(
      () => new Map(),
      () => {},
    );
    draft.add(path, { base: base.join(""), text: base.toSpliced(ours, 0, "ours\n").join("") });
    const [[, merged]] = draft.mergedWith(new Map([[path, base.toSpliced(theirs, 0, "theirs\n").join("")]]));
    expect(merged.replace("ours\n", "").replace("theirs\n", "")).toBe(base.join(""));
    expect(merged.length).toBe(`${base.join("")}ours\ntheirs\n`.length);
  });
});

test("a long text is found where a plain search finds it, also in a file that would keep that busy for an hour", () => {
  const runs = soup("a".repeat(100), "a", "b");
  holds(runs, runs, runs, (before, separator, after) => {
    const text = before + separator + after + separator;
    expect(splitAt(text, separator)).toEqual(text.split(separator));
  });
  const side = "a".repeat(500_000);
  expect(splitAt(side.repeat(10), `${side}b${side}`)).toHaveLength(1);
});

test("a model's data may be nested 500 deep", () => {
  const nested = (depth) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`;
  expect(toolCall("id", "find", nested(500)).malformed).toBeUndefined();
  expect(mendArguments(toolCall("id", "find", nested(50_000)), inputSchema).malformed).toMatch(/over 500 levels/);
  expect(jsonIn(nested(501))).toEqual({ fault: "it is nested too deeply (over 500 levels)" });
});

test("arguments are mended in linear time, under a schema that refers to itself", () => {
  const branch = () => ({ type: "object", properties: { of: { $ref: "#" }, n: { type: "integer" } } });
  const nested = (n) => `${'{"of":'.repeat(60)}{"n":${n}}${"}".repeat(60)}`;
  const mended = mendArguments(toolCall("id", "find", nested('"1"')), { anyOf: [branch(), branch()] });
  expect(JSON.stringify(mended.arguments)).toBe(nested(1));
});

test("a model that thinks a hundred thousand times over does not overflow the stack", () => {
  const filter = new DeltaFilter({ ...request, onDelta() {} }, false);
  expect(() => filter.take({ type: "text", text: "<think></think>".repeat(1e5) })).not.toThrow();
});

test("repeats are found among thousands of calls in each reply", () => {
  const round = () => {
    const toolCalls = Array.from({ length: 3000 }, (_, n) => ({ id: `${n}`, name: "find", arguments: { n } }));
    const results = toolCalls.map(({ id }) => ({ role: "tool", callId: id, name: "find", content: [] }));
    return [{ role: "assistant", content: [], toolCalls }, ...results];
  };
  const messages = checkRepeats([...round(), ...round(), ...round()], "agent");
  expect(messages.filter(({ content }) => content.length > 0)).toHaveLength(3000);
});
