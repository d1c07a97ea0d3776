import { byName, percentile, pick, repeat } from "../rig/samples.js";

const RUNS = 1000;

export async function burst(stage) {
  const times = await byName(stage.contenders("agent-serve", "mastra", "floor"), async (name) => {
    const { child, client } = await stage.overHttp(name, { flags: ["--max-runs", String(RUNS)] });
    await repeat(stage.repeats(RUNS), 8, () => client.ask());
    const all = await repeat(RUNS, RUNS, () => client.ask({ waitMs: 1000 }));
    await child.stop();
    return all;
  });
  return [50, 99].map((rank) => ({
    measure: `1,000 runs at once on a 1 s model, all answered: p${rank}, ms`,
    figures: pick(times, (all) => percentile(all, rank / 100)),
    within: rank === 99 ? { floor: 1.15 } : {},
  }));
}
