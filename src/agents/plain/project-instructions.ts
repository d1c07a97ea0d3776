import { stat } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import picomatch from "picomatch";
import { head } from "../../base/text.ts";
import { readFrontMatter } from "../../project/cards/front-matter.ts";
import type { Project } from "../../project/project.ts";
import { boundaryOf } from "../../tools/files/boundary.ts";
import { workspaceFiles } from "../../tools/files/workspace-files.ts";

const MOST_CHARS = 200_000;
const MOST_FILES = 200;
const MOST_IMPORT_DEPTH = 4;

const CODE = /^ {0,3}(`{3,}|~{3,}).*?(?:^ {0,3}\1|(?!.))|`[^`\n]+`/gms;
const IMPORT = /(?<=^|[\s(*_])@((?:\\ |[^\s@`)*]){1,500})/g;

/**
 * The workspace's instruction files, as part of a prompt. They are read as an agent's file tools would read them, so
 * neither a link nor an import leads outside the workspace, or to a private file.
 */
export async function projectInstructions(
  patterns: readonly string[],
  folder: string,
  project: Project,
  signal: AbortSignal,
): Promise<string> {
  const exists = (path: string): Promise<boolean> => stat(resolve(folder, path)).then(Boolean, () => false);
  const choices = await Promise.all(
    patterns.map(async (pattern) => {
      const options = pattern.split("|");
      const there = await Promise.all(options.map((option) => exists(picomatch.scan(option).base)));
      return options.find((_, at) => there[at]) ?? [];
    }),
  );
  if (choices.flat().length === 0) return "";

  const boundary = await boundaryOf(folder, project);
  const files = workspaceFiles(boundary, new Map(), { host: undefined, signal });
  const seen = new Set<string>();
  const sections: string[] = [];
  let [room, tries] = [MOST_CHARS, MOST_FILES];

  const add = async (path: string, depth: number): Promise<void> => {
    if (room <= 0 || tries-- <= 0) return;
    const real = await boundary.locate(path, "read").catch(() => undefined);
    if (!real || seen.has(real)) return;
    seen.add(real);
    const whole = (await files.read(path).catch(() => "")).replace(/^\uFEFF/, "");
    const { text, condition } = withoutFrontMatter(head(whole, room + 1).replace(/\r\n?/g, "\n"), path, depth);
    if (!text) return;
    const name = relative(folder, resolve(folder, path)).replaceAll("\\", "/");
    const shown = condition ? `Read this file when it applies (${condition}).` : text;
    const cut = !condition && whole.length > room ? "\n[The rest is left out, as the instructions are too long.]" : "";
    sections.push(`<file path=${JSON.stringify(name)}>\n${shown}${cut}\n</file>`);
    room -= cut ? room : shown.length;
    if (condition || depth >= MOST_IMPORT_DEPTH) return;
    for (const [, written = ""] of text.replace(CODE, " ").matchAll(IMPORT)) {
      const target = written.replaceAll("\\ ", " ").replace(/#.*|[.,;:!?]+$/, "");
      if (target && !target.startsWith("~")) await add(resolve(folder, dirname(path), target), depth + 1);
    }
  };

  for (const pattern of choices.flat()) {
    const { base, isGlob } = picomatch.scan(pattern);
    const found = isGlob ? await files.walk(base || ".").catch(() => []) : [];
    const matches = picomatch(pattern, { dot: true });
    const paths = found.map(({ below }) => join(base, below).replaceAll("\\", "/")).filter((path) => matches(path));
    for (const path of isGlob ? paths.sort() : [pattern]) await add(path, 0);
  }
  return sections.length > 0 ? ["The project that you work in has these instructions.", ...sections].join("\n\n") : "";
}

/** A file of rules may say in its front matter that it is for some tasks only. */
function withoutFrontMatter(file: string, path: string, depth: number): { text: string; condition?: string } {
  const parts = depth === 0 && /[/\\]/.test(path) ? readFrontMatter(file) : undefined;
  if (!parts || "message" in parts) return { text: file.trim() };
  const { yaml, body } = parts;
  const isAlways = /^(alwaysApply: *true|inclusion: *["']?always|applyTo: *["']?\*\*(\/\*)?["']? *$)/m.test(yaml);
  const isConditional = !isAlways && /^(alwaysApply|inclusion|applyTo|paths|globs):/m.test(yaml);
  return { text: body.trim(), condition: isConditional ? head(yaml.trim().replace(/\s+/g, " "), 500) : undefined };
}
