import { isAbsolute, relative, sep } from "node:path";
import { resolveModel } from "../config/model-references.ts";
import { resolvePath } from "../files/files.ts";
import type { Knowledge } from "./card.ts";
import type { CardFields } from "./card-schema.ts";
import { type CardContext, localFolder, startsOf } from "./draft.ts";

export function knowledgeOf(fields: CardFields<"agent">, context: CardContext): Knowledge | undefined {
  const { settings, files, report } = context;
  if (fields.knowledge.length === 0) {
    if (fields.knowledge_model) {
      report.error(["knowledge_model"], "invalid_field", '"knowledge_model" needs "knowledge".', "Name the documents.");
    }
    return undefined;
  }
  localFolder(context, ["knowledge"]);
  // What stands before any wildcard in the first pattern.
  const first = fields.knowledge.find((one) => !one.startsWith("!"))?.replace(/[^/]*[*?[{].*/s, "") ?? "";
  const starts = startsOf(context);
  const root = starts.find((start) => files.stat(resolvePath(start, first.trim()))) ?? starts[0] ?? settings.workspace;
  const isWorkspace = root === settings.workspace;
  const patterns = fields.knowledge.map((written, at) => {
    const [, negation, path = ""] = /^(!?)(.*)$/s.exec(written.trim().replaceAll("\\", "/")) ?? [];
    const absolute = resolvePath(root, path);
    const pattern = relative(root, absolute).replaceAll(sep, "/") || ".";
    if (`${pattern}/`.startsWith("../") || isAbsolute(pattern)) {
      const [place, hint] = isWorkspace ? ["workspace", "Give a --workspace that holds it."] : ["card's repository"];
      report.error(["knowledge", at], "invalid_field", `${path} is outside the ${place}.`, hint);
    } else if (!negation && !/[*?[{]/.test(pattern) && !files.isFolder(absolute) && !files.isFile(absolute)) {
      report.warn(["knowledge", at], "missing_file", `There is no ${absolute}.`, "The path starts at the workspace.");
    }
    return negation + pattern;
  });
  const model = resolveModel(fields.knowledge_model, settings.references, report, ["knowledge_model"]);
  return { patterns, model, ...(!isWorkspace && { root }) };
}
