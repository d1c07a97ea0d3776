import type { Tracing, TracingOptions } from "./export-traces.ts";

/** Loads OpenTelemetry only if the environment says where traces go. */
export async function startTracing(options: TracingOptions): Promise<Tracing | undefined> {
  const { env } = options;
  const named = env.OTEL_TRACES_EXPORTER?.trim().toLowerCase();
  const asked = named || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || env.OTEL_EXPORTER_OTLP_ENDPOINT;
  if (!asked || named === "none" || env.OTEL_SDK_DISABLED?.trim().toLowerCase() === "true") return undefined;
  return (await import("./export-traces.ts")).exportTraces(options);
}
