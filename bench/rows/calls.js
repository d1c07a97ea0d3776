import { byName, pick, repeat } from "../rig/samples.js";

const AT_ONCE = 8;
const BATCHES = 12;
const LOADS = [
  { rounds: 0, calls: 2000, floor: 1.4 },
  { rounds: 3, calls: 1000, tools: "function", floor: 1.25 },
];

export function calls(stage) {
  return underLoad(stage, stage.contenders(), { cpuTargets: { mastra: 2.5, "fast-agent": 5 } });
}

/** The same through LangChain's OpenAI chat model, beside Mastra on the AI SDK's. Ours also prices each call. */
export function openai(stage) {
  return underLoad(stage, stage.contenders("agent-serve", "mastra"), { model: "gpt-4.1", cpuTargets: { mastra: 2 } });
}

async function underLoad(stage, names, { model, cpuTargets }) {
  const cpu = [];
  const memory = [];
  for (const { rounds, calls, tools, floor } of LOADS) {
    const servers = await byName(names, (name) => stage.overHttp(name, { tools, openai: model }));
    const load = async (name, count) => {
      const { child, client } = servers[name];
      const before = child.cpuMs();
      const { length } = await repeat(stage.repeats(count, name), AT_ONCE, () => client.ask({ rounds }));
      return { ms: (child.cpuMs() - before) / length, mb: child.rssMb() };
    };
    await byName(names, (name) => load(name, calls));
    // In turns, so that a slow spell of the machine falls on all alike.
    const batches = await repeat(BATCHES, 1, () => byName(names, (name) => load(name, calls / 4)));
    await Promise.all(Object.values(servers).map(({ child }) => child.stop()));
    cpu.push({
      measure: `CPU per call with ${rounds} tool rounds${model ? " on `openai`" : ""}, ms`,
      figures: await byName(names, (name) => batches.reduce((sum, batch) => sum + batch[name].ms, 0) / BATCHES),
      targets: cpuTargets,
      within: { floor },
    });
    memory.push({
      measure: `memory after the load with ${rounds} rounds, MB`,
      figures: pick(batches.at(-1), ({ mb }) => mb),
      targets: { mastra: 1.5 },
      within: { "fast-agent": 1 },
    });
  }
  return model ? cpu : [...cpu, ...memory];
}
