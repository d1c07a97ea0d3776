import { requireDescriptors } from "./descriptors.ts";
import { once } from "./once.ts";

/** Node opens all the files that a chunk imports at once. */
const DESCRIPTORS_TO_LOAD = 16;

type Load = () => Promise<unknown>;

const chunks = new Map<string, Load>();
const failed = new Set<string>();

/**
 * @public The build passes each `import()` of a part of the bundle through here. Node never reads a module again once that has
 * failed, so it is not asked to while the process is short of descriptors.
 */
export function loadChunk(name: string, load: Load): Promise<unknown> {
  const chunk =
    chunks.get(name) ??
    once(async () => {
      requireDescriptors(DESCRIPTORS_TO_LOAD);
      try {
        const module = await load();
        failed.delete(name);
        return module;
      } catch (error) {
        failed.add(name);
        throw error;
      }
    });
  chunks.set(name, chunk);
  return chunk();
}

/** Whether a part of the program has failed to load and still does, which only a restart mends. */
export async function hasLostChunk(): Promise<boolean> {
  await Promise.allSettled([...failed].map((name) => chunks.get(name)?.()));
  return failed.size > 0;
}
