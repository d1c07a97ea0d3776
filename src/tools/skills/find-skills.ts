import { readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { AgentServeError, messageOf, systemCodeOf } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { readFrontMatter } from "../../project/cards/front-matter.ts";
import type { Limits } from "../../project/config/config.ts";
import { asText, fieldOf } from "../../project/files/fields.ts";
import { SourceFiles } from "../../project/files/files.ts";
import type { Project } from "../../project/project.ts";
import { realPath } from "../files/real-path.ts";

export interface Skill extends SkillFields {
  readonly folder: string;
  /** Where `folder` led when the skill was found. */
  readonly root: string;
  /** `SKILL.md`, as it is spelt there. */
  readonly file: string;
}

const isSkillFile = (name: string): boolean => name.toLowerCase() === "skill.md";

/** Each direct subfolder with a `SKILL.md` is a skill. Names compare without case, and the later folder wins. */
export async function findSkills(folders: readonly string[], { config, sources }: Project, log: Log): Promise<Skill[]> {
  const namesIn = (folder: string): Promise<string[]> =>
    readdir(folder).catch((error: unknown) => {
      if (!["ENOENT", "ENOTDIR"].includes(systemCodeOf(error))) log.warn(`No skills read: ${messageOf(error)}`);
      return [];
    });
  const skills = new Map<string, Skill>();
  for (const parent of folders) {
    const names = await namesIn(parent);
    if (names.some(isSkillFile))
      log.warn(`${parent} is itself a skill, so it is not offered. Name the folder above it.`);
    for (const folder of names.sort().map((name) => join(parent, name))) {
      const file = (await namesIn(folder)).find(isSkillFile);
      if (!file) continue;
      try {
        // A command may have pointed `parent` elsewhere since the load.
        const root = await realPath(join(sources.get(parent) ?? parent, basename(folder)));
        const fields = await readSkillFile(join(root, file), config.limits);
        if (fields) skills.set(fields.name.toLowerCase(), { ...fields, folder, root, file });
      } catch (error) {
        log.warn(`Skipped a skill. ${messageOf(error)}`);
      }
    }
  }
  return [...skills.values()];
}

interface SkillFields {
  readonly name: string;
  readonly description: string;
}

/** Read as leniently as a card. Unset for a skill that only a person may invoke. */
async function readSkillFile(path: string, limits: Limits): Promise<SkillFields | undefined> {
  const fault = (reason: string, line?: number): AgentServeError =>
    new AgentServeError("invalid_card", reason, { place: line ? `${path}:${line}` : path });
  const text = await new SourceFiles()
    .text(path, { bytes: limits.cardBytes, setting: "limits.card_bytes" })
    .catch((error: unknown) => Promise.reject(fault(messageOf(error))));
  const matter = readFrontMatter(text, limits.cardDepth);
  const parsed = matter && "yaml" in matter ? matter.document : matter;
  if (parsed && "message" in parsed) throw fault(parsed.message, parsed.line);
  const data = parsed?.data ?? {};
  const [name, description] = ["name", "description"].map((key) => {
    const value = fieldOf(data, key);
    return typeof value === "string" || typeof value === "number" ? String(value).trim() : "";
  });
  if (!name || !description) throw fault("Its front matter needs a name and a description.");
  const isOffered = /^(false|no|off|0)$/i.test(asText(fieldOf(data, "disable-model-invocation") ?? false));
  return isOffered ? { name, description } : undefined;
}
