import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const PEERS = join(import.meta.dirname, "../../.cache/bench");

export const PEER_VERSIONS = {
  mastra: ["@mastra/core@1.85.0", "@mastra/mcp@2.11.0", "@ai-sdk/openai@4.0.133"],
  "fast-agent": ["fast-agent-mcp==0.10.9"],
  // Of its optional packages, which include browsers and model runtimes, it needs only its SQLite driver.
  promptfoo: ["promptfoo@0.126.0", `@libsql/linux-${process.arch}-gnu@0.5.29`],
};

const NPM_INSTALL = ["npm", "install", "--prefix", ".", "--no-audit", "--no-fund"];

const INSTALLS = {
  promptfoo: [[...NPM_INSTALL, "--omit=optional", "--ignore-scripts", ...PEER_VERSIONS.promptfoo]],
  mastra: [[...NPM_INSTALL, "zod@4", ...PEER_VERSIONS.mastra]],
  "fast-agent": [
    ["uv", "venv", "--allow-existing", "--python", ">=3.12", "."],
    ["uv", "pip", "install", "--compile-bytecode", "--python", "bin/python", ...PEER_VERSIONS["fast-agent"]],
  ],
};

/** Installs a contender from its registry, unless it is ours or those versions are there. */
export function installPeer(name) {
  if (!INSTALLS[name]) return;
  const cwd = join(PEERS, name);
  const mark = join(cwd, "installed.txt");
  const versions = PEER_VERSIONS[name].join(" ");
  mkdirSync(cwd, { recursive: true });
  if (!existsSync(mark) || readFileSync(mark, "utf8") !== versions) {
    for (const [command, ...args] of INSTALLS[name]) execFileSync(command, args, { cwd, stdio: ["ignore", 2, 2] });
    writeFileSync(mark, versions);
  }
  // Its imports resolve only from beside its own node_modules.
  if (name === "mastra") copyFileSync(join(import.meta.dirname, "../servers/mastra.js"), join(cwd, "server.mjs"));
}
