import { isInside } from "../files/real-path.ts";
import type { SandboxPath, SandboxPlan } from "./sandbox-plan.ts";

/** Programs and what they need. Binding all of `/` would show other users' files, and sockets such as Docker's. */
const SYSTEM = [
  ..."/usr /bin /sbin /lib /lib32 /lib64 /opt /nix/store /run/current-system/sw".split(" "),
  ...[
    "alternatives",
    "fonts",
    "group",
    "hosts",
    "ld.so.cache",
    "localtime",
    "nsswitch.conf",
    "os-release",
    "passwd",
  ].map((name) => `/etc/${name}`),
];

/** The arguments before the command. A later mount covers an earlier one. */
export function bubblewrapArgs(
  { workspace, node, pinned, readOnly, hidden }: SandboxPlan,
  cwd: string,
  isReadOnly = false,
): string[] {
  const bind = (flag: string, paths: readonly string[]): string[] => paths.flatMap((path) => [flag, path, path]);
  const cover = ({ path, isFolder }: SandboxPath): string[] =>
    isFolder ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path];
  const inside = hidden.filter(({ path }) => isInside(workspace, path));
  const outside = hidden.filter(({ path }) => !isInside(workspace, path) && SYSTEM.some((top) => isInside(top, path)));
  return [
    ...["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"],
    ...bind("--ro-bind-try", SYSTEM),
    ...["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"],
    ...outside.flatMap(cover),
    ...bind("--ro-bind-try", node),
    ...bind("--bind", [workspace]),
    ...bind("--bind-try", isReadOnly ? [] : pinned),
    ...bind("--ro-bind-try", readOnly),
    ...inside.flatMap(cover),
    ...inside.flatMap(({ path, isFolder }) => (isFolder ? ["--remount-ro", path] : [])),
    ...(isReadOnly ? ["--remount-ro", workspace] : []),
    ...["--remount-ro", "/", "--setenv", "HOME", "/tmp", "--setenv", "TMPDIR", "/tmp", "--chdir", cwd, "--"],
  ];
}
