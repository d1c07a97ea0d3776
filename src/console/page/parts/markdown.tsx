import DOMPurify from "dompurify";
import { Marked } from "marked";
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

const marked = new Marked({
  breaks: true,
  // HTML in an answer is shown as the text that it is.
  tokenizer: { html: () => undefined, tag: () => undefined },
  // Fetching an image would hand its address, and whatever a model hid in it, to another server.
  walkTokens(token) {
    if (token.type === "image")
      Object.assign(token, {
        type: "link",
        tokens: [{ type: "text", raw: "", text: `Image: ${token.text || token.href}` }],
      });
  },
  renderer: { checkbox: ({ checked }) => (checked ? "☑ " : "☐ ") },
});

const TAGS = "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul";

const ALLOWED = {
  ALLOWED_TAGS: TAGS.split(" "),
  ALLOWED_ATTR: ["href", "title", "align", "start"],
  ADD_URI_SAFE_ATTR: ["align", "start"],
  ALLOWED_URI_REGEXP: /^(https?|mailto):/i,
  RETURN_DOM_FRAGMENT: true,
} as const satisfies Parameters<typeof DOMPurify.sanitize>[1];

/** A model that repeats one mark, such as `>`, nests deeper than the parser's stack goes. */
function htmlOf(text: string): string {
  try {
    return marked.parse(text, { async: false });
  } catch {
    return Object.assign(document.createElement("p"), { textContent: text }).outerHTML;
  }
}

/** Untrusted markdown. */
export function Markdown({ text }: { text: string }): VNode {
  const root = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const fragment = DOMPurify.sanitize(htmlOf(text), ALLOWED);
    if (!fragment) return;
    for (const link of fragment.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
    // An answer's headings are parts of the page, whatever levels the model chose.
    for (const heading of fragment.querySelectorAll("h1, h3, h4, h5, h6")) heading.setAttribute("aria-level", "2");
    root.current?.replaceChildren(fragment);
  }, [text]);
  return <div class="markdown" ref={root} />;
}
