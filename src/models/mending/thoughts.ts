import { parseJson } from "../../base/json.ts";

/** How model families mark their thoughts. A server with no reasoning parser leaves these in the text. */
export const THOUGHT_TAGS: readonly (readonly [open: string, close: string])[] = [
  ["<think>", "</think>"],
  ["<seed:think>", "</seed:think>"],
  ["<mm:think>", "</mm:think>"],
  ["[THINK]", "[/THINK]"],
  ["◁think▷", "◁/think▷"],
  ["<|channel>thought", "<channel|>"],
  ["<|channel|>analysis<|message|>", "<|end|>"],
];

export const MOST_THOUGHTS = 20;

/** In OpenAI's Harmony format, the answer is a message of its own. */
const FINAL_CHANNEL = /^(<\|start\|>assistant)?<\|channel\|>final<\|message\|>/;

/** The text without its leading thoughts. `unopened` if the chat template wrote their opening tag, not the model. */
export function splitThoughts(text: string): { answer: string; unopened: boolean } {
  const first = splitFirstThought(text);
  let { answer } = first;
  for (let before = text, round = 1; answer !== before && round < MOST_THOUGHTS; round++) {
    before = answer;
    answer = splitFirstThought(before).answer;
  }
  return { answer: answer.replace(FINAL_CHANNEL, ""), unopened: first.unopened };
}

function splitFirstThought(text: string): { answer: string; unopened: boolean } {
  const start = text.trimStart();
  for (const [open, close] of THOUGHT_TAGS) {
    if (!start.startsWith(open)) continue;
    const end = start.indexOf(close);
    return { answer: end < 0 ? "" : start.slice(end + close.length).trimStart(), unopened: false };
  }
  for (const [open, close] of THOUGHT_TAGS) {
    const end = close.includes("/") ? boundary(text, open, close) : -1;
    if (end >= 0) return { answer: text.slice(end + close.length).trimStart(), unopened: true };
  }
  return { answer: text, unopened: false };
}

const MOST_MENTIONS = 20;

/** Where a closing tag ends thoughts, as against one that the answer speaks of, quotes as code or holds as data. */
function boundary(text: string, open: string, close: string): number {
  let at = text.indexOf(close);
  if (at < 0 || parseJson(text) !== undefined) return -1;
  for (let seen = 0; at >= 0 && seen < MOST_MENTIONS; seen++, at = text.indexOf(close, at + 1)) {
    if (quotingAt(text, at)) continue;
    const opened = text.lastIndexOf(open, at);
    if (opened >= 0 && !quotingAt(text, opened)) return -1;
    const before = text.slice(Math.max(0, at - 8), at);
    const after = text.slice(at + close.length, at + close.length + 8);
    const standsApart = /(^|[\n.!?。！？])\s*$/.test(before) || /^[ \t]*\r?\n[ \t]*\r?\n/.test(after);
    if (standsApart || (/[^\s"'“‘(]$/.test(before) && !/^["'”’)]/.test(after))) return at;
  }
  return -1;
}

/** Whether a place in markdown is within a code fence or a code span. One that never closes quotes nothing. */
export function quotingAt(text: string, at: number): "fence" | "span" | undefined {
  const before = text.slice(0, at);
  const fences = before.match(/^[ \t]{0,8}(```|~~~)/gm) ?? [];
  if (fences.length % 2 === 1 && text.includes(fences.at(-1)?.trim() ?? "", at)) return "fence";
  const ticks = before.slice(before.lastIndexOf("\n") + 1).match(/`+/g) ?? [];
  const closing = text.indexOf("`", at);
  return ticks.length % 2 === 1 && closing >= 0 && !text.slice(at, closing).includes("\n") ? "span" : undefined;
}
