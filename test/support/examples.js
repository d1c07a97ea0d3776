import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";

const ROOT = join(import.meta.dirname, "../..");

/** What the examples' recordings were made with: SmolLM2-1.7B-Instruct in Ollama. */
export const EXAMPLE_MODEL = "generic.smollm2-1.7b-instruct?temperature=0&max_tokens=200&streaming_timeout=900";

export const cardsIn = (folder) => (existsSync(join(ROOT, folder, "agents")) ? "agents" : ".");

/** Each is a workspace with example cards, and their tests in `evals`. */
export const EXAMPLE_FOLDERS = [
  "agent-cards",
  ...readdirSync(join(ROOT, "examples")).map((name) => `examples/${name === "library" ? "library/app" : name}`),
].filter((folder) => readdirSync(join(ROOT, folder, cardsIn(folder))).some((file) => /(?<!README)\.md$/.test(file)));

export const exampleFlags = (folder) => ["--workspace", folder, "--agent-cards", cardsIn(folder)];
