import type { VNode } from "preact";
import { type Json, path, request } from "../api.ts";
import { countText, jsonText, tokensText } from "../format.ts";
import { isReload, useSession } from "../state/session.ts";
import { useResource } from "../state/use-resource.ts";
import { LongText } from "./content.tsx";
import { ConfirmButton, Disclosure } from "./controls.tsx";
import { Pending } from "./notices.tsx";
import { Workflow } from "./workflow.tsx";

type Details = Json<"AgentDetails">;

/** What the agent's model sees. */
export function CardPanel({ name }: { name: string }): VNode {
  const details = useResource<Details>(path`/agents/${name}`, { isOutdatedBy: isReload });
  const { warnings } = useSession().server;
  const own = warnings.filter(({ file }) => file === details.data?.source);
  const others = warnings.filter((warning) => !own.includes(warning));
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must be able to reach it
    <section class="card-panel" aria-label="Card" tabIndex={0}>
      {own.length > 0 && <div class="notice warning">{own.map(CardProblem)}</div>}
      {details.data ? <Card details={details.data} /> : <Pending of={details} />}
      <Memory agent={name} />
      {others.length > 0 && (
        <Disclosure summary={`${countText(others.length, "warning")} in other files`}>
          <div class="notice warning">{others.map(CardProblem)}</div>
        </Disclosure>
      )}
    </section>
  );
}

export function CardProblem({ file, line, message, hint }: Json<"Server">["errors"][number]): VNode {
  return (
    <p key={`${file}:${line}:${message}`}>
      {file && <code title={file}>{[fileName(file), line].filter(Boolean).join(":")}</code>} {message} {hint}
    </p>
  );
}

function fileName(source: string | undefined): string | undefined {
  return source?.split(/[\\/]/).at(-1);
}

function Card({ details }: { details: Details }): VNode {
  const { problems, description, model, tools, members, instruction, source, input_schema, output_schema } = details;
  return (
    <>
      {problems.map((problem) => (
        <p key={problem} class="notice warning">
          {problem}
        </p>
      ))}
      {model && (
        <section>
          <h2 class="label">Model</h2>
          <code>{model}</code>
        </section>
      )}
      {members.length + tools.length > 0 && (
        <section>
          <h2 class="label">Workflow</h2>
          <Workflow details={details} />
        </section>
      )}
      {tools.length > 0 && <Tools tools={tools} />}
      <section>
        <h2 class="label">
          Card <span title={source}>{fileName(source)}</span>
        </h2>
        <LongText text={description} />
        {instruction && <pre>{instruction}</pre>}
        {Object.entries({ "Input schema": input_schema, "Output schema": output_schema }).map(
          ([label, schema]) =>
            schema && (
              <details key={label}>
                <summary>{label}</summary>
                <pre>{jsonText(schema)}</pre>
              </details>
            ),
        )}
      </section>
    </>
  );
}

function Tools({ tools }: Pick<Details, "tools">): VNode {
  return (
    <section>
      <h2 class="label">
        Tools <span>{tokensText(tools.reduce((sum, { tokens }) => sum + tokens, 0))} a call</span>
      </h2>
      {tools.map(({ name, description, tokens, input_schema }) => (
        <details key={name} class="tool-row">
          <summary>
            <code>{name}</code> <small>{tokensText(tokens)}</small>
            <small class="about">{description}</small>
          </summary>
          <pre>{jsonText(input_schema)}</pre>
        </details>
      ))}
    </section>
  );
}

function Memory({ agent }: { agent: string }): VNode | null {
  const route = path`/agents/${agent}/memory`;
  const { data } = useResource<Json<"Memory">>(route, {
    isOutdatedBy: (news) => (news.type === "run" ? news.run.state === "completed" : news.type !== "delta"),
  });
  if (!data || (!data.scope && data.files.length === 0)) return null;
  const absence =
    data.scope === "shared"
      ? "All callers share this memory. The operator reads it with agent-serve memory."
      : "It remembers nothing of you yet.";
  return (
    <section aria-label="Memory">
      <h2 class="label">Memory</h2>
      {data.files.map(({ path, text, workspace }) => (
        <Disclosure
          key={`${workspace} ${path}`}
          summary={
            <>
              <code>{path}</code> <small>{workspace}</small>
            </>
          }
        >
          <pre>{text}</pre>
        </Disclosure>
      ))}
      {data.files.length === 0 ? (
        <p class="muted">{absence}</p>
      ) : (
        <ConfirmButton
          label="Clear memory"
          question={`Clear all that ${agent} remembers of you? This cannot be undone.`}
          onConfirm={() => request(route, { method: "DELETE" })}
        />
      )}
    </section>
  );
}
