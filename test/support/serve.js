import { spawn } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { newFolder, removeFolder } from "./workspace.js";

export const LAUNCHER = fileURLToPath(new URL("../../bin/agent-serve.js", import.meta.url));

const INHERITED = ["PATH", "PATHEXT", "SystemRoot", "ComSpec", "TMPDIR", "TEMP", "TMP", "LANG"];

// Nothing can listen on port 0, so a test that names no model never reaches one that runs on the machine.
const NOWHERE = "http://127.0.0.1:0";

/** An environment with no keys and an empty home folder. `remove` deletes that folder. */
export function cleanEnvironment(extra = {}) {
  const home = newFolder();
  const merged = {
    ...Object.fromEntries(INHERITED.map((name) => [name, process.env[name]])),
    HOME: home,
    USERPROFILE: home,
    APPDATA: join(home, "AppData", "Roaming"),
    GENERIC_BASE_URL: `${NOWHERE}/v1`,
    OLLAMA_HOST: NOWHERE,
    AGENT_SERVE_AUTO_MODEL: "off",
    ...extra,
  };
  return {
    home,
    env: Object.fromEntries(Object.entries(merged).filter(([, value]) => value !== undefined)),
    remove: () => removeFolder(home),
  };
}

/**
 * Starts the command with stdin open. It is stopped when the test ends; with `keep: true`, as in `beforeAll`,
 * call `stop` yourself. `exited` and `stop` give `{ code, signal, stdout, stderr }`.
 */
export function launch(args, { cwd, env, keep = false, launcher = LAUNCHER, openFiles } = {}) {
  const clean = cleanEnvironment(env);
  const limited = openFiles ? ["sh", "-c", `ulimit -n ${openFiles} && exec "$@"`, "sh"] : [];
  const [program, ...rest] = [...limited, process.execPath, launcher, ...args];
  const child = spawn(program, rest, { cwd: cwd ?? clean.home, env: clean.env });
  const text = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (chunk) => {
      text[name] += chunk;
    });
  }
  // A command may exit without reading its input.
  child.stdin.on("error", () => {});
  const exited = new Promise((resolve) => {
    child.once("close", (code, signal) => {
      clean.remove();
      resolve({ code, signal, ...text });
    });
  });

  const waitFor = (name, pattern) =>
    new Promise((resolve, reject) => {
      const look = () => {
        const match = text[name].match(pattern);
        if (!match) return;
        child[name].off("data", look);
        resolve(match);
      };
      child[name].on("data", look);
      look();
      exited.then(({ code }) => reject(new Error(`Exited with ${code} before printing ${pattern}:\n${text.stderr}`)));
    });

  const stop = async (signal = "SIGINT") => {
    child.kill(signal);
    const force = setTimeout(() => child.kill("SIGKILL"), 20_000);
    return exited.finally(() => clearTimeout(force));
  };
  if (!keep) onTestFinished(() => stop());

  return {
    child,
    exited,
    stop,
    stdout: () => text.stdout,
    stderr: () => text.stderr,
    waitForStdout: (pattern) => waitFor("stdout", pattern),
    waitForStderr: (pattern) => waitFor("stderr", pattern),
  };
}

/** Runs the command to its end, with `input` as all of stdin. */
export function agentServe(args, { input = "", ...options } = {}) {
  const { child, exited } = launch(args, options);
  child.stdin.end(input);
  return exited;
}

/** Serves on a free port. `url` is the origin, with no path: MCP is at `${url}/mcp`. Options as for `launch`. */
export async function serveHttp(args, options) {
  const server = launch(args.includes("--port") ? args : [...args, "--port", "0"], options);
  const [, port] = await server.waitForStderr(/Listening on http:\/\/\S+?:(\d+)[/\s"]/);
  return { ...server, url: `http://127.0.0.1:${port}` };
}
