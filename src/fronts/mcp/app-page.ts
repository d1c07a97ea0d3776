import { readFile } from "node:fs/promises";
import { VERSION } from "../../base/version.ts";

const FINAL_EXPORTS = /export\s*\{([^}]*)\};?\s*$/;

// Runs after the library, in its module. The page's own scripts have run by then, so they miss no event.
const CONNECT = `async ({ App, applyDocumentTheme, applyHostStyleVariables }) => {
  const app = new App({ name: "agent-serve", version: ${JSON.stringify(VERSION)} });
  const pass = (name) => (detail) => window.dispatchEvent(new CustomEvent(name, { detail }));
  const dress = ({ theme, styles } = {}) => {
    if (theme) applyDocumentTheme(theme);
    if (styles?.variables) applyHostStyleVariables(styles.variables);
  };
  app.ontoolinput = pass("toolinput");
  app.ontoolresult = pass("toolresult");
  app.onhostcontextchanged = dress;
  window.mcpApp = app;
  await app.connect();
  dress(app.getHostContext());
}`;

/** A card's page, followed by the official client library, because a host lets a page fetch nothing. */
export async function appPage(path: string): Promise<string> {
  // The build copies it there from `@modelcontextprotocol/ext-apps`.
  const libraryUrl = new URL("app-library.js", import.meta.url);
  const [page, library] = await Promise.all([readFile(path), readFile(libraryUrl, "utf8")]);
  // Nothing can import an inline module, so its exports become an argument.
  const script = library.replace(FINAL_EXPORTS, (_all, names: string) => {
    return `;(${CONNECT})({${names.replace(/([\w$]+) as ([\w$]+)/g, "$2:$1")}});`;
  });
  return `${new TextDecoder().decode(page)}\n<script type="module">${script.replace(/<(\/script|!--)/gi, "\\x3C$1")}</script>\n`;
}
