import type { Log } from "../base/log.ts";
import type { RunObserver } from "../harness/harness.ts";
import type { Env } from "../project/config/config.ts";

export interface TracingOptions {
  readonly env: Env;
  readonly log: Log;
  /** Put tool arguments and results on spans. */
  readonly content: boolean;
}

export interface Tracing {
  readonly observe: RunObserver;
  /** Sends what is left. */
  close(): Promise<void>;
}

/** Loads OpenTelemetry only if the environment says where traces go. */
export async function startTracing(options: TracingOptions): Promise<Tracing | undefined> {
  const { env } = options;
  const named = env.OTEL_TRACES_EXPORTER?.trim().toLowerCase();
  const asked = named || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || env.OTEL_EXPORTER_OTLP_ENDPOINT;
  if (!asked || named === "none" || env.OTEL_SDK_DISABLED?.trim().toLowerCase() === "true") return undefined;
  return (await import("./export-traces.ts")).exportTraces(options);
}
