import { existsSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import ignore, { type Ignore } from "ignore";
import { readText } from "./disk.ts";

// A project's files are not trusted, and the time to match grows as the depth to the power of the `**` in a rule.
const MOST_RULES_IN_A_FILE = 5_000;
const MOST_RULE_CHARS = 1_000;
const MOST_DOUBLE_STARS = 3;
const MOST_DEPTH = 64;

/** Takes a real path below the start of the walk. */
export type IsIgnored = (path: string, isFolder: boolean) => Promise<boolean>;

/** The rules that hold in one folder, written as from `top`. */
interface IgnoreRules {
  readonly top: string;
  readonly matcher: Ignore;
}

/**
 * What git would ignore, for one walk from the folder `start` in the project `root`; both are real paths. It heeds each
 * `.gitignore` on the way down from the top of the repository, and `.git/info/exclude`. A walk that starts inside an
 * ignored folder ignores nothing.
 */
export async function gitignoreFor(root: string, start: string = root): Promise<IsIgnored> {
  const repository = repositoryOf(root) ?? root;
  // A repository that ignores the whole project, as one of dotfiles does, has no say in it.
  const ofRepository = matcherFrom(repository);
  const isIgnored = (await ofRepository(root, true)) ? matcherFrom(root) : ofRepository;
  return (await isIgnored(start, true)) ? async () => false : isIgnored;
}

function repositoryOf(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : repositoryOf(dirname(folder));
}

function matcherFrom(top: string): IsIgnored {
  const known = new Map<string, Promise<IgnoreRules>>();
  const rulesIn = (folder: string): Promise<IgnoreRules> => {
    const rules = known.get(folder) ?? read(folder);
    known.set(folder, rules);
    return rules;
  };
  const read = async (folder: string): Promise<IgnoreRules> => {
    // A repository inside another has rules of its own.
    if (folder === top || existsSync(join(folder, ".git"))) {
      const lines = [...(await linesIn(folder, ".git/info/exclude")), ...(await linesIn(folder, ".gitignore"))];
      return { top: folder, matcher: newMatcher().add(lines) };
    }
    const [outer, lines] = await Promise.all([rulesIn(dirname(folder)), linesIn(folder, ".gitignore")]);
    if (lines.length === 0) return outer;
    const moved = lines.map((line) => fromAbove(relative(outer.top, folder).split(sep), line));
    return { top: outer.top, matcher: newMatcher().add(outer.matcher).add(moved) };
  };
  return async (path, isFolder) => {
    if (path === top) return false;
    const rules = await rulesIn(dirname(path));
    const names = relative(rules.top, path).split(sep);
    return names.length <= MOST_DEPTH && rules.matcher.ignores(names.join("/") + (isFolder ? "/" : ""));
  };
}

function newMatcher(): Ignore {
  // Without the second, a file named `...` is refused as a relative path.
  return ignore({ ignoreCase: process.platform !== "linux", allowRelativePaths: true });
}

async function linesIn(folder: string, name: string): Promise<string[]> {
  const text = await readText(join(folder, name), name).catch(() => "");
  return text
    .replace(/^\uFEFF/, "")
    .split(/\r?\n/)
    .filter((line) => line.length <= MOST_RULE_CHARS)
    .filter((line) => /^(?!#)\s*\S/.test(line) && line.split("**").length <= MOST_DOUBLE_STARS + 1)
    .slice(0, MOST_RULES_IN_A_FILE);
}

/** A rule of the `.gitignore` in the folder `names`, as the top one would have to say it. */
function fromAbove(names: readonly string[], line: string): string {
  const negation = line.startsWith("!") ? "!" : "";
  const pattern = line.slice(negation.length);
  const folder = names.map((name) => name.replace(/[\\*?[\]]/g, "\\$&")).join("/");
  const isAnchored = pattern.trimEnd().slice(0, -1).includes("/");
  return `${negation}/${folder}/${isAnchored ? pattern.replace(/^\//, "") : `**/${pattern}`}`;
}
