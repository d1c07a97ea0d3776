import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { HarnessStats, RunObserver } from "../harness/harness.ts";
import type { Step } from "../run/view.ts";

export interface Metrics {
  readonly observe: RunObserver;
  /** Prometheus's text format. */
  report(stats: HarnessStats): Promise<string>;
}

const buckets = [0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900];

/** Labels hold only what the operator named: a caller or a model could make up values without end. */
export function createMetrics(): Metrics {
  const registry = new Registry();
  const named = (name: string, help: string, ...labelNames: string[]) => ({
    name: name.startsWith("process_") ? name : `agent_serve_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const timer = (...args: Parameters<typeof named>): Histogram => new Histogram({ ...named(...args), buckets });

  const runs = new Counter(named("runs_total", "Runs that ended.", "agent", "front", "state"));
  const failures = new Counter(named("run_failures_total", "Failed runs, by cause.", "agent", "code"));
  const tokens = new Counter(
    named(
      "tokens_total",
      "Tokens. Those read from the cache and written to it count as input too.",
      "agent",
      "model",
      "type",
    ),
  );
  const cost = new Counter(named("cost_usd_total", "What the model calls with a known price cost.", "agent", "model"));
  const runTime = timer("run_duration_seconds", "From a run's arrival to its end.", "agent");
  const modelTime = timer("model_call_duration_seconds", "Model calls, with their retries.", "model", "state");
  const toolTime = timer("tool_call_duration_seconds", "Tool calls.", "source", "state");
  const gauges = {
    running: new Gauge(named("runs_running", "Runs at work.")),
    queued: new Gauge(named("runs_queued", "Runs that wait for their turn.")),
    waiting: new Gauge(named("runs_waiting", "Runs that wait for a person.")),
    sessions: new Gauge(named("sessions", "Live sessions.")),
  };
  const upstreamUp = new Gauge(named("upstream_up", "1 if the upstream answered when last used, else 0.", "server"));
  const connections = new Gauge(named("upstream_connections", "Open connections to an upstream.", "server"));
  const memory = new Gauge(named("process_resident_memory_bytes", "Resident memory."));
  const cpu = new Counter(named("process_cpu_seconds_total", "User and system CPU time."));

  function stepEnded({ kind, agent, name: model, source = "none", state, startedAt, endedAt, usage }: Step): void {
    const seconds = ((endedAt ?? startedAt) - startedAt) / 1000;
    if (kind === "tool") toolTime.observe({ source, state }, seconds);
    if (kind !== "model") return;
    modelTime.observe({ model, state }, seconds);
    if (!usage) return;
    const amounts = {
      input: usage.inputTokens,
      output: usage.outputTokens,
      cached: usage.cachedTokens ?? 0,
      cache_write: usage.cacheWriteTokens ?? 0,
    };
    if (usage.costUsd) cost.inc({ agent, model }, usage.costUsd);
    for (const [type, amount] of Object.entries(amounts)) if (amount > 0) tokens.inc({ agent, model, type }, amount);
  }

  return {
    observe: ({ agent, front, createdAt }) => ({
      onEvent(event) {
        if (event.type === "step" && event.step.state !== "running") stepEnded(event.step);
        if (event.type !== "finished") return;
        const { state, error } = event.result;
        runs.inc({ agent, front, state });
        runTime.observe({ agent }, (Date.now() - createdAt) / 1000);
        if (state === "failed") failures.inc({ agent, code: error?.code ?? "internal" });
      },
    }),

    report(stats) {
      for (const name of ["running", "queued", "waiting", "sessions"] as const) gauges[name].set(stats[name]);
      for (const metric of [upstreamUp, connections, cpu]) metric.reset();
      for (const { name: server, state, connections: open } of stats.upstreams) {
        connections.set({ server }, open);
        if (state !== "unused") upstreamUp.set({ server }, state === "up" ? 1 : 0);
      }
      const { user, system } = process.cpuUsage();
      cpu.inc((user + system) / 1e6);
      memory.set(process.memoryUsage.rss());
      return registry.metrics();
    },
  };
}
