export type Token = string | Placeholder;

export interface Placeholder {
  readonly name: string;
  /** What follows the colon. */
  readonly argument: string | undefined;
  readonly written: string;
  readonly offset: number;
}

const TOKEN = /\\(\{\{|\}\})|\{\{(\w+)(?::([^{}\n]+))?\}\}|(?<!\{)\{(context)\}(?!\})/g;

/** Splits a template into text and `{{name}}`, `{{name:argument}}` or `{context}`. `\{{` and `\}}` are text. */
export function tokenize(template: string): Token[] {
  const tokens: Token[] = [];
  let done = 0;
  for (const match of template.matchAll(TOKEN)) {
    const [written, braces, name, argument] = match;
    tokens.push(
      template.slice(done, match.index),
      braces ?? { name: name ?? written, argument, written, offset: match.index },
    );
    done = match.index + written.length;
  }
  return [...tokens, template.slice(done)].filter((token) => token !== "");
}
