import { isAbsolute, join, resolve } from "node:path";
import { choiceHint } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import type { PlainCard } from "../../project/cards/card.ts";
import type { Project } from "../../project/project.ts";
import { READS } from "../annotations.ts";
import { boundaryOf } from "../files/boundary.ts";
import { PAGE_FIELDS, type PageRange, pageOf } from "../files/lines.ts";
import { isInside } from "../files/real-path.ts";
import { workspaceFiles } from "../files/workspace-files.ts";
import type { LocalTools } from "../sources.ts";
import type { Tool } from "../tool.ts";
import { objectSchema, refusal, textResult } from "../tool-parts.ts";
import { findSkills, type Skill } from "./find-skills.ts";

const MOST_FILES_NAMED = 100;

export async function skillTools(card: PlainCard, project: Project, log: Log): Promise<LocalTools> {
  const skills = await findSkills(card.skillFolders, project, log);
  if (skills.length === 0) return { tools: [], skillsPrompt: "" };
  return { tools: [readSkill(skills, project)], skillsPrompt: promptFor(skills) };
}

function promptFor(skills: readonly Skill[]): string {
  const element = (tag: string, text: string): string =>
    `<${tag}>${text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;")}</${tag}>`;
  const entry = ({ name, description, folder, file }: Skill): string =>
    `<skill>${element("name", name)}${element("description", description)}${element("location", join(folder, file))}</skill>`;
  return [
    "Skills are instructions for particular tasks. When one fits the task, read it with read_skill first and follow it.",
    "<available_skills>",
    ...skills.map(entry),
    "</available_skills>",
  ].join("\n");
}

function readSkill(skills: readonly Skill[], project: Project): Tool {
  return {
    name: "read_skill",
    description: "Read a skill by its name, or one of its files as name/file or by absolute path.",
    inputSchema: objectSchema({ path: { type: "string", minLength: 1 }, ...PAGE_FIELDS }, ["path"]),
    source: "skill",
    annotations: READS,
    async call(args, { signal }) {
      const { path, ...range } = args as { path: string } & Record<keyof PageRange, number>;
      const { skill, target } = locate(path, skills);
      const boundary = await boundaryOf(skill.folder, project);
      if (boundary.root !== skill.root) throw refusal(`The folder of the skill ${skill.name} has been moved.`);
      const files = workspaceFiles(boundary, new Map(), { host: undefined, signal });
      const page = pageOf(await files.read(target), range, false);
      if (target !== join(skill.folder, skill.file)) return textResult(page);
      const others = (await files.walk(".")).filter(({ below }) => below !== skill.file).slice(0, MOST_FILES_NAMED);
      const names = others.map(({ below }) => `${skill.name}/${below}`).join(", ");
      return textResult(names ? `${page}\n\n[Files of this skill: ${names}]` : page);
    },
  };
}

function locate(path: string, skills: readonly Skill[]): { skill: Skill; target: string } {
  const [first = "", ...rest] = path.split(/[/\\]/);
  const skill = skills.find(({ name, folder }) =>
    isAbsolute(path) ? isInside(folder, path) : name.toLowerCase() === first.toLowerCase(),
  );
  if (!skill) {
    const names = skills.map(({ name }) => name);
    throw refusal(`${path} belongs to no skill.`, choiceHint(first, names));
  }
  const target = resolve(skill.folder, isAbsolute(path) ? path : join(...rest));
  return { skill, target: target === skill.folder ? join(skill.folder, skill.file) : target };
}
