import { parse, type SyntaxNode } from "unbash";
import { clip } from "../../base/text.ts";
import type { Effect, Rule } from "../../project/cards/card.ts";
import { effectOf, matchesPattern, strictest } from "../../project/cards/rules.ts";

export interface Ruling {
  readonly effect: Effect;
  readonly reason?: string;
}

/** Stands for white space inside a word, so that `"git diff"` in quotes is not taken for two. */
const INNER_SPACE = "\0";
const MOST_WORDS = 500;

/** What a card's rules say of a command line. Its strictest part decides. */
export function judgeCommand(line: string, lists: readonly (readonly Rule[])[]): Ruling {
  let commands: string[][];
  try {
    commands = commandsOf(line);
  } catch (thrown) {
    // There is no telling what it would run, so any rule may be the one that counts.
    const effect = strictest(lists.flat().map((rule) => rule.effect));
    return { effect, reason: `the command has ${thrown instanceof Opaque ? thrown.message : "too much nesting"}` };
  }
  const spelt = lists.map((rules) => rules.map((rule) => ({ ...rule, pattern: asCommand(rule.pattern) })));
  const rulings = commands.map((words) => ({
    effect: strictest(spelt.map((rules) => effectOn(words, rules))),
    reason: `\`${clip(words.join(" "), 200)}\` is not allowed`,
  }));
  const worst = strictest(rulings.map(({ effect }) => effect));
  return rulings.find(({ effect }) => effect === worst) ?? { effect: "allow" };
}

function effectOn(words: readonly string[], rules: readonly Rule[]): Effect {
  const decide = (among: readonly Rule[], text: string): Effect =>
    effectOf(
      among,
      ({ pattern }) =>
        matchesPattern(pattern, text) || (pattern.endsWith(" *") && matchesPattern(pattern.slice(0, -2), text)),
    );
  const effect = decide(rules, joined(words));
  // Where all is open but some commands, those count behind a wrapper too: `env rm`, `/bin/rm`, `sh -c "rm x"`.
  const isOpen = decide(rules, INNER_SPACE) !== "deny";
  const named = rules.filter(({ pattern }) => pattern !== "*");
  if (!isOpen || named.length === 0) return effect;
  const inner = words
    .flatMap((word) => word.split(/[;&|()`\n]/).flatMap((part) => part.split(/[\s"']+/)))
    .filter(Boolean);
  if (inner.length > MOST_WORDS) return strictest(rules.map((rule) => rule.effect));
  const tails = inner.map((word, at) => [word.replace(/^.*\//, ""), ...inner.slice(at + 1)].join(" "));
  return strictest([effect, ...tails.map((tail) => decide(named, tail))]);
}

function joined(words: readonly string[]): string {
  return words.map((word) => word.replace(/\s/g, INNER_SPACE) || INNER_SPACE).join(" ");
}

/** A pattern is quoted as a command is. `git diff:*` is Claude Code's `git diff *`. */
function asCommand(pattern: string): string {
  const words = pattern.replace(/:\*$/, " *").match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  return joined(words.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2")));
}

class Opaque extends Error {}

const KINDS: readonly (readonly [RegExp, string])[] = [
  [/^(Redirect|Here)/, "a redirection"],
  [/^Assignment/, "a variable"],
  [/^Brace/, "a list in braces"],
  [/Expansion|Substitution|Quoted|Locale/, "a substitution"],
];

/** The words of each simple command. Throws for all that only running it could tell. */
function commandsOf(line: string): string[][] {
  // The parser knows bash. These are the characters that PowerShell reads as bash does.
  if (process.platform === "win32" && /[^\w ./:=*&|;-]/.test(line)) throw new Opaque("a special character");
  if (/[^\P{Cc}\t\n]|\S\\\n/u.test(line)) throw new Opaque("a control character or a broken word");
  const script = parse(line);
  const commands: string[][] = [];
  const visit = (node: SyntaxNode): void => {
    switch (node.type) {
      case "Script":
      case "CompoundList":
      case "AndOr":
      case "Pipeline":
        for (const inner of node.commands) visit(inner);
        return;
      case "Statement":
        visit(node.command);
        return;
      case "Subshell":
      case "BraceGroup":
        visit(node.body);
        return;
      case "Command": {
        const words = [...node.prefix, ...(node.name ? [node.name] : []), ...node.suffix];
        for (const word of words) visit(word);
        if (node.name?.parts?.some(({ type }) => type === "Glob")) throw new Opaque("a pattern for a program's name");
        commands.push(words.flatMap((word) => (word.type === "Word" ? word.value : [])));
        return;
      }
      case "Word":
      case "Glob":
      case "DoubleQuoted":
        if (node.parts) for (const part of node.parts) visit(part);
        else checkPlain(node.text);
        return;
      case "Literal":
        checkPlain(node.text);
        return;
      case "SingleQuoted":
        return;
      default:
        throw new Opaque(KINDS.find(([kind]) => kind.test(node.type))?.[1] ?? "a loop, a test or a function");
    }
  };
  visit(script);
  if (script.errors?.length) throw new Opaque(`a mistake (${script.errors[0]?.message})`);
  return commands;
}

/** The parser is tolerant, and takes for text some things that a shell would expand. */
function checkPlain(text: string): void {
  if (/`|\$[\w{([@*#?$!-]/.test(text.replace(/\\./gs, "_"))) throw new Opaque("a substitution");
}
