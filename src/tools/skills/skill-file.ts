import { AgentServeError, messageOf } from "../../base/errors.ts";
import { readFrontMatter } from "../../project/cards/front-matter.ts";
import type { Limits } from "../../project/config/config.ts";
import { asText, fieldOf } from "../../project/files/fields.ts";
import { SourceFiles } from "../../project/files/files.ts";

export interface SkillFields {
  readonly name: string;
  readonly description: string;
}

/** Read as leniently as a card. Unset for a skill that only a person may invoke. */
export async function readSkillFile(path: string, limits: Limits): Promise<SkillFields | undefined> {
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
