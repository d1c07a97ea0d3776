import type { Log } from "../base/log.ts";
import { once } from "../base/once.ts";
import type { DocumentReader } from "../documents/document-reader.ts";
import { type BuiltinTool, type PlainCard, WEB_TOOLS } from "../project/cards/card.ts";
import type { Project } from "../project/project.ts";
import type { KnowledgeBases } from "./knowledge/knowledge-bases.ts";
import type { LoadLocalTools } from "./sources.ts";
import type { Tool } from "./tool.ts";

const NOT_FILE_TOOLS: readonly BuiltinTool[] = ["execute", "task", "write_todos", ...WEB_TOOLS];

export interface LocalToolsOptions {
  readonly project: Project;
  readonly log: Log;
  reader(): Promise<DocumentReader>;
  knowledge(): Promise<KnowledgeBases>;
}

/** Each source is imported only by a card that uses it. */
export function createLocalTools({ project, log, reader, knowledge }: LocalToolsOptions): LoadLocalTools {
  const edits = new Map<string, Promise<unknown>>();
  const sandbox = once(async () => new (await import("./shell/sandbox.ts")).Sandbox(project));

  return async (card: PlainCard) => {
    const tools: Tool[] = [];
    if (card.functionTools.length > 0 || card.codeTools.length > 0) {
      tools.push(...(await (await import("./functions/function-tools.ts")).functionTools(card)));
    }
    if (card.httpTools.length > 0) tools.push(...(await import("./http/http-tools.ts")).httpTools(card, project.env));
    if (card.memory || card.builtinTools.some((name) => !NOT_FILE_TOOLS.includes(name))) {
      tools.push(...(await import("./files/file-tools.ts")).fileTools(card, project, edits, reader));
    }
    if (card.builtinTools.includes("execute")) {
      const confinement = project.sandbox ? await sandbox() : undefined;
      tools.push((await import("./shell/execute.ts")).executeTool(card, project, confinement));
    }
    if (card.builtinTools.includes("write_todos")) tools.push((await import("./write-todos.ts")).writeTodos);
    if (card.knowledge) {
      const { knowledge: documents } = card;
      const open = once(async () => (await knowledge()).get(documents, project));
      const { knowledgeTools } = await import("./knowledge/knowledge-tools.ts");
      tools.push(...knowledgeTools(open, project.config.limits.toolResultChars));
    }
    if (card.skillFolders.length === 0) return { tools, skillsPrompt: "" };
    const skills = await (await import("./skills/skill-tools.ts")).skillTools(card, project, log);
    return { tools: [...tools, ...skills.tools], skillsPrompt: skills.skillsPrompt };
  };
}
