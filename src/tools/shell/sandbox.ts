import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { AgentServeError } from "../../base/errors.ts";
import type { Project } from "../../project/project.ts";
import { isInside, realPath } from "../files/real-path.ts";
import type { Launch } from "../process/process-tree.ts";
import { refusal } from "../tool-parts.ts";
import { bubblewrapArgs } from "./bubblewrap.ts";
import { type Job, localJob } from "./job.ts";
import { planSandbox, type SandboxPlan } from "./sandbox-plan.ts";
import { seatbeltArgs } from "./seatbelt.ts";
import { programsOnPath } from "./shell-program.ts";

type Command = Launch & { readonly cwd: string; readonly isReadOnly: boolean };

function cannotStart(why: string, hint?: string): AgentServeError {
  return refusal(`The sandbox cannot start, so nothing was run: ${why}`, hint);
}

/** Runs commands inside bubblewrap or Seatbelt, or not at all. */
export class Sandbox {
  readonly #project: Project;
  readonly #plans = new Map<string, { readonly plan: Promise<SandboxPlan>; users: number }>();
  #works = false;

  constructor(project: Project) {
    this.#project = project;
  }

  /**
   * The workspace is searched for secrets only while no command runs in it.
   * A running one could swap a folder that was just found for a link, and have its target mounted.
   */
  async start(command: Command, workspace: string, byteLimit: number): Promise<Job> {
    const shared = this.#plans.get(workspace) ?? { plan: planSandbox(workspace, this.#project), users: 0 };
    this.#plans.set(workspace, shared);
    shared.users += 1;
    const release = (): void => {
      shared.users -= 1;
      if (shared.users === 0) this.#plans.delete(workspace);
    };
    try {
      const plan = await shared.plan;
      const cwd = await realPath(command.cwd);
      if (!isInside(plan.workspace, cwd)) throw cannotStart(`the card's cwd, ${cwd}, is outside the workspace.`);
      if (!this.#works) await this.#tryOut({ ...command, cwd: plan.workspace }, plan);
      const job = await this.#confine({ ...command, cwd }, plan, byteLimit);
      void job.ended.then(release);
      return job;
    } catch (error) {
      release();
      throw error;
    }
  }

  /** Without this, the sandbox's own failure would look like that of the command. */
  async #tryOut(command: Command, plan: SandboxPlan): Promise<void> {
    const job = await this.#confine({ ...command, command: "/bin/sh", args: ["-c", ":"] }, plan, 2000);
    const { failed, summary } = await job.ended;
    if (failed) throw cannotStart(job.output.take().trim() || summary);
    this.#works = true;
  }

  async #confine({ command, args, cwd, env, isReadOnly }: Command, plan: SandboxPlan, byteLimit: number): Promise<Job> {
    if (process.platform === "linux") {
      const all = [...bubblewrapArgs(plan, cwd, isReadOnly), command, ...args];
      return localJob(
        { command: await findBubblewrap(this.#project.env.PATH ?? env.PATH, plan.workspace), args: all, cwd, env },
        byteLimit,
      );
    }
    if (process.platform !== "darwin") throw cannotStart("--sandbox needs Linux or macOS.", "On Windows, use WSL 2.");
    const temp = await realPath(await mkdtemp(join(tmpdir(), "agent-serve-")));
    const all = [...seatbeltArgs(isReadOnly ? { ...plan, readOnly: [plan.workspace] } : plan, temp), command, ...args];
    const own = { ...env, HOME: temp, TMPDIR: temp };
    const job = localJob({ command: "/usr/bin/sandbox-exec", args: all, cwd, env: own }, byteLimit);
    void job.ended.then(() => rm(temp, { recursive: true, force: true })).catch(() => {});
    return job;
  }
}

/** npm puts the workspace's node_modules/.bin on PATH, where a command could leave a `bwrap` of its own. */
async function findBubblewrap(path: string | undefined, workspace: string): Promise<string> {
  for (const program of programsOnPath("bwrap", path)) {
    const real = await realPath(program);
    if (!isInside(workspace, program) && !isInside(workspace, real)) return real;
  }
  throw cannotStart("bwrap is not on PATH.", "Install the package bubblewrap.");
}
