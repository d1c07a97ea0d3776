const UNUSED = 'function unused() { throw new Error("This part of a library is not in the bundle."); }';

/**
 * Imports that our libraries make for features that nothing here uses, or that cost too much for each call.
 * Each row has the importing files, what they import, and the module that they get in its place.
 */
const STAND_INS = [
  // The translations of its messages are half of zod.
  [/node_modules.zod./, /\/locales\/index\.js$/, 'export { default as en } from "zod/v4/locales/en.js";'],
  // We give gray-matter our own YAML engine.
  [/gray-matter/, /^js-yaml$/, `${UNUSED} module.exports = { safeLoad: unused, safeDump: unused };`],
  // The log writes to a stream of ours, with no files or threads.
  [/node_modules.pino./, /^(sonic-boom|worker_threads|\.(\/lib)?\/transport)$/, `${UNUSED} module.exports = unused;`],
  // No command is a program of its own.
  [/commander/, /^node:child_process$/, `${UNUSED} module.exports = { spawn: unused };`],
  // Traces go out through OpenTelemetry. LangChain would still build a LangSmith record for each node that runs.
  [
    /@langchain/,
    /^langsmith(\/|$)/,
    `${UNUSED}
    export class RunTree { tracingEnabled = false; }
    export const isRunTree = (value) => value instanceof RunTree, isTraceableFunction = () => false;
    export const getCurrentRunTree = () => undefined;
    export { unused as Client, unused as convertToDottedOrderFormat };`,
  ],
  // Our own transport carries the requests of LangChain's OpenAI models.
  [
    /@langchain.openai/,
    /^openai(\/|$)/,
    `${UNUSED}
    export { unused as OpenAI, unused as AzureOpenAI, unused as toFile, unused as zodResponseFormat };
    export { unused as APIConnectionTimeoutError, unused as APIUserAbortError };`,
  ],
  // Counts come from the provider. This would fetch its tables from a third party.
  [/@langchain.core/, /^js-tiktoken/, `${UNUSED} export { unused as Tiktoken, unused as getEncodingNameForModel };`],
  // Each step of a graph takes an id, and one call for random bytes costs as much as 256 ids' worth of them.
  [
    /@langchain.core.dist.utils.uuid/,
    /^\.\/rng\.js$/,
    `const pool = new Uint8Array(4096);
    let used = pool.length;
    export default function rng() {
      if (used === pool.length) { crypto.getRandomValues(pool); used = 0; }
      return pool.slice(used, (used += 16));
    }`,
  ],
];

export const standIns = {
  name: "stand-ins",
  setup(builder) {
    const idle = new Set(STAND_INS);
    for (const [index, row] of STAND_INS.entries()) {
      const [importers, filter] = row;
      builder.onResolve({ filter }, ({ importer }) => {
        if (!importers.test(importer)) return undefined;
        idle.delete(row);
        return { path: String(index), namespace: "stand-in" };
      });
    }
    builder.onLoad({ filter: /./, namespace: "stand-in" }, ({ path }) => ({
      contents: STAND_INS[path][2],
      resolveDir: process.cwd(),
    }));
    builder.onEnd(() => ({
      errors: [...idle].map(([, filter]) => ({ text: `No library imports ${filter} any more: update its stand-in.` })),
    }));
  },
};
