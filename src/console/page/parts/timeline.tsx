import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Json } from "../api.ts";
import { costText, countText, spanText, usageText } from "../format.ts";
import { Disclosure } from "./controls.tsx";
import { Icon } from "./icon.tsx";
import { StepDetails } from "./step-details.tsx";

const GROWTH = 1.25;

interface TimelineRow {
  readonly step: Json<"Step">;
  readonly depth: number;
  readonly previous: Json<"Step"> | undefined;
}

interface Props {
  readonly run: Json<"Run">;
  readonly notes?: Readonly<Record<string, string>> | undefined;
  /** Only so many of the latest steps are shown at first. */
  readonly most?: number;
  readonly isStored?: boolean;
  readonly isChanged?: (step: Json<"Step">) => boolean;
}

/** Each step under the one that began it, with a bar for its place in the run's time. */
export function Timeline({ run, notes, most = Infinity, isStored = true, isChanged }: Props): VNode | null {
  const [isWhole, setWhole] = useState(false);
  const drawn = useRef(new Map<string, { look: string; node: VNode }>()).current;
  const rows = rowsOf(run.steps);
  if (rows.length === 0) return null;
  const hidden = isWhole ? 0 : Math.max(0, rows.length - most);
  const start = Date.parse(run.steps[0]?.started_at ?? run.created_at);
  const elapsed = Math.max(1, Date.parse(run.updated_at) - start);
  // A run that goes on leaves room for its open steps. That grows in leaps, as each one moves every bar.
  const span = run.result ? elapsed : GROWTH ** Math.ceil(Math.log(elapsed) / Math.log(GROWTH) + 0.5);
  const offset = (time: string | undefined): string | undefined => time && String(Date.parse(time) - start);
  const isPriced = rows.some(({ step }) => step.usage?.cost_usd !== undefined);

  /** Preact skips a node that it has rendered before, so a long run pays only for the steps that change. */
  function row(of: TimelineRow): VNode {
    const { step, previous } = of;
    const own = [step.state, step.ended_at, notes?.[step.id], isAsking(run, step), isChanged?.(step), previous?.state];
    const look = [...own, run.id, run.result && run.state, isPriced].join();
    const known = drawn.get(step.id);
    const node = known?.look === look ? known.node : draw(of);
    drawn.set(step.id, { look, node });
    return node;
  }

  function draw({ step, depth, previous }: TimelineRow): VNode {
    const { id, kind, name, input, output, usage, started_at, ended_at } = step;
    const note = notes?.[id];
    const state = step.state === "running" && isAsking(run, step) ? "waiting" : step.state;
    const said = output && !run.result?.answer.startsWith(output.slice(0, 120)) && output.slice(0, 120);
    const preview = state === "running" && note ? note.slice(-80) : input ? previewOf(input) : said;
    const summary = (
      <>
        <span class="what" style={{ paddingLeft: `${depth}rem` }}>
          <Icon name={kind} />
          <span class="name clip">{name}</span>
          {state === "failed" && <span class="state failed">{run.state === "cancelled" ? "stopped" : state}</span>}
          {isChanged?.(step) && <span class="state changed">differs</span>}
          <span class="preview clip">{preview}</span>
        </span>
        <span class="figure tokens">{usage && usageText(usage)}</span>
        {isPriced && <span class="figure cost">{usage?.cost_usd !== undefined && costText(usage.cost_usd)}</span>}
        <span class="track">
          <span style={{ "--from": offset(started_at), "--to": offset(ended_at) }} />
        </span>
        <span class="figure time">{ended_at ? spanText(started_at, ended_at) : state}</span>
      </>
    );
    return (
      <li key={id} class={`step ${kind} ${state}`}>
        <Disclosure summary={summary}>
          <StepDetails runId={isStored ? run.id : undefined} step={step} previous={previous} note={note} />
        </Disclosure>
      </li>
    );
  }

  return (
    <div class="timeline" style={{ "--span": String(span) }}>
      {hidden > 0 && (
        <button type="button" class="link" onClick={() => setWhole(true)}>
          Show {countText(hidden, "earlier step")}
        </button>
      )}
      <ol aria-label="Steps">{rows.slice(hidden).map(row)}</ol>
    </div>
  );
}

function rowsOf(steps: readonly Json<"Step">[]): TimelineRow[] {
  const children = new Map<string | undefined, Json<"Step">[]>();
  for (const step of steps) {
    if (!children.has(step.parent_id)) children.set(step.parent_id, []);
    children.get(step.parent_id)?.push(step);
  }
  const lastAsked = new Map<string, Json<"Step">>();
  const below = (parent: Json<"Step">, depth: number): TimelineRow[] =>
    (children.get(parent.id) ?? []).flatMap((step) => {
      // The row of the tool already names this agent.
      if (step.kind === "agent" && parent.name === `agent__${step.name}`) return below(step, depth);
      const previous = step.kind === "model" ? lastAsked.get(step.agent) : undefined;
      if (step.kind === "model") lastAsked.set(step.agent, step);
      return [{ step, depth, previous }, ...below(step, depth + 1)];
    });
  return steps[0] ? below(steps[0], 0) : [];
}

function isAsking({ questions }: Json<"Run">, step: Json<"Step">): boolean {
  return questions.some(({ id }) => id.startsWith(`${step.id}.`));
}

function previewOf(input: Record<string, unknown>): string {
  return Object.values(input)
    .map((value) => (typeof value === "string" ? value : JSON.stringify(value)).slice(0, 120))
    .join(", ");
}
