import { homedir } from "node:os";
import { dirname, isAbsolute } from "node:path";
import { type Redact, redactor, secretsIn } from "../base/redact.ts";
import { platform } from "../project/cards/placeholders.ts";
import { realPathOf } from "../project/files/files.ts";
import type { Project } from "../project/project.ts";
import { isInside } from "../tools/files/real-path.ts";

/** Not `[redacted]`, which an agent may well write by itself. */
export const SECRET_MARK = "<<secret>>";

const DATE = String.raw`\d\d [A-Z][a-z]{2,8} \d{4}`;
const CONTEXT_CHARS = 16;
/** A shorter one, such as `postgres`, may be a word of the prompt, which another machine would not blot out. */
const SHORTEST_PASSWORD = 12;

/** Takes out of a recording what belongs to this machine or this day, and puts this machine's back in. */
export class Portable {
  readonly redact: Redact;
  /** Each value, by the mark that stands for it. */
  readonly #values = new Map<string, string>();
  readonly #marks = new Map<string, string>();
  readonly #pattern: RegExp;
  readonly #dates: RegExp | undefined;

  constructor({ workspace, home, cards, config, env }: Project) {
    const addFolder = (name: string, path: string | undefined): void => {
      if (!path || !isAbsolute(path) || dirname(path) === path) return;
      this.#values.set(`<<${name}>>`, path);
      if (name !== "workspace" && isInside(workspace, path)) return;
      for (const spelling of [path, realPathOf(path)]) {
        if (!this.#marks.has(spelling)) this.#marks.set(spelling, `<<${name}>>`);
      }
    };
    addFolder("workspace", workspace);
    addFolder("home", home);
    for (const { name, source } of cards) addFolder(`folder of ${name}`, source && dirname(source));
    addFolder("user's home", homedir());
    this.#values.set("<<platform>>", platform());
    this.#marks.set(platform(), "<<platform>>");
    const longestFirst = [...this.#marks.keys()].sort((a, b) => b.length - a.length);
    this.#pattern = new RegExp(`(?<![\\w.-])(?:${longestFirst.map(literal).join("|")})(?![\\w-])`, "g");

    // Only a date that stands where a card has {{currentDate}}: any other is part of the prompt.
    const slots = cards.flatMap((card) => {
      const parts = "instruction" in card ? card.instruction : [];
      const textAt = (at: number): string => (typeof parts[at] === "string" ? parts[at] : "");
      return parts.flatMap((part, at) => {
        if (typeof part === "string" || part.slot !== "currentDate") return [];
        const [before, after] = [textAt(at - 1).slice(-CONTEXT_CHARS), textAt(at + 1).slice(0, CONTEXT_CHARS)];
        return `(?<=${literal(before.trimStart())})${DATE}(?=${literal(after.trimEnd())})`;
      });
    });
    this.#dates = slots.length > 0 ? new RegExp(slots.join("|"), "g") : undefined;

    const ofCards = cards.map((card) => [
      "apiKey" in card && { key: card.apiKey },
      card.type === "a2a" && [card.url, card.headers],
      card.type === "agent" && [card.servers, card.httpTools.map(({ url, headers }) => [url, headers])],
    ]);
    const keys = Object.fromEntries(Object.entries(env).filter(([name]) => /(_KEY|TOKENS?)$/i.test(name)));
    const known = secretsIn([keys, config.providers, config.servers, ofCards]);
    this.redact = redactor([...known, ...secretsIn({ ...env }, SHORTEST_PASSWORD)], SECRET_MARK);
  }

  /** With marks for this machine's folders, and with no secret. */
  text(text: string): string {
    return this.redact(text).replace(this.#pattern, (found) => this.#marks.get(found) ?? found);
  }

  /** A copy of JSON data, with no secret in its texts. */
  withoutSecrets<T>(data: T): T {
    return JSON.parse(JSON.stringify(data, (_, part) => (typeof part === "string" ? this.redact(part) : part)));
  }

  undated(instruction: string): string {
    return this.#dates ? instruction.replace(this.#dates, "<<today>>") : instruction;
  }

  /** JSON text with this machine's folders in place of their marks. */
  localJson(json: string): string {
    return json.replace(/<<[^<>"\n]{1,200}>>/g, (mark) => {
      const value = this.#values.get(mark);
      return value === undefined ? mark : JSON.stringify(value).slice(1, -1);
    });
  }
}

function literal(text: string): string {
  return text.replace(/\W/g, "\\$&");
}
