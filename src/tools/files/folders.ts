// The two folders that every file tool has, whatever else it works on.

export const OUTPUTS = "/outputs";
export const MEMORIES = "/memories";

export function isOutput(path: string): boolean {
  return path.startsWith(`${OUTPUTS}/`);
}

/** What a set of virtual files may hold. */
export interface Quota {
  readonly name: string;
  readonly files: number;
  readonly chars: number;
}

export const SCRATCH_QUOTA: Quota = { name: "Scratch", files: 1_000, chars: 16_000_000 };
export const MEMORY_QUOTA: Quota = { name: "A memory", files: 200, chars: 1_000_000 };

/** Says so if these texts are more than the quota allows. */
export function excessOf(texts: readonly string[], { name, files, chars }: Quota): string | undefined {
  const fits = texts.length <= files && texts.reduce((sum, text) => sum + text.length, 0) <= chars;
  return fits ? undefined : `${name} holds at most ${files} files and ${chars} characters.`;
}
