import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadEvals } from "../../dist/testing.js";
import { cardsIn, EXAMPLE_FOLDERS, EXAMPLE_MODEL } from "../support/examples.js";
import { agentServe } from "../support/serve.js";
import { workspace } from "../support/workspace.js";

const ROOT = join(import.meta.dirname, "../..");
const [MODEL] = EXAMPLE_MODEL.split("?");
const RENEW = "After a change to what models are sent, run: node scripts/record-examples.js";

describe(`the example cards' tests replay what ${MODEL} said`, () => {
  test.for(EXAMPLE_FOLDERS)("in %s", async (name) => {
    const folder = join(ROOT, name);
    const evals = await loadEvals({ workspace: folder, agentCards: cardsIn(name), mode: "replay", env: {} });
    const outcomes = await Promise.allSettled(evals.tests.map(({ run }) => run())).finally(evals.close);
    expect(
      outcomes.flatMap(({ reason }) => reason?.message ?? []),
      RENEW,
    ).toEqual([]);

    const recordings = readdirSync(join(folder, "evals"), { recursive: true }).filter((path) => path.endsWith(".json"));
    const steps = recordings.flatMap(
      (path) => JSON.parse(readFileSync(join(folder, "evals", path), "utf8")).steps ?? [],
    );
    const asked = steps.filter(({ kind }) => kind === "model");
    const cards = readdirSync(join(folder, cardsIn(name))).filter((file) => /(?<!README)\.md$/.test(file));
    expect(recordings).toHaveLength(evals.tests.length);
    expect(new Set(asked.map(({ reply }) => reply.model))).toEqual(new Set([MODEL]));
    expect(new Set(asked.map(({ agent }) => `${agent}.md`))).toEqual(new Set(cards));
  });

  test("until a word of a prompt is changed, which is then shown", async () => {
    const cwd = workspace();
    cpSync(join(ROOT, "agent-cards"), cwd, { recursive: true });
    const path = join(cwd, "weather.md");
    writeFileSync(path, readFileSync(path, "utf8").replace("drizzle", "mizzle"));
    const { code, stdout } = await agentServe(["eval", "--agent-cards", ".", "--mode", "replay"], { cwd });
    expect([code, stdout]).toEqual([
      1,
      expect.stringMatching(/recorded: .*drizzle.*\n +now: .*mizzle[\s\S]* passed, 1 failed, 0 errors/),
    ]);
  });
});
