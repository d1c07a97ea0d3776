import { execFileSync } from "node:child_process";
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import buildConsole from "./build-console.js";
import { EXTERNAL, PLUGINS } from "./bundle-plugins.js";
import { licenceNotices, packagesOf, sbom } from "./bundled-packages.js";

const entryPoints = { cli: "src/cli/main.ts", index: "src/index.ts", testing: "src/testing/index.ts" };

// The overrides in package.json keep CUDA out of a checkout only for as long as they name all of its packages.
const { packages: locked } = JSON.parse(readFileSync("package-lock.json", "utf8"));
const cuda = Object.keys(locked).find((path) => /@node-llama-cpp.*cuda/.test(path) && !locked[path].name);
if (cuda) throw new Error(`${cuda} would be installed: update "overrides" in package.json.`);

rmSync("dist", { recursive: true, force: true });
const options = {
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  chunkNames: "[name]-[hash]",
  external: EXTERNAL,
  // Names stay, and lines stay short, so that a stack trace can be read.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 160,
  // Its main file is UMD, whose requires a bundler cannot follow.
  alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
  banner: {
    js: 'import { createRequire as createBundleRequire } from "node:module"; const require = createBundleRequire(import.meta.url);',
  },
  metafile: true,
  logLevel: "warning",
};
const { metafile } = await build({ ...options, entryPoints, outdir: "dist", plugins: PLUGINS });
// A program of its own, so that it loads nothing of the server.
const reader = await build({
  ...options,
  entryPoints: ["src/documents/reader/main.ts"],
  outdir: "dist/document-reader",
});
const consoleInputs = (await buildConsole()) ?? [];
// MCP Apps run this in the host's frame.
const appLibrary = fileURLToPath(import.meta.resolve("@modelcontextprotocol/ext-apps/app-with-deps"));
copyFileSync(appLibrary, "dist/app-library.js");
// A file that was read may have been shaken out again.
const kept = [metafile, reader.metafile].flatMap(({ outputs }) =>
  Object.values(outputs).flatMap(({ inputs }) => Object.keys(inputs)),
);
const inputs = [...kept, ...consoleInputs, appLibrary];
const packages = packagesOf(inputs);
writeFileSync("dist/THIRD-PARTY-LICENSES.txt", licenceNotices(packages));
writeFileSync("dist/sbom.cdx.json", sbom(packages));

if (!process.argv.includes("--no-types")) {
  const flags = ["--declaration", "--emitDeclarationOnly", "--stripInternal", "--outDir", "dist/types"];
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", ...flags], { stdio: "inherit" });
}
