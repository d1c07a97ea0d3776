const UNUSED = 'function unused() { throw new Error("This part of a library is not in the bundle."); }';

/**
 * Imports that our libraries make for features that nothing here uses.
 * Each row has the importing files, what they import, and the module that they get in its place.
 */
const STAND_INS = [
  // We give gray-matter our own YAML engine. Loading this one would add 5% to a start.
  [/gray-matter/, /^js-yaml$/, `${UNUSED} module.exports = { safeLoad: unused, safeDump: unused };`],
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
];

/** Fails the build, with that reason, unless the function that it gives is called. */
export function mustApply(builder, reason) {
  let isApplied = false;
  builder.onEnd(() => ({ errors: isApplied ? [] : [{ text: `${reason}: update its patch in scripts/.` }] }));
  return () => {
    isApplied = true;
  };
}

export const standIns = {
  name: "stand-ins",
  setup(builder) {
    for (const [index, [importers, filter]] of STAND_INS.entries()) {
      const applied = mustApply(builder, `No library imports ${filter} any more`);
      builder.onResolve({ filter }, ({ importer }) => {
        if (!importers.test(importer)) return undefined;
        applied();
        return { path: String(index), namespace: "stand-in" };
      });
    }
    builder.onLoad({ filter: /./, namespace: "stand-in" }, ({ path }) => ({
      contents: STAND_INS[path][2],
      resolveDir: process.cwd(),
    }));
  },
};
