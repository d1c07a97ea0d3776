import { expect, onTestFinished, test } from "vitest";
import { calls, gate, last, openHarness } from "../support/harness.js";
import { startPostgres } from "../support/postgres.js";

const FACTS = ["- a", "- b", "- c", "- d", "- e", "- f"];

test("replicas that write one memory at once lose no note, and each serves the other's files", async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const all = gate();
  let waiting = 0;
  async function script(request) {
    const { role, content } = last(request);
    const write = (file_path) => calls("write_file", { file_path, content }).toolCalls;
    if (role !== "tool") return { toolCalls: [...write("/memories/MEMORY.md"), ...write("/outputs/fact.txt")] };
    if (++waiting === FACTS.length) all.open();
    await all.opened;
    return "Noted.";
  }
  const cards = { keeper: { memory: true, use_history: false } };
  const one = await openHarness({ cards, script, store: await postgres.createDatabase() });
  const replicas = [one, await one.again()];
  const principal = { name: "ann" };
  const runs = await Promise.all(FACTS.map((fact, at) => replicas[at % 2].start("keeper", fact, { principal })));
  for (const [at, run] of runs.entries()) {
    expect((await run.ended).text).toBe("Noted.");
    expect((await replicas[1 - (at % 2)].harness.runs.file(run.id, "fact.txt", principal)).text).toBe(FACTS[at]);
  }
  const notes = [];
  for await (const { files } of one.harness.memories.read(principal, {})) notes.push(files["/memories/MEMORY.md"]);
  expect(notes.join().trim().split("\n").sort()).toEqual(FACTS);
});
