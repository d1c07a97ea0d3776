import {
  type Context,
  defaultTextMapGetter,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  type Span,
  SpanStatusCode,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import type { RunObserver } from "../harness/harness.ts";
import type { RunResult } from "../run/record.ts";
import type { Step } from "../run/view.ts";
import { causeOf } from "./log-runs.ts";
import { callSpan, endAttributes, type SpanPlan, stepSpans } from "./span-conventions.ts";

/** Spans are made from a run's events, with explicit parents, so no context has to follow the code around. */
export function traceRuns(tracer: Tracer, content: boolean): RunObserver {
  const propagator = new W3CTraceContextPropagator();

  return (run, carrier) => {
    const start = ({ name, kind, attributes }: SpanPlan, parent: Context, startTime: number): Span =>
      tracer.startSpan(name, { kind, attributes, startTime }, parent);
    const caller = propagator.extract(ROOT_CONTEXT, carrier ?? {}, defaultTextMapGetter);
    const call = start(callSpan(run), caller, Date.now());
    /** The spans of each step in progress, outermost first. */
    const open = new Map<string, Span[]>();
    const inside = (stepId: string | undefined): Context =>
      trace.setSpan(ROOT_CONTEXT, open.get(stepId ?? "")?.at(-1) ?? call);

    function begin(step: Step): Span[] {
      const spans: Span[] = [];
      let parent = inside(step.parentId);
      for (const plan of stepSpans(step)) {
        const span = start(plan, parent, step.startedAt);
        spans.push(span);
        parent = trace.setSpan(ROOT_CONTEXT, span);
      }
      open.set(step.id, spans);
      return spans;
    }

    function onStep(step: Step): void {
      const spans = open.get(step.id) ?? begin(step);
      if (step.state === "running") return;
      open.delete(step.id);
      spans[0]?.setAttributes(endAttributes(step, content));
      for (const span of spans) {
        if (step.state === "failed") fail(span, `${step.kind}_error`, content ? step.output : undefined);
        span.end(step.endedAt);
      }
    }

    function finish(result: RunResult): void {
      for (const span of [...open.values()].flat()) span.end();
      open.clear();
      call.setAttribute("agent_serve.run.state", result.state);
      if (result.state === "failed") fail(call, result.error?.code ?? "internal", causeOf(result, content));
      call.end(Date.now());
    }

    return {
      onEvent(event) {
        if (event.type === "step") onStep(event.step);
        else if (event.type === "retry") open.get(event.stepId)?.[0]?.addEvent("retry");
        else if (event.type === "question") call.addEvent("question", { kind: event.question.kind });
        else if (event.type === "answered") call.addEvent("answered");
        else if (event.type === "finished") finish(event.result);
      },
      traceOf(stepId) {
        const headers: Record<string, string> = {};
        propagator.inject(inside(stepId), headers, defaultTextMapSetter);
        return headers;
      },
    };
  };
}

function fail(span: Span, type: string, message: string | undefined): void {
  span.setAttribute("error.type", type).setStatus({ code: SpanStatusCode.ERROR, message });
}
