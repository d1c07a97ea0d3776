import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { judgeCommand } from "../../src/tools/shell/judge-command.ts";
import { calls, last, openHarness } from "../support/harness.js";
import { load, loadCard, places } from "../support/project.js";
import { card, workspace } from "../support/workspace.js";

const rulesOf = async (fields) => (await loadCard(card(fields), { shell: true })).commandRules;

describe.skipIf(process.platform === "win32")("commands", () => {
  test.each([
    { shell_allow: ["git diff *", "npm test", 'say "a b"'] },
    { tools: 'Bash(git diff:*), Bash(npm test), Bash(say "a b"), BashOutput' },
    {
      mode: "subagent",
      permission: { bash: { "*": "deny", "git diff *": "allow", "npm test": "allow", "say 'a b'": "allow" } },
    },
  ])("under %j, every part must match, and nothing may be substituted or redirected", async (fields) => {
    const rules = await rulesOf(fields);
    const allowed = [
      ...[
        "git diff",
        "  git   diff HEAD~1 -- '*.ts' src/*.js",
        "npm test && git diff | git diff",
        "(npm test; git diff)",
      ],
      ...[
        "git diff '$(x) > y'",
        'git diff "a; b" \\$HOME HEAD@{1}',
        "git diff # ; rm x",
        "git diff \\\n  x",
        "say 'a b'",
        'git diff -G"end$"',
      ],
    ];
    const refused = [
      ...["git difftool", "git", "npm test x", "rm x", "say a b", '"git diff" x', "A=1 git diff", "git diff 'open"],
      ...[";", "&&", "||", "|", "|&", "&", "\n"].map((joint) => `git diff ${joint} rm x`),
      ...["$(rm x)", "`rm x`", '"$(rm x)"', "<(rm x)", "$HOME", "${A:-b}", "$((1))", "$[1]", "$'\\n'", "{a,b}"].map(
        (word) => `git diff ${word}`,
      ),
      ...["> x", ">> x", "< x", "2>&1", "&> x", "<<< x", "<<E\nx\nE"].map((redirection) => `git diff ${redirection}`),
      ...["(git diff) > x", "if git diff; then npm test; fi", "git() { npm test; }", "(".repeat(15_000)],
    ];
    const withEffect = (effect) =>
      [...allowed, ...refused].filter((line) => judgeCommand(line, rules).effect === effect);
    expect([withEffect("allow"), withEffect("deny")]).toEqual([allowed, refused]);
  });

  test("a command that is denied among open ones is denied behind a wrapper too", async () => {
    const rules = await rulesOf({ permission: { bash: { "*": "allow", "rm *": "deny", "git push*": "ask" } } });
    const lines = [
      "ls -l",
      "git push -f",
      "ls; rm x",
      "env A=1 /bin/rm x",
      "sh -c 'ls; rm x'",
      "r''m x",
      "$(echo rm) x",
    ];
    expect(lines.map((line) => judgeCommand(line, rules).effect).join(" ")).toBe("allow ask deny deny deny deny deny");
  });

  test("whatever is allowed, bash runs no other command and makes no file", async () => {
    const rules = await rulesOf({ shell_allow: ["echo *"] });
    const pieces = fc.constantFrom(
      ..."echo mark ; & | ( ) { } $ ` ' \" \\ # < > = * !".split(" "),
      " ",
      " ",
      "\n",
      " mark ",
    );
    const lines = fc
      .sample(fc.array(pieces, { maxLength: 7 }), { seed: 13, numRuns: 4000 })
      .map((parts) => `echo ${parts.join("")}`);
    const allowed = lines.filter((line) => judgeCommand(line, rules).effect === "allow");
    expect(allowed.length).toBeGreaterThan(300);
    const script =
      'mark() { : > ran; }; while IFS= read -rd "" line; do (eval "$line"; wait) >/dev/null 2>&1 </dev/null; done; ls -A';
    const input = allowed.map((line) => `${line}\0`).join("");
    expect(execFileSync("bash", ["--norc", "-c", script], { input, cwd: workspace(), encoding: "utf8" })).toBe("");
  });

  test("the model is told the limits, and a refused line runs in no part", async () => {
    const script = [
      calls("execute", { command: "touch a && touch b" }),
      calls("execute", { command: "touch a" }),
      "ok",
    ];
    const cards = { a: { shell_allow: ["touch a"] } };
    const { call, model, folder } = await openHarness({ cards, script, flags: { shell: true } });
    await call("a", "go");
    expect(model.requests[0].tools[0].function.description).toContain("Only these may run: `touch a`.");
    expect(last(model.requests[1]).content).toContain("Nothing was run: `touch b` is not allowed.");
    expect(["a", "b"].map((name) => existsSync(join(folder, name)))).toEqual([true, false]);
  });
});

test("shell_allow grants no shell by itself, an empty list leaves none, and a slip in its name is an error", async () => {
  expect((await loadCard(card({ shell_allow: ["ls"] }))).builtinTools).toEqual([]);
  expect((await loadCard(card({ shell_allow: [] }), { shell: true })).builtinTools).toEqual([]);
  expect(places(await load({ "agents/a.md": card({ shell_alow: ["ls"] }) }))).toEqual(["agents/a.md:2 unknown_field"]);
});
