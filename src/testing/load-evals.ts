import { AgentServeError, choiceHint } from "../base/errors.ts";
import type { HarnessOptions } from "../library/api.ts";
import { consoleLog } from "../library/console-log.ts";
import { cardFieldsOf } from "../library/define-agent.ts";

export interface EvalOptions
  extends Pick<HarnessOptions, "agents" | "agentCards" | "workspace" | "configPath" | "env" | "model"> {
  /** Test files or folders, from the workspace. `evals` if unset. */
  readonly files?: string | readonly string[];
  /** As `--mode`. `live` if unset. */
  readonly mode?: "live" | "record" | "replay-tools" | "replay";
  readonly judge?: string;
  readonly filter?: string;
}

export interface Evals {
  /** `run` rejects unless the test passes, with what was expected, what came and the steps. */
  readonly tests: readonly { readonly name: string; readonly run: () => Promise<void> }[];
  close(): Promise<void>;
}

/**
 * The tests of `agent-serve eval`, for vitest or `node:test`. It rejects if a card or a test file has a mistake.
 *
 * ```js
 * const evals = await loadEvals({ agentCards: "agents", mode: "replay" });
 * for (const { name, run } of evals.tests) test(name, run);
 * after(evals.close);
 * ```
 */
export async function loadEvals(options: EvalOptions = {}): Promise<Evals> {
  const {
    files,
    mode = "live",
    judge,
    filter,
    agents = [],
    agentCards = [],
    workspace,
    configPath,
    env,
    model,
  } = options;
  const [{ loadProject }, { formatProblem }, reading, { MODES }, { TestRunner }, { resultOf }, { describeFailure }] =
    await Promise.all([
      import("../project/load-project.ts"),
      import("../project/files/problem.ts"),
      import("../evals/read-tests.ts"),
      import("../evals/modes.ts"),
      import("../evals/test-runner.ts"),
      import("../evals/run-tests.ts"),
      import("../evals/reports/wording.ts"),
    ]);
  // A slip must not make a run that was meant for CI a live one.
  if (!MODES.includes(mode))
    throw new AgentServeError("usage", `"${mode}" is not a mode.`, { hint: choiceHint(String(mode), MODES) });
  const project = await loadProject({
    workspace,
    configPath,
    env,
    model,
    agentCards: [agentCards].flat(),
    definitions: cardFieldsOf(agents),
  });
  if (project.errors.length > 0)
    throw new AgentServeError("invalid_card", project.errors.map(formatProblem).join("\n"));
  const tests = await reading.chosenTests([files ?? []].flat(), project, filter, formatProblem);

  const runner = new TestRunner(project, consoleLog);
  return {
    tests: tests.map((test) => ({
      name: `${test.file}: ${test.description}`,
      async run() {
        const attempt = await runner.attempt(test, { mode, judge });
        if (attempt.status === "passed") return;
        const result = runner.setting.portable.withoutSecrets(resultOf(test, undefined, [attempt]));
        throw new Error(`${test.file}:${test.line}: ${describeFailure(result)}`);
      },
    })),
    close: () => runner.close(),
  };
}
