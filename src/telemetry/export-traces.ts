import { setTimeout as sleep } from "node:timers/promises";
import { setGlobalErrorHandler } from "@opentelemetry/core";
import { OTLPTraceExporter as JsonExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { OTLPTraceExporter as ProtobufExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import {
  BasicTracerProvider,
  BatchSpanProcessor,
  ConsoleSpanExporter,
  type SpanExporter,
} from "@opentelemetry/sdk-trace-base";
import { choiceHint, messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { VERSION } from "../base/version.ts";
import type { RunObserver } from "../harness/harness.ts";
import type { Env } from "../project/config/config.ts";
import { traceRuns } from "./trace-runs.ts";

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

/** A collector that is down is retried for longer than a host waits for us to exit. */
const FLUSH_PATIENCE_MS = 3000;

type Table = ReadonlyMap<string, () => SpanExporter | undefined>;

const PROTOCOLS: Table = new Map<string, () => SpanExporter>([
  ["http/protobuf", () => new ProtobufExporter()],
  ["http/json", () => new JsonExporter()],
]);

/** Nothing is registered globally, so a program's own OpenTelemetry set-up is left alone. */
export function exportTraces({ env, log, content }: TracingOptions): Tracing | undefined {
  // The SDK reads the process's environment, which lacks what `.env` says.
  for (const [name, value] of Object.entries(env)) if (name.startsWith("OTEL_") && value) process.env[name] = value;

  // As the specification asks, a setting that is not understood warns, and does not stop the program.
  function pick(table: Table, variable: string, given: string): SpanExporter | undefined {
    const make = table.get(given.trim().toLowerCase());
    if (!make) log.warn(`${variable}: "${given}" is not supported. ${choiceHint(given, [...table.keys()])}`);
    return make?.();
  }
  const protocol = env.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL || env.OTEL_EXPORTER_OTLP_PROTOCOL || "http/protobuf";
  const exporters: Table = new Map([
    ["otlp", () => pick(PROTOCOLS, "OTEL_EXPORTER_OTLP_PROTOCOL", protocol)],
    ["console", () => new ConsoleSpanExporter()],
  ]);
  const spanProcessors = (env.OTEL_TRACES_EXPORTER?.trim() || "otlp").split(",").flatMap((name) => {
    const exporter = pick(exporters, "OTEL_TRACES_EXPORTER", name);
    return exporter ? [new BatchSpanProcessor(exporter)] : [];
  });
  if (spanProcessors.length === 0) return undefined;

  const failed = (error: unknown): void => log.warn(`Traces could not be sent: ${reasonOf(error)}`);
  setGlobalErrorHandler(failed);
  const resource = defaultResource()
    .merge(resourceFromAttributes({ "service.name": "agent-serve", "service.version": VERSION }))
    .merge(detectResources({ detectors: [envDetector] }));
  const provider = new BasicTracerProvider({ resource, spanProcessors });
  return {
    observe: traceRuns(provider.getTracer("agent-serve", VERSION), content),
    close: () => Promise.race([provider.shutdown().catch(failed), sleep(FLUSH_PATIENCE_MS)]),
  };
}

/** A refused connection to a name with several addresses has an empty message. */
function reasonOf(error: unknown): string {
  return error instanceof AggregateError ? error.errors.map(messageOf).join("; ") : messageOf(error);
}
