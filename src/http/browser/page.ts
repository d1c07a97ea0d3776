import type { Response } from "express";
import { hashOf } from "../../base/digest.ts";

/** HTML that is ours, or has been escaped. */
export class Markup {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** A template whose values stay text, unless they are `Markup`. */
export function html(pieces: TemplateStringsArray, ...values: readonly (string | Markup)[]): Markup {
  const textOf = (value: string | Markup): string =>
    value instanceof Markup ? value.text : value.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
  return new Markup(String.raw({ raw: pieces }, ...values.map(textOf)));
}

const STYLE = `:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
main { max-width: 28rem; margin: 18vh auto; padding: 0 1.5rem; overflow-wrap: anywhere }
h1 { font-size: 1.35rem } label, input { display: block } input { width: 100%; box-sizing: border-box; margin: .25rem 0 1rem }
input, button { font: inherit; padding: .45rem .9rem }`;

const sourceHash = (source: string): string => `'sha256-${hashOf(source, "base64")}'`;

/** `script` is ours, and holds no value: it reads those from the page. */
export function sendPage(response: Response, title: string, body: Markup, script?: string): void {
  const policy = [
    "default-src 'none'; base-uri 'none'; frame-ancestors 'none'",
    `style-src ${sourceHash(STYLE)}`,
    ...(script ? [`script-src ${sourceHash(script)}`] : []),
  ];
  const page = html`<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>${title}</title>
<style>${new Markup(STYLE)}</style><main><h1>${title}</h1>${body}</main>${new Markup(script ? `<script>${script}</script>` : "")}`;
  response.set("Content-Security-Policy", policy.join("; ")).type("html").send(page.text);
}
