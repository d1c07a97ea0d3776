import { readFileSync } from "node:fs";
import { marked } from "marked";
import { expect } from "vitest";
import { splitCommandLine } from "../../src/project/config/command-line.ts";
import { model } from "./evals.js";
import { agentServe } from "./serve.js";
import { workspace, writeFiles } from "./workspace.js";

/**
 * Follows a guide from the top, in an empty folder: saves each `file=` block, runs each `sh step`, and looks for the
 * `output` after it in what it printed. The run id that the guide shows stands for that of the first run.
 */
export async function followGuide(name, script) {
  const guide = readFileSync(new URL(`../../docs/guides/${name}.md`, import.meta.url), "utf8");
  const [shownId] = /(?<=run_)\w{32}/.exec(guide) ?? [];
  const scripted = await model(script);
  const [cwd, home] = [workspace(), workspace()];
  const env = { ...scripted.env, AGENT_SERVE_MODEL: scripted.model };
  let [id, printed, compared] = [undefined, "", 0];
  const real = (text) => (id ? text.replaceAll(shownId, id).replaceAll(shownId.slice(0, 8), id.slice(0, 8)) : text);

  for (const { lang, text } of marked.lexer(guide).filter(({ type }) => type === "code")) {
    const [, file] = /file=(\S+)/.exec(real(lang)) ?? [];
    if (file) writeFiles(cwd, { [file]: `${text}\n` });
    if (lang.startsWith("sh step")) {
      const args = splitCommandLine(real(text).replace(/^(npx )?agent-serve /, ""), "linux");
      const { code, stdout, stderr } = await agentServe(args, {
        cwd,
        env: { CLAUDE_CONFIG_DIR: home, ...(!text.includes("--mode replay") && env) },
      });
      printed = stderr + stdout;
      expect(code, printed).toBe(Number(lang.endsWith("fails")));
      if (shownId) id ??= /(?<=run_)\w+/.exec(stderr)[0];
    }
    if (lang === "text output") {
      for (const part of real(text).split("…")) expect(printed).toContain(part.trim());
      compared++;
    }
  }
  expect(compared).toBe(guide.match(/^```sh step/gm).length);
  return { home, env };
}
