import fc from "fast-check";
import { expect, test } from "vitest";
import { legalName } from "../../src/agents/plain/tool-names.ts";
import { cutResultsOf, shownContent } from "../../src/agents/plain/tool-output.ts";
import { Instance } from "../../src/harness/instance.ts";
import { textBlocks, textOf } from "../../src/messages/messages.ts";
import { asker, calls, expectValidHistory, last, openHarness, said, toolNames } from "../support/harness.js";

const files = {
  "agents/tools.ts": `
    /** Repeat a text. */
    export function repeat(text: string, times: number) { return text.repeat(times); }
    /** Forecast the weather in a city. */
    export function getForecast(city: string) { return "sun in " + city; }`,
};
const function_tools = ["tools.ts:repeat", "tools.ts:getForecast"];
const TOO_LONG = {
  status: 400,
  body: { error: { code: "context_length_exceeded", message: "maximum context length exceeded" } },
};
const sizeOf = (request) => JSON.stringify(request.messages).length;

test("any names become legal, distinct and the same each time", () => {
  const name = fc.oneof(
    fc.string({ unit: "binary" }),
    fc.string().map((end) => `${"s".repeat(70)}${end}`),
  );
  const legalise = (names) => {
    const taken = new Set();
    for (const each of names) taken.add(legalName(each, (candidate) => taken.has(candidate)));
    return [...taken];
  };
  const property = fc.property(fc.array(name), (names) => {
    expect(legalise(names)).toHaveLength(names.length);
    expect(legalise(names)).toEqual(legalise(names));
    for (const legal of legalise(names)) expect(legal).toMatch(/^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$/);
  });
  fc.assert(property, { seed: 1 });
  expect(legalName("files__read", () => false)).toBe("files__read");
  expect(legalName("127_0_0_1__read", () => false)).toMatch(/^_127_0_0_1__read_\w{8}$/);
});

test.for([[[]], [textBlocks("done")], [textBlocks('{ "stock": 7 }')]])(
  "structured data is shown exactly once beside %j",
  ([content]) => {
    const shown = shownContent({ content, structuredContent: { stock: 7 } }, 1000, cutResultsOf(new Instance(), "a"));
    expect(textOf(shown).match(/7/g)).toHaveLength(1);
  },
);

test("a huge result is cut between characters, and the rest can be paged through", async () => {
  const script = (request) => {
    const { role, content } = last(request);
    if (role === "user")
      return {
        toolCalls: [
          { name: "repeat", arguments: { text: "x", times: 100 } },
          { name: "repeat", arguments: { text: "😀", times: 600 } },
        ],
      };
    const more = content.match(/read_tool_result (\{.*\})/);
    return more ? calls("read_tool_result", JSON.parse(more[1])) : "done";
  };
  const config = { limits: { tool_result_chars: 501 } };
  const { call, model } = await openHarness({ cards: { a: { function_tools } }, files, config, script });
  expect((await call("a", "go")).text).toBe("done");
  const [small, ...pages] = model.requests
    .at(-1)
    .messages.filter(({ role }) => role === "tool")
    .map(({ content }) => content);
  expect(small).toBe("x".repeat(100));
  expect(pages[0]).toContain("700 more characters");
  expect(pages.map((page) => page.split("\n\n[")[0])).toEqual([250, 250, 100].map((times) => "😀".repeat(times)));
  expect(toolNames(model.requests[0])).not.toContain("read_tool_result");
});

test.for([1500, 2500, 4000, 6000])(
  "a provider that takes %i characters gets valid histories, and every turn is answered",
  async (limit) => {
    const script = (request) => {
      expectValidHistory(request);
      if (sizeOf(request) > limit) return TOO_LONG;
      if (asker(request) !== "a") return "the gist";
      const repeat = { name: "repeat", arguments: { text: "y", times: 300 } };
      return last(request).role === "user" ? { toolCalls: [repeat, repeat] } : "ok";
    };
    const { call, model } = await openHarness({ cards: { a: { function_tools } }, files, script });
    for (let turn = 0; turn < 8; turn++) expect((await call("a", `question ${turn}`)).text).toBe("ok");
    const final = model.requests.at(-1);
    expect(said(final)[0]).toContain("the gist");
    expect(said(final)).toContain("question 7");
  },
);

test("results that overflow the context within one turn are shortened", async () => {
  const script = (request) => {
    if (sizeOf(request) > 5000) return TOO_LONG;
    return last(request).role === "user" ? calls("repeat", { text: "z", times: 50_000 }) : "ok";
  };
  const { call, model } = await openHarness({ cards: { a: { function_tools } }, files, script });
  expect((await call("a", "go")).text).toBe("ok");
  expect(last(model.requests.at(-1)).content).toContain("dropped to fit");
});

test("a message that cannot fit even alone says so, and does not spoil the conversation", async () => {
  const { call, model } = await openHarness({
    cards: { a: {} },
    script: (request) => (sizeOf(request) > 1000 ? TOO_LONG : "ok"),
  });
  await call("a", "small");
  expect((await call("a", "x".repeat(2000))).text).toContain("even with no history");
  await call("a", "next");
  expect(said(model.requests.at(-1))).toEqual(["small", "ok", "next"]);
});

test("history is summarised before a known context window fills, keeping the last turns", async () => {
  const config = { generic: { context_window: 1000 }, compaction: { keep_turns: 1 } };
  const { call, model } = await openHarness({
    cards: { a: {} },
    config,
    script: (request) => (asker(request) === "a" ? "ok" : "the gist"),
  });
  for (const letter of "pqrs") await call("a", letter.repeat(1000));
  expect(said(model.requests.at(-1))).toEqual([
    expect.stringContaining("the gist"),
    "Understood.",
    "r".repeat(1000),
    "ok",
    "s".repeat(1000),
  ]);
  const before = model.requests.length;
  await call("a", "next");
  expect(model.requests.slice(before).map(asker)).toEqual(["a"]);
});

test.for([
  ["is known", { generic: { context_window: 3000 } }],
  ["is not known", undefined],
])("a summary covers every old turn when the context window %s", async ([, config]) => {
  const factsIn = (request) => JSON.stringify(request.messages).match(/fact\d+/g);
  const script = (request) => {
    if (sizeOf(request) > (asker(request) === "a" ? 12_000 : 8000)) return TOO_LONG;
    return asker(request) === "a" ? "ok" : factsIn(request).join(" ");
  };
  const { call, model } = await openHarness({ cards: { a: {} }, config, script });
  const facts = Array.from({ length: 30 }, (_, index) => `fact${index}`);
  for (const fact of facts) await call("a", `${fact} ${"-".repeat(500)}`);
  expect(factsIn(model.requests.at(-1))).toEqual(facts);
});

test("an empty summary does not replace the history", async () => {
  const summaries = [" ", "the gist"];
  const { call, model } = await openHarness({
    cards: { a: {} },
    config: { generic: { context_window: 1000 } },
    script: (request) => (asker(request) === "a" ? "ok" : summaries.shift()),
  });
  await call("a", "p".repeat(1800));
  expect((await call("a", "q".repeat(1800))).text).toContain("empty summary");
  await call("a", "next");
  expect(said(model.requests.at(-1))).toEqual(["p".repeat(1800), "ok", "next"]);
});

test("a turn whose own tool arguments fill the context goes on, and the files that it wrote stay whole", async () => {
  let written = 0;
  const script = (request) => {
    expectValidHistory(request);
    if (sizeOf(request) > 12_000) return TOO_LONG;
    if (written < 5) return calls("write_file", { file_path: `f${written++}`, content: "w".repeat(5000) });
    return last(request).content.startsWith("Wrote") ? calls("read_file", { file_path: "f0" }) : last(request).content;
  };
  const { call } = await openHarness({ cards: { a: { builtin_tools: ["write_file", "read_file"] } }, script });
  expect((await call("a", "go")).text).toBe(`1\t${"w".repeat(5000)}`);
});

test("with tool_search the model gets one tool, and those that it finds stay", async () => {
  const script = [
    calls("search_tools", { query: "weather forecasts" }),
    calls("getForecast", { city: "Cork" }),
    "sunny",
    "again",
  ];
  const { call, model } = await openHarness({ cards: { a: { function_tools, tool_search: true } }, files, script });
  await call("a", "go");
  await call("a", "more");
  expect(model.requests.map(toolNames)).toEqual([["search_tools"], ...Array(3).fill(["search_tools", "getForecast"])]);
  expect(last(model.requests[2]).content).toBe("sun in Cork");
});

test("with passthrough, a search for tools or a skill is not the answer", async () => {
  const script = [
    calls("search_tools", { query: "forecast" }),
    calls("read_skill", { path: "weather" }),
    calls("getForecast", { city: "Cork" }),
  ];
  const request_params = { tool_result_mode: "passthrough" };
  const { call } = await openHarness({
    cards: { a: { function_tools, tool_search: true, skills: ["skills"], request_params } },
    files: { ...files, "skills/weather/SKILL.md": "---\nname: weather\ndescription: Forecasts.\n---\nAsk for Cork." },
    script,
  });
  expect((await call("a", "go")).text).toBe("sun in Cork");
});
