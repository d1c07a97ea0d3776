import { readFileSync } from "node:fs";
import { marked } from "marked";
import { expect, test } from "vitest";
import { splitCommandLine } from "../../src/project/config/command-line.ts";
import { model, textIn } from "../support/evals.js";
import { agentServe } from "../support/serve.js";
import { workspace, writeFiles } from "../support/workspace.js";

const GUIDE = readFileSync(new URL("../../docs/guides/wrong-answer.md", import.meta.url), "utf8");
const [SHOWN_ID] = /(?<=run_)\w+/.exec(GUIDE);

test("each step of the guide prints what the guide shows", async () => {
  const scripted = await model(({ messages }) => {
    if (messages.at(-1).role === "user") return { toolCalls: [{ name: "find_order", arguments: { number: 1042 } }] };
    const knowsLimit = textIn(messages[0]).includes("30 days");
    return knowsLimit ? "No. It came 41 days ago, and the limit is 30 days." : "Yes, you can return the kettle.";
  });
  const cwd = workspace();
  let [id, printed, compared] = [undefined, "", 0];
  const real = (text) => (id ? text.replaceAll(SHOWN_ID, id).replaceAll(SHOWN_ID.slice(0, 8), id.slice(0, 8)) : text);

  for (const { lang, text } of marked.lexer(GUIDE).filter(({ type }) => type === "code")) {
    const [, file] = /file=(\S+)/.exec(real(lang)) ?? [];
    if (file) writeFiles(cwd, { [file]: `${text}\n` });
    if (lang.startsWith("sh step")) {
      const [, ...args] = splitCommandLine(real(text), "linux");
      const env =
        args.includes("--mode") && args.includes("replay")
          ? {}
          : { ...scripted.env, AGENT_SERVE_MODEL: scripted.model };
      const { code, stdout, stderr } = await agentServe(args, { cwd, env });
      expect(code, stdout + stderr).toBe(Number(lang.endsWith("fails")));
      id ??= /(?<=run_)\w+/.exec(stderr)[0];
      printed = stdout;
    }
    if (lang === "text output") {
      for (const part of real(text).split("…")) expect(printed).toContain(part.trim());
      compared++;
    }
  }
  expect(compared).toBe(GUIDE.match(/^```sh step/gm).length);
});
