import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, extname, join, resolve } from "node:path";
import type { StdioServer } from "../../project/config/config.ts";
import { childEnvironment } from "../process/child-environment.ts";
import type { Launch } from "../process/process-tree.ts";
import { type Site, upstreamError } from "./site.ts";

const WINDOWS = process.platform === "win32";

type Interpreter = (script: string, cwd: string) => readonly [string, ...string[]];

const node: Interpreter = () => [process.execPath];

/** Node strips types by itself only from 22.18, and never inside node_modules. */
const jiti: Interpreter = () => {
  const manifest = createRequire(import.meta.url).resolve("jiti/package.json");
  return [process.execPath, join(dirname(manifest), "lib", "jiti-cli.mjs")];
};

const python: Interpreter = (script, cwd) => {
  const source = new TextDecoder().decode(readFileSync(script));
  if (/^# \/\/\/ script\s*$/m.test(source)) return ["uv", "run", "--quiet", "--script"];
  const inVenv = WINDOWS ? ".venv/Scripts/python.exe" : ".venv/bin/python";
  const venv = [dirname(script), cwd].map((folder) => join(folder, inVenv)).find(existsSync);
  return [venv ?? (WINDOWS ? "python" : "python3")];
};

const INTERPRETERS: Readonly<Record<string, Interpreter>> = {
  ".js": node,
  ".mjs": node,
  ".cjs": node,
  ".ts": jiti,
  ".mts": jiti,
  ".cts": jiti,
  ".py": python,
};

/** What to run for a server whose `command` is a program or a script. */
export function launchOf(site: Site<StdioServer>): Launch {
  const { server, project } = site;
  const cwd = resolve(project.workspace, server.cwd ?? ".");
  const asWritten = { command: server.command, args: server.args, cwd, env: childEnvironment(project.env, server.env) };
  if (/^[a-z][a-z0-9+.-]+:\/\//i.test(server.command)) {
    throw upstreamError(site, "Its command is a URL.", "Give it as `url`.");
  }
  const interpreter = INTERPRETERS[extname(server.command).toLowerCase()];
  if (!interpreter) return asWritten;
  const script = resolve(cwd, server.command);
  if (!existsSync(script)) {
    if (/[\\/]/.test(server.command)) throw upstreamError(site, `The script ${script} does not exist.`);
    return asWritten;
  }
  const [command, ...flags] = interpreter(script, cwd);
  return { ...asWritten, command, args: [...flags, script, ...server.args] };
}
