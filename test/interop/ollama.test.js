import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { textOf } from "../../src/messages/messages.ts";
import { asker } from "../models/support.js";
import { freePort } from "../support/loopback.js";
import { modelServer, smallModel } from "../support/small-model.js";
import { workspace } from "../support/workspace.js";

test("a real Ollama reads all of a prompt that is longer than its default window, or refuses it", async () => {
  const home = workspace({ Modelfile: `FROM ${smallModel()}\nPARAMETER num_thread 1\n` });
  const host = `127.0.0.1:${await freePort()}`;
  // A small default spares the minutes that 4,096 tokens would take to read.
  const env = { HOME: home, OLLAMA_HOST: host, OLLAMA_CONTEXT_LENGTH: "512", OLLAMA_NO_CLOUD: "1" };
  await modelServer("ollama", ["serve"], `http://${host}/api/version`, env);
  execFileSync("ollama", ["create", "small"], { cwd: home, env: { ...process.env, ...env }, stdio: "ignore" });
  const ask = await asker("generic.small?temperature=0&max_tokens=60", { env: { OLLAMA_HOST: host } });

  const filler = "The government announced something important yesterday afternoon. ".repeat(70);
  const { message, usage } = await ask(`My name is Ingrid.\n\n${filler}\n\nWhat is my name? Answer in one word.`);
  expect(usage.inputTokens).toBeGreaterThan(560);
  expect(textOf(message.content)).toContain("Ingrid");
  const { models } = await (await fetch(`http://${host}/api/ps`)).json();
  expect(models[0].context_length).toBe(2048);

  // Each digit is a token, which only Ollama's own count shows.
  await expect(ask("1234567890".repeat(900))).rejects.toThrow("Ollama's context window of 8192 tokens");
});
