import { CONTENDERS } from "../rig/contenders.js";
import { byName, median, repeat } from "../rig/samples.js";

const SESSIONS = 5;
const CALLS = 50;

/**
 * What most people run: no flags, so stdio, `shared` scope and recording on. A client starts the server and makes one
 * call at a time, too few for a compiler to warm up. The floor and Mastra keep neither a history nor a record.
 */
export async function everyday(stage) {
  const names = stage.contenders();
  const sessions = await repeat(stage.repeats(SESSIONS), 1, () =>
    byName(names, async (name) => {
      const { child, client } = stage.overStdio(name, { tools: "function" });
      const ask = (turn) => client.ask({ rounds: 1, turn: CONTENDERS[name].keepsHistory ? turn : 1 });
      await client.listTools();
      await ask(1);
      const before = child.cpuMs();
      const times = await repeat(CALLS, 1, (made) => ask(made + 2));
      const figures = { ms: median(times), cpuMs: (child.cpuMs() - before) / CALLS, mb: child.rssMb() };
      await child.stop();
      return figures;
    }),
  );
  const medians = (field) => byName(names, (name) => median(sessions.map((session) => session[name][field])));
  return [
    { measure: "the default set-up: a call with 1 tool round, ms", figures: await medians("ms") },
    { measure: "the same: CPU, ms", figures: await medians("cpuMs") },
    { measure: `the same: memory after ${CALLS} calls, MB`, figures: await medians("mb") },
  ];
}
