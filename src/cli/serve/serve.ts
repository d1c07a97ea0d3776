import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { createHarness } from "../../harness/create-harness.ts";
import type { Harness } from "../../harness/harness.ts";
import { logRuns } from "../../telemetry/log-runs.ts";
import { startTracing } from "../../telemetry/start-tracing.ts";
import type { Closable } from "../../tools/tool.ts";
import type { Invocation } from "../invocation.ts";
import { openProject, projectOptions } from "../open-project.ts";
import { runsCommand } from "../own-command.ts";
import { namedStore } from "../with-harness.ts";
import { clientWorkspaceFinder } from "./client-workspace.ts";
import { watchLifetime } from "./lifetime.ts";
import type { Reloading } from "./reloading.ts";
import { stdioEndpoint } from "./stdio-endpoint.ts";
import { chooseTransports } from "./transports.ts";

const CLOSE_PATIENCE_MS = 10_000;

export async function serve(invocation: Invocation): Promise<number> {
  const { flags, log } = invocation;
  const { stdio, onPort, scope } = chooseTransports(flags, invocation.operands);
  const source = projectOptions(invocation);
  const findClientWorkspace = flags.clientWorkspace ? clientWorkspaceFinder() : undefined;
  if (flags.clientWorkspace && source.workspace === undefined) {
    log.warn("With no --workspace, cards and config are read from the folder that the client started us in.");
  }
  const project = await openProject(source, log);

  let reloading: Reloading | undefined;
  const lifetime = watchLifetime(log, flags.reload ? () => reloading?.reload() : undefined);
  const endpoint = stdio
    ? await stdioEndpoint(stdio, invocation, lifetime)
    : (await import("./port-endpoint.ts")).portEndpoint(onPort, flags);
  const content = flags.logContent === true;
  const tracing = await startTracing({ env: project.env, log, content });
  const observers = [logRuns(log, { content, steps: flags.verbose === true }), endpoint.observer, tracing?.observe];
  const harness = createHarness({
    project,
    log,
    scope,
    store: namedStore(flags, project),
    runsCommand: runsCommand(invocation, project),
    record: flags.record,
    resume: flags.resume,
    adoptRuns: true,
    copiesFiles: stdio !== undefined,
    idleTimeoutSeconds: flags.idleTimeout,
    retentionSeconds: flags.retention,
    maxRuns: flags.maxRuns,
    maxQueued: flags.maxQueued,
    rateLimit: flags.rateLimit,
    spendLimit: flags.spendLimit,
    admins: flags.admins,
    auditRetentionSeconds: flags.auditRetention,
    observers: observers.filter((observer) => observer !== undefined),
  });
  const reloads = flags.reload || stdio?.reloads;
  if (reloads || flags.watch) {
    reloading = (await import("./reloading.ts")).startReloading(harness, source, invocation);
  }

  let served: Closable | undefined;
  try {
    const stoppedEarly = await Promise.race([harness.start(), lifetime.stopped]);
    if (!stoppedEarly) {
      const { name = "agent-serve", conversations, detachAfter: detachAfterSeconds, publish, maxResultChars } = flags;
      const reload = reloads ? reloading?.reload : undefined;
      served = await endpoint.open({
        harness,
        log,
        name,
        conversations,
        detachAfterSeconds,
        publish,
        maxResultChars,
        findClientWorkspace,
        reload,
      });
    }
    const { reason, drain, failed } = await lifetime.stopped;
    const seconds = drain ? (flags.drainTimeout ?? endpoint.drainSeconds) : 0;
    log.info(`Stopping on ${reason}${describeWait(harness, seconds)}`);
    await Promise.race([harness.drain(seconds), lifetime.hurried]);
    return failed ? 1 : 0;
  } finally {
    // Callers hear how their runs ended before the fronts close.
    const steps = [reloading, { close: () => harness.drain(0) }, served, harness, tracing];
    await Promise.race([closeInTurn(steps, log), sleep(CLOSE_PATIENCE_MS)]);
  }
}

async function closeInTurn(steps: readonly (Closable | undefined)[], log: Log): Promise<void> {
  for (const step of steps) {
    try {
      await step?.close();
    } catch (error) {
      log.error(`While stopping: ${messageOf(error)}`);
    }
  }
}

function describeWait(harness: Harness, seconds: number): string {
  const { running, queued } = harness.stats();
  return seconds > 0 && running + queued > 0 ? `, after up to ${seconds} s for ${running + queued} in progress` : "";
}
