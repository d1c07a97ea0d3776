import type { VNode } from "preact";
import type { Message } from "../../../messages/messages.ts";
import { type Json, path } from "../api.ts";
import { countText, jsonText, numberText } from "../format.ts";
import { type Resource, useResource } from "../state/use-resource.ts";
import { Content, LongText } from "./content.tsx";
import { Disclosure } from "./controls.tsx";
import { Pending } from "./notices.tsx";
import { Value } from "./value.tsx";

/** The input of a model's step. An agent's has only `messages`. */
interface Sent {
  readonly instruction?: string;
  readonly messages?: readonly Message[];
  readonly tools?: readonly { readonly name: string }[];
}

/** The state is in the route, so that a step is read again when it ends. */
export function useWholeStep(runId: string | undefined, step: Json<"Step"> | undefined): Resource<Json<"WholeStep">> {
  return useResource(runId && step && path`/runs/${runId}/steps/${step.id}?state=${step.state}`);
}

interface Props {
  /** Unset for a run that is not stored. */
  readonly runId: string | undefined;
  readonly step: Json<"Step">;
  /** The model call that the same agent made before this one. */
  readonly previous: Json<"Step"> | undefined;
  readonly note: string | undefined;
}

export function StepDetails({ runId, step, previous, note }: Props): VNode {
  const whole = useWholeStep(runId, step);
  const before = useWholeStep(runId, previous);
  if (runId && !whole.data && !whole.error) return <Pending of={whole} />;
  const { kind, name, agent, source, usage } = step;
  const { input, output, content }: Json<"WholeStep"> = whole.data ?? step;
  const cached = usage?.cached_tokens ? `, ${numberText(usage.cached_tokens)} of them cached` : "";
  const tokens =
    usage && `${numberText(usage.input_tokens)} tokens in${cached}, ${numberText(usage.output_tokens)} out`;
  const gap = !runId
    ? "This run is not stored, so only the start of each result is here."
    : (whole.error?.message ?? (!input && "The text of this step was not recorded. The setting is --record."));

  return (
    <div class="step-details">
      <small>{[name, kind !== "agent" && `called by ${agent}`, source, tokens].filter(Boolean).join(" · ")}</small>
      {gap && <p class="muted">{gap}</p>}
      {input && <p class="label">{kind === "tool" ? "arguments" : "sent"}</p>}
      {input && kind === "tool" && <Value value={input} />}
      {input &&
        kind !== "tool" &&
        (previous && !before.data ? <Pending of={before} /> : <Request sent={input} last={before.data?.input} />)}
      {note && <p class="label">notes</p>}
      {note && <LongText text={note} />}
      {(output || content) && <p class="label">{kind === "model" ? "reply" : "result"}</p>}
      {typeof output === "object" ? (
        <MessageView message={output as unknown as Message} />
      ) : content ? (
        <Content blocks={content} />
      ) : (
        output && <LongText text={output} />
      )}
    </div>
  );
}

/** What the last request also had is folded away, and the rest is marked. */
function Request({ sent, last }: { sent: Sent; last: Sent | undefined }): VNode {
  const { instruction, messages = [], tools = [], ...settings } = sent;
  const same = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);
  const firstNew = messages.findIndex((message, at) => !same(message, last?.messages?.[at]));
  const known = messages.slice(0, firstNew < 0 ? undefined : firstNew);
  const mark = (part: keyof Sent): VNode | undefined =>
    last && (same(sent[part], last[part]) ? <small>unchanged</small> : <span class="state changed">changed</span>);
  const rows = (list: readonly Message[], isNew: boolean): VNode[] =>
    Object.entries(list).map(([at, message]) => <MessageView key={at} message={message} isNew={isNew} />);

  return (
    <>
      {instruction && last && (
        <Disclosure summary={<>Instruction {mark("instruction")}</>}>
          <LongText text={instruction} />
        </Disclosure>
      )}
      {instruction && !last && (
        <div class="message">
          <small>instruction</small>
          <LongText text={instruction} />
        </div>
      )}
      {tools.length > 0 && (
        <Disclosure
          summary={
            <>
              {countText(tools.length, "tool")} {mark("tools")}
            </>
          }
        >
          <pre>{jsonText(tools)}</pre>
        </Disclosure>
      )}
      {Object.keys(settings).length > 0 && (
        <Disclosure summary="Settings">
          <pre>{jsonText(settings)}</pre>
        </Disclosure>
      )}
      {known.length > 0 && (
        <Disclosure
          summary={
            <>
              {countText(known.length, "earlier message")} <small>unchanged</small>
            </>
          }
        >
          {rows(known, false)}
        </Disclosure>
      )}
      {rows(messages.slice(known.length), last !== undefined)}
    </>
  );
}

function MessageView({ message, isNew }: { message: Message; isNew?: boolean }): VNode {
  return (
    <div class={isNew ? "message new" : "message"}>
      <small>
        {message.role} {message.role === "tool" && `${message.name} ${message.isError ? "failed" : ""}`}
        {isNew && <span class="state changed">new</span>}
      </small>
      <Content blocks={message.content} />
      {message.role === "assistant" &&
        message.toolCalls?.map(({ id, name, arguments: given, malformed, exactJson }) => (
          <code key={id}>
            <LongText text={`${name} ${malformed ?? exactJson ?? JSON.stringify(given)}`} />
          </code>
        ))}
    </div>
  );
}
