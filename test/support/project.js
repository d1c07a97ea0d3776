import { relative } from "node:path";
import { loadProject } from "../../src/project/load-project.ts";
import { workspace } from "./workspace.js";

/** Loads a workspace of these files, with no variables. Its `agents` folder, if it has one, holds the cards. */
export function load(files = {}, options = {}) {
  const hasCards = Object.keys(files).some((path) => path.startsWith("agents/"));
  return loadProject({ workspace: workspace(files), agentCards: hasCards ? ["agents"] : [], env: {}, ...options });
}

/** The card of a workspace that has one, and no errors. */
export async function loadCard(text, options = {}, files = {}) {
  const project = await load({ "agents/a.md": text, ...files }, options);
  if (project.errors.length > 0) throw new Error(JSON.stringify(project.errors));
  return project.cards[0];
}

/** Each problem as `file:line code`, with the file relative to the workspace. */
export function places(project, kind = "errors") {
  return project[kind].map(({ file, line, code }) => {
    const path = file?.startsWith(project.workspace) ? relative(project.workspace, file).replaceAll("\\", "/") : file;
    return `${path ?? ""}${line ? `:${line}` : ""} ${code}`.trim();
  });
}

export function wording(problems) {
  return problems.map(({ message, hint }) => `${message} ${hint ?? ""}`).join("\n");
}

export function byName({ cards }) {
  return Object.fromEntries(cards.map((card) => [card.name, card]));
}
