import { readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join, relative, resolve, sep } from "node:path";
import { mustApply, standIns } from "./stand-ins.js";

// All else is bundled and split, because reading hundreds of small files is most of what a start would cost.
// These have binaries or files of their own, or are optional.
export const EXTERNAL = ["libsql", "jiti", "node-llama-cpp", "pg-native"];

/** What a stdio server runs before it can list its tools. */
const START = ["cli/run-command.ts", "cli/serve/serve.ts", "fronts/mcp/stdio.ts"];

/**
 * Puts a small module before the target of each of our `import()`s. It names all of `START`, because esbuild makes a
 * chunk for each set of targets that share a file, and so would cut the start into fifty files to resolve and read.
 */
const lazyTargets = {
  name: "lazy-targets",
  setup(builder) {
    builder.onResolve({ filter: /./ }, ({ path, importer, kind, resolveDir }) => {
      const ours = kind === "dynamic-import" && !importer.includes("node_modules");
      if (!ours || isBuiltin(path) || EXTERNAL.includes(path)) return undefined;
      const target = path.startsWith(".") ? `./${relative(".", join(resolveDir, path)).replaceAll(sep, "/")}` : path;
      return { path: target, namespace: "lazy" };
    });
    builder.onLoad({ filter: /./, namespace: "lazy" }, async ({ path }) => {
      const start = START.map((file) => `import "./src/${file}";`).join("");
      const names = path.startsWith(".") ? "*" : `{ ${(await exportsOf(path)).join(", ")} }`;
      return { contents: `${start} export ${names} from "${path}";`, resolveDir: process.cwd() };
    });
  },
};

/** Passes each of our own `import()`s of a part of the bundle through `loadChunk`, which gives the reason. */
const guardedImports = {
  name: "guarded-imports",
  setup(builder) {
    const source = resolve("src");
    builder.onLoad({ filter: /\.ts$/, namespace: "file" }, ({ path }) => {
      if (!path.startsWith(source + sep)) return undefined;
      const original = readFileSync(path, "utf8");
      const guarded = original.replace(/(?<!typeof )\bimport\("([^"]+)"\)/g, (call, target) => {
        if (isBuiltin(target) || EXTERNAL.includes(target)) return call;
        const name = target.startsWith(".") ? relative(source, join(path, "..", target)) : target;
        return `loadChunk(${JSON.stringify(name)}, () => ${call})`;
      });
      const loader = `import { loadChunk } from ${JSON.stringify(join(source, "base/load-chunk.ts"))};`;
      return guarded === original ? undefined : { contents: loader + guarded, loader: "ts" };
    });
  },
};

/** As a chunk of its own, a CommonJS package would have only a default export. These are the ones that Node gives it. */
async function exportsOf(name) {
  return Object.keys(await import(name)).filter((key) => /^[\w$]+$/.test(key));
}

/** An `import` of `node:http` reads all its getters, and so loads `fetch`: a tenth more time to the first answer. */
const requireHttp = {
  name: "require-http",
  setup(builder) {
    builder.onResolve({ filter: /^node:http$/ }, ({ path, kind }) =>
      kind === "import-statement" ? { path, namespace: "required" } : undefined,
    );
    builder.onLoad({ filter: /./, namespace: "required" }, () => ({
      contents: 'module.exports = require("node:http");',
    }));
  },
};

const OPENAI = /@langchain[/\\]openai([/\\]|$)/;

/** We use little of this package. It does not declare itself free of side effects, so all of it would be loaded. */
const shakeOpenAi = {
  name: "shake-openai",
  setup(builder) {
    const applied = mustApply(builder, "Nothing imports @langchain/openai any more");
    builder.onResolve({ filter: /./ }, async ({ path, importer, kind, resolveDir, pluginData }) => {
      if (pluginData || !(OPENAI.test(path) || OPENAI.test(importer))) return undefined;
      applied();
      return { ...(await builder.resolve(path, { importer, kind, resolveDir, pluginData: true })), sideEffects: false };
    });
  },
};

/**
 * With LANGSMITH_TRACING or LANGCHAIN_VERBOSE set for another program, our copy of LangChain would trace or print every
 * conversation. It has no option against that, and the variables must stay for the user's own graphs and tools.
 */
const hideEnvironment = {
  name: "hide-environment",
  setup(builder) {
    const applied = mustApply(builder, "LangChain now reads the environment in another way");
    builder.onLoad({ filter: /@langchain.core.dist.utils.env\.js$/ }, ({ path }) => {
      const original = readFileSync(path, "utf8");
      const contents = original.replace("process.env?.[name]", "undefined");
      if (contents !== original && !contents.includes("process.env")) applied();
      return { contents };
    });
  },
};

export const PLUGINS = [guardedImports, lazyTargets, requireHttp, shakeOpenAi, standIns, hideEnvironment];
