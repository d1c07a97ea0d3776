import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Block } from "../../../messages/messages.ts";
import { download, type Json, messageOf, path, request } from "../api.ts";
import { countText, jsonText, sizeText } from "../format.ts";
import { useAction } from "../state/use-action.ts";
import { Content } from "./content.tsx";
import { Disclosure } from "./controls.tsx";
import { Icon } from "./icon.tsx";
import { Markdown } from "./markdown.tsx";
import { Notice } from "./notices.tsx";
import { Value } from "./value.tsx";

type CitedPlace = NonNullable<Json<"Result">["sources"]>[number];

/** How a run ended: its answer, files and sources, or the cause of its failure. */
export function Result({ run, isStored = true }: { run: Json<"Run">; isStored?: boolean }): VNode | null {
  const { result, state } = run;
  if (!result || state === "cancelled") return null;
  if (state === "failed") return <Notice>{result.answer}</Notice>;
  if (result.error) return <p class="muted">{result.error.message}</p>;
  const { answer, content, structured, files = [], sources = [] } = result;
  // A stored run's files are listed below.
  const isListed = (block: Block): boolean =>
    block.type === "resource_link" ? block.uri.startsWith("agent-serve:") : block.type === "resource" && isStored;
  return (
    <>
      {structured === undefined ? (
        <Markdown text={answer} />
      ) : (
        <figure class="structured">
          <figcaption class="label">Structured output</figcaption>
          <Value value={structured} />
          <Disclosure summary="JSON">
            <pre>{jsonText(structured)}</pre>
          </Disclosure>
        </figure>
      )}
      <Content blocks={content.filter((block) => block.type !== "text" && !(files[0] && isListed(block as Block)))} />
      {isStored && files.length > 0 && <Files runId={run.id} files={files} />}
      {isStored && sources.length > 0 && (
        <ul class="sources" aria-label={countText(sources.length, "source")}>
          {sources.map((source) => (
            <li key={placeOf(source)}>
              <Disclosure
                summary={
                  <>
                    {placeOf(source)} <small>{source.heading}</small>
                  </>
                }
              >
                <Passage run={run} source={source} />
              </Disclosure>
            </li>
          ))}
        </ul>
      )}
    </>
  );
}

function Files({ runId, files }: { runId: string; files: NonNullable<Json<"Result">["files"]> }): VNode {
  const { attempt, problem } = useAction();
  const save = (name: string): unknown => attempt(() => download(path`/runs/${runId}/files/${name}`, name));
  return (
    <div class="files">
      {files.map(({ name, size }) => (
        <button key={name} type="button" class="file" title="Download" onClick={() => save(name)}>
          <Icon name="download" /> {name} <small>{sizeText(size)}</small>
        </button>
      ))}
      <Notice>{problem}</Notice>
    </div>
  );
}

function placeOf({ file, page, line }: CitedPlace): string {
  return `${file}, ${page ? `page ${page}` : `line ${line}`}`;
}

/** As the model was shown it, whatever has become of the file since. */
function Passage({ run, source }: { run: Json<"Run">; source: CitedPlace }): VNode {
  const [text, setText] = useState("Loading…");
  useEffect(() => void findPassage(run, placeOf(source)).catch(messageOf).then(setText), []);
  return <blockquote class="text">{text}</blockquote>;
}

/** The knowledge tools head each passage with its place in brackets. */
async function findPassage({ id, steps }: Json<"Run">, place: string): Promise<string> {
  for (const step of steps.filter(({ kind, name }) => kind === "tool" && /^(search|read)_knowledge$/.test(name))) {
    const { output } = await request<Json<"WholeStep">>(path`/runs/${id}/steps/${step.id}`);
    const found = String(output)
      .split(/^(?=\[.+, (?:page|line) \d+\]|\[To read on: |\[End of the document)/m)
      .filter((part) => part.startsWith(`[${place}]`));
    if (found.length > 0) return found.map((part) => part.slice(part.indexOf("\n")).trim()).join("\n\n");
  }
  return "The record does not have this passage.";
}
