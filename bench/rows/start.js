import { setTimeout as sleep } from "node:timers/promises";
import { byName, median, pick, repeat } from "../rig/samples.js";

const STARTS = 15;
const SETTLE_MS = 3000;

export async function start(stage) {
  const names = stage.contenders();
  // This also fills the file cache, and any cache of compiled code, for the timed starts.
  const memory = await byName(names, async (name) => {
    const { child, client } = stage.overStdio(name);
    await client.listTools();
    const idle = await sleep(SETTLE_MS).then(() => child.rssMb());
    await client.ask();
    const used = await sleep(SETTLE_MS).then(() => child.rssMb());
    await child.stop();
    return { idle, used };
  });

  const rounds = await repeat(stage.repeats(STARTS), 1, () =>
    byName(names, async (name) => {
      const { child, client } = stage.overStdio(name);
      const listed = await client.listTools().then(() => performance.now() - child.spawnedAt);
      const answered = await client.ask().then(() => performance.now() - child.spawnedAt);
      await child.stop();
      return { listed, answered };
    }),
  );
  const medians = (field) => byName(names, (name) => median(rounds.map((round) => round[name][field])));

  return [
    {
      measure: "spawn to `tools/list` on stdio, ms",
      figures: await medians("listed"),
      targets: { mastra: 5, "fast-agent": 10 },
    },
    {
      measure: "spawn to the first answer, ms",
      figures: await medians("answered"),
      targets: { mastra: 2, "fast-agent": 2 },
      within: { floor: 1 },
    },
    { measure: "memory idle on stdio, MB", figures: pick(memory, ({ idle }) => idle), targets: { mastra: 2 } },
    { measure: "the same after one call, MB", figures: pick(memory, ({ used }) => used) },
  ];
}
