import type { JsonSchema } from "../../base/json.ts";
import { once } from "../../base/once.ts";
import { splitAt } from "../../base/text.ts";
import type { DocumentReader } from "../../documents/document-reader.ts";
import type { Annotations, BuiltinTool, PlainCard } from "../../project/cards/card.ts";
import type { Project } from "../../project/project.ts";
import { READS } from "../annotations.ts";
import type { Tool, ToolContext, ToolResult } from "../tool.ts";
import { objectSchema, refusal, textResult } from "../tool-parts.ts";
import { requireWorkspace } from "../workspace.ts";
import { type Boundary, boundaryOf } from "./boundary.ts";
import type { FileSystem } from "./file-system.ts";
import { listOf, PAGE_FIELDS, type PageRange, pageOf } from "./lines.ts";
import { mountedFiles } from "./mounted-files.ts";
import { scratchFiles } from "./scratch-files.ts";
import { type GlobQuery, type GrepQuery, glob, grep } from "./search.ts";
import { type FileLocks, workspaceFiles } from "./workspace-files.ts";

const MOST_ENTRIES = 1_000;

type OpenReader = () => Promise<DocumentReader>;

interface FileTool {
  /** `{files}` stands for the kind of files. `{media}` and `{ignored}` stand for what holds of real files alone. */
  readonly description: string;
  readonly inputSchema: JsonSchema;
  readonly annotations: Annotations;
  run(files: FileSystem, args: never, signal: AbortSignal, reader: OpenReader): Promise<string | ToolResult>;
}

type WithPath<Rest = unknown> = Rest & { readonly file_path: string };

const text = { type: "string" };
const flag = { type: "boolean" };
const file_path = { type: "string", minLength: 1 };
const path = { type: "string", default: "." };
const pattern = { type: "string", minLength: 1, maxLength: 1000 };

const changes = (idempotentHint: boolean): Annotations => ({
  readOnlyHint: false,
  destructiveHint: true,
  idempotentHint,
  openWorldHint: false,
});

const FILE_TOOLS: Partial<Record<BuiltinTool, FileTool>> = {
  ls: {
    description: "List a folder of {files}.",
    inputSchema: objectSchema({ path }),
    annotations: READS,
    async run(files, args: { path: string }) {
      const names = (await files.list(args.path)).map(({ name, isFolder }) => (isFolder ? `${name}/` : name));
      return listOf(names, MOST_ENTRIES, "The folder is empty.");
    },
  },
  read_file: {
    description: "Read a text file of {files}, with line numbers.{media}",
    inputSchema: objectSchema({ file_path, ...PAGE_FIELDS }, ["file_path"]),
    annotations: READS,
    async run(files, args: WithPath<PageRange>, signal, reader) {
      const name = args.file_path;
      const content = await (files.readAny ?? files.read)(name);
      if (typeof content === "string") return pageOf(content, args, true);
      return (await import("./read-document.ts")).readDocument({ name, bytes: content }, args, await reader(), signal);
    },
  },
  write_file: {
    description: "Create or replace a file of {files}. One under /outputs/ goes to the caller.",
    inputSchema: objectSchema({ file_path, content: text }, ["file_path", "content"]),
    annotations: changes(true),
    async run(files, args: WithPath<{ content: string }>) {
      if (args.file_path.endsWith("/")) {
        throw refusal(`${args.file_path} names a folder.`, "Write a file in it, and the folder is made too.");
      }
      await files.write(args.file_path, args.content);
      return `Wrote ${args.file_path}.`;
    },
  },
  edit_file: {
    description: "Replace exact text in a file. old_string must occur once, unless replace_all is set.",
    inputSchema: objectSchema(
      { file_path, old_string: { ...text, minLength: 1 }, new_string: text, replace_all: flag },
      ["file_path", "old_string", "new_string"],
    ),
    annotations: changes(false),
    async run(files, args: WithPath<Replacement>) {
      await files.edit(args.file_path, (old) => replaceText(old, args));
      return `Edited ${args.file_path}.`;
    },
  },
  delete: {
    description: "Delete a file or an empty folder of {files}.",
    inputSchema: objectSchema({ file_path }, ["file_path"]),
    annotations: changes(true),
    async run(files, args: WithPath) {
      await files.remove(args.file_path);
      return `Deleted ${args.file_path}.`;
    },
  },
  glob: {
    description: "Find files of {files} by a pattern such as **/*.ts.{ignored}",
    inputSchema: objectSchema({ pattern, path }, ["pattern"]),
    annotations: READS,
    run: (files, args: GlobQuery, signal) => glob(files, args, signal),
  },
  grep: {
    description: "Find lines in {files} by a regular expression. glob narrows the files, as in *.ts.{ignored}",
    inputSchema: objectSchema(
      { pattern, path, glob: { ...text, maxLength: 1000 }, ignore_case: flag, files_only: flag },
      ["pattern"],
    ),
    annotations: READS,
    run: (files, args: GrepQuery, signal) => grep(files, args, signal),
  },
};

export function fileTools(card: PlainCard, project: Project, edits: FileLocks, reader: OpenReader): Tool[] {
  let last: { folder: string; boundary: () => Promise<Boundary> } | undefined;
  const ownFiles = async (context: ToolContext): Promise<FileSystem> => {
    if (card.filesystem === "scratch") return scratchFiles(context.scratch);
    const folder = requireWorkspace(context, project);
    if (last?.folder !== folder) last = { folder, boundary: once(() => boundaryOf(folder, project)) };
    return workspaceFiles(await last.boundary(), edits, context);
  };
  return [...card.builtinTools, ...(card.memory?.tools ?? [])].flatMap((name): Tool[] => {
    const tool = FILE_TOOLS[name];
    if (!tool) return [];
    const isGranted = card.builtinTools.includes(name);
    const isScratch = card.filesystem === "scratch" || !isGranted;
    const own = isScratch ? "your scratch space" : "the workspace";
    const reach = !isGranted ? "/memories/" : card.memory ? `${own} or /memories/` : own;
    const filesFor = (context: ToolContext): FileSystem =>
      mountedFiles(card, project, context, isGranted ? () => ownFiles(context) : undefined);
    return [
      {
        name,
        description: tool.description
          .replace("{files}", reach)
          .replace("{media}", isScratch ? "" : " Also reads images, PDF and .docx.")
          .replace("{ignored}", isScratch ? "" : " Skips what git ignores, unless path is in it."),
        inputSchema: tool.inputSchema,
        source: "builtin",
        annotations: isScratch ? { ...tool.annotations, destructiveHint: false } : tool.annotations,
        // The arguments have passed the schema beside the function that takes them.
        async call(args, context) {
          const result = await tool.run(filesFor(context), args as never, context.signal, reader);
          return typeof result === "string" ? textResult(result) : result;
        },
      },
    ];
  });
}

const MOST_RESULT_CHARS = 32_000_000;

interface Replacement {
  readonly old_string: string;
  readonly new_string: string;
  readonly replace_all?: boolean;
}

function replaceText(text: string, { old_string, new_string, replace_all }: Replacement): string {
  // The model is shown lines without their endings, and writes \n whatever the file has.
  const withCrlf = (part: string): string => part.replace(/\r?\n/g, "\r\n");
  const isCrlf = text.includes("\r\n") && splitAt(text, withCrlf(old_string)).length > 1;
  const [from, to] = isCrlf ? [withCrlf(old_string), withCrlf(new_string)] : [old_string, new_string];
  const parts = splitAt(text, from);
  const count = parts.length - 1;
  if (count === 0) throw refusal("old_string is not in the file.", "Copy it exactly, without line numbers.");
  if (count > 1 && !replace_all) {
    throw refusal(`old_string is in the file ${count} times.`, "Add the lines around it, or set replace_all.");
  }
  if (text.length + count * (to.length - from.length) > MOST_RESULT_CHARS) {
    throw refusal(`The file would have over ${MOST_RESULT_CHARS} characters.`);
  }
  return parts.join(to);
}
