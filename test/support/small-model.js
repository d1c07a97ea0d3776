import { execFileSync, spawn } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, vi } from "vitest";
import { freePort } from "./loopback.js";

const near = (path) => fileURLToPath(new URL(path, import.meta.url));

/** The path of a real, small instruct model. The first use downloads and converts it, with `uv`. */
export function smallModel(size = "360M") {
  const name = `SmolLM2-${size}-Instruct`;
  const file = near(`../../.cache/models/${name}.gguf`);
  if (!existsSync(file)) {
    mkdirSync(dirname(file), { recursive: true });
    execFileSync("uv", ["run", near("to-gguf.py"), `HuggingFaceTB/${name}`, file], { stdio: "inherit" });
  }
  return file;
}

/** Runs a model server until the test ends, and waits until `url` answers. */
export async function modelServer(command, args, url, env) {
  const server = spawn(command, args, { stdio: "ignore", env: { ...process.env, ...env } });
  onTestFinished(() => void server.kill());
  await vi.waitFor(async () => expect((await fetch(url)).status).toBe(200), { timeout: 120_000, interval: 250 });
}

/** The base URL of llama.cpp's server, with the small model on one thread. */
export async function llamaServer({ size, window = 2048 } = {}) {
  const port = await freePort();
  const template = ["--jinja", "--chat-template-file", near("tools-template.jinja")];
  const flags = ["--model", smallModel(size), ...template, "--threads", "1", "--ctx-size", window, "--port", port];
  await modelServer("llama-server", flags, `http://127.0.0.1:${port}/health`);
  return `http://127.0.0.1:${port}/v1`;
}
