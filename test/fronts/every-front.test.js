import { beforeAll, describe, expect, test } from "vitest";
import { card } from "../support/workspace.js";
import { FRONTS } from "./callers.js";
import { stage } from "./mcp/stage.js";

const set = stage({
  "agents/chat.md": card({ default: true }),
  "agents/common.md": card(),
  "agents/theirs.md": card({ tools: "Read" }),
  "agents/theirs-remembers.md": card({ tools: "Read", use_history: true }),
  "agents/careful.md": card({ function_tools: ["tools.js:erase"], approve: ["erase"] }),
  "agents/payroll.md": card({ required_scopes: ["hr:read"] }),
  "agents/tools.js": `export const erase = { description: "Erases.", run: () => "erased" };`,
});

const servers = {};
beforeAll(async () => {
  const flags = [
    "--transport",
    "http,a2a",
    "--no-home",
    "--token",
    "ann:ann-secret hr:read",
    "--token",
    "bob:bob-secret",
  ];
  for (const scope of ["shared", "connection", "request"]) {
    servers[scope] = await set.serve(...flags, "--instance-scope", scope);
  }
});

const ALL = Object.keys(FRONTS);
/** An editor starts its own process, so ACP has one scope and nobody to keep out. */
const ON_A_PORT = ALL.filter((front) => front !== "ACP");

function connect(front, { scope = "connection", token = "ann-secret" } = {}) {
  return FRONTS[front]({ url: servers[scope].url, token, set });
}

describe.each(ALL)("over %s", (front) => {
  test("each connection has its own history, which a failed or cancelled call leaves as it was", async () => {
    const caller = await connect(front);
    expect(await caller.ask("chat", "one")).toBe("one");
    expect(await (await caller.another()).ask("chat", "apart")).toBe("apart");

    await expect(caller.ask("chat", "fail")).rejects.toThrow(/401/);

    const running = await caller.start("chat", `hold ${front}`);
    const { hungUp } = await set.held(front);
    await running.cancel();
    await hungUp;

    expect(await caller.ask("chat", "two")).toBe("one | two");
  });

  test("a tool that needs approval runs after a yes, and not after a no", async () => {
    const caller = await connect(front);
    expect(await caller.decide("careful", "call erase", true)).toBe("erased");
    expect(await caller.decide("careful", "call erase", false)).toMatch(/did not approve/);
  });
});

describe.each(ON_A_PORT)("over %s", (front) => {
  test("in request scope, no call has a history", async () => {
    const caller = await connect(front, { scope: "request" });
    expect([await caller.ask("chat", "one"), await caller.ask("chat", "two")]).toEqual(["one", "two"]);
  });

  test("a wrong token reaches no agent, and one that lacks a scope does not find the agent", async () => {
    const ask = async (token, agent) => (await connect(front, { token })).ask(agent, "hello");
    const asked = set.model.requests.length;
    await expect(ask("wrong", "chat")).rejects.toThrow(/401|token|unauthorized/i);
    await expect(ask("bob-secret", "payroll")).rejects.toThrow(
      /(no agent|no tool|unknown tool).*payroll|payroll.*not found/i,
    );
    expect(set.model.requests).toHaveLength(asked);
    expect(await ask("ann-secret", "payroll")).toBe("hello");
  });
});

describe("another product's agent", () => {
  test.each([
    ["MCP 2025", "shared", "two"],
    ["MCP 2025", "connection", "two"],
    ["MCP 2026", "shared", "two"],
    ["REST", "shared", "two"],
    ["A2A JSON-RPC", "request", "two"],
    // These callers have a handle, a session of an editor or a context.
    ["MCP 2026", "connection", "one | two"],
    ["REST", "connection", "one | two"],
    ["ACP", "connection", "one | two"],
    ["A2A JSON-RPC", "connection", "one | two"],
    ["A2A JSON-RPC", "shared", "one | two"],
  ])("over %s in %s scope sees: %s", async (front, scope, seen) => {
    const caller = await connect(front, { scope });
    expect(await caller.ask("theirs", "one")).toBe("one");
    expect(await (await caller.another()).ask("theirs", "apart")).toBe("apart");
    expect(await caller.ask("theirs", "two")).toBe(seen);
  });

  test.each(["shared", "connection"])("takes calls side by side in %s scope", async (scope) => {
    const caller = await connect("MCP 2025", { scope });
    const tags = ["a", "b", "c"].map((letter) => scope + letter);
    const answers = Promise.all(tags.map((tag) => caller.ask("theirs", `hold ${tag}`)));
    for (const { release } of await Promise.all(tags.map(set.held))) release();
    expect(await answers).toEqual(tags.map((tag) => `released ${tag}`));
  });

  test("has the scope's history if its file says use_history: true", async () => {
    const caller = await connect("MCP 2025", { scope: "shared" });
    await caller.ask("theirs-remembers", "one");
    expect(await caller.ask("theirs-remembers", "two")).toBe("one | two");
  });
});

test("in shared scope, every front and principal adds to one history", async () => {
  const answers = [];
  for (const [index, front] of ON_A_PORT.entries()) {
    const caller = await connect(front, { scope: "shared", token: index % 2 ? "ann-secret" : "bob-secret" });
    answers.push(await caller.ask("common", front));
  }
  expect(answers.at(-1)).toBe(ON_A_PORT.join(" | "));
});
