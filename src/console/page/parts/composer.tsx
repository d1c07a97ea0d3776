import type { TargetedSubmitEvent, VNode } from "preact";
import { useRef } from "preact/hooks";
import type { Json } from "../api.ts";
import { fieldsOf } from "../form-fields.ts";
import { sizeText } from "../format.ts";
import { useAction } from "../state/use-action.ts";
import type { Chat } from "../state/use-chat.ts";
import { useKept } from "../state/use-kept.ts";
import { Icon } from "./icon.tsx";
import { Notice } from "./notices.tsx";
import { SchemaForm, submitOnEnter } from "./schema-form.tsx";

/** Where a person writes to an agent: in a chat, or in a form made from its input schema. */
export function Composer({ agent, chat }: { agent: Json<"Agent">; chat: Chat }): VNode {
  const { name, takes_attachments } = agent;
  const fields = fieldsOf(agent.input_schema).filter((field) => !takes_attachments || field.name !== "attachments");
  const [first, ...others] = fields;
  const isMessage = first?.name === "message" && first.kind === "text" && others.length === 0;
  const hasRules = !isMessage || Object.keys(first.schema).some((key) => key !== "type" && key !== "description");
  const [chosen, choose] = useKept(`mode ${name}`, isMessage ? "Chat" : "Form");
  const mode = hasRules ? chosen : "Chat";
  const [kept, setFiles] = useKept<readonly File[]>(`files ${name}`, [], { inMemory: true });
  const files = takes_attachments ? kept : [];

  const send: Chat["send"] = async (body) => {
    await chat.send({ ...body, attachments: files.length > 0 ? await Promise.all(files.map(dataUri)) : undefined });
    setFiles([]);
  };
  const attach = takes_attachments && <AttachButton onFiles={(more) => setFiles([...files, ...more])} />;

  return (
    <div class="composer">
      {hasRules && (
        <div class="modes">
          <fieldset class="switch" aria-label="How to write">
            {["Form", "Chat"].map((each) => (
              <button key={each} type="button" aria-pressed={each === mode} onClick={() => choose(each)}>
                {each}
              </button>
            ))}
          </fieldset>
          {mode === "Chat" && (
            <small class="caution">Chat skips the input schema: your message is sent as it is, unchecked.</small>
          )}
        </div>
      )}
      {files.length > 0 && (
        <ul class="files" aria-label="Attachments">
          {Object.entries(files).map(([at, file]) => (
            <li key={at} class="file">
              {file.name} <small>{sizeText(file.size)}</small>
              <button
                type="button"
                class="quiet"
                aria-label={`Remove ${file.name}`}
                onClick={() => setFiles(files.filter((other) => other !== file))}
              >
                <Icon name="close" />
              </button>
            </li>
          ))}
        </ul>
      )}
      {mode === "Chat" ? (
        <MessageBox agent={name} attach={attach} onSend={(prompt) => send({ prompt })} />
      ) : (
        <SchemaForm name={`form ${name}`} fields={fields} submit="Run" onSubmit={(input) => send({ input })}>
          {attach}
        </SchemaForm>
      )}
    </div>
  );
}

interface BoxProps {
  readonly agent: string;
  readonly attach: VNode | false;
  readonly onSend: (prompt: string) => Promise<void>;
}

function MessageBox({ agent, attach, onSend }: BoxProps): VNode {
  const [draft, setDraft] = useKept(`draft ${agent}`, "");
  const { attempt, isBusy, problem } = useAction();
  const latest = useRef(draft);
  latest.current = draft;

  function submit(event: TargetedSubmitEvent<HTMLFormElement>): void {
    event.preventDefault();
    const prompt = latest.current;
    if (!prompt.trim()) return;
    void attempt(async () => {
      write("");
      await onSend(prompt).catch((error: unknown) => {
        write([prompt, latest.current].filter(Boolean).join("\n"));
        throw error;
      });
    });
  }

  function write(text: string): void {
    latest.current = text;
    setDraft(text);
  }

  return (
    <>
      <Notice>{problem && `Not sent. ${problem}`}</Notice>
      <form class="message-box" onSubmit={submit}>
        <textarea
          aria-label="Message"
          placeholder="Write a message"
          rows={1}
          value={draft}
          onInput={(event) => write(event.currentTarget.value)}
          onKeyDown={submitOnEnter}
        />
        {attach}
        <button type="submit" class="primary" aria-disabled={isBusy}>
          {problem ? "Retry" : "Send"}
        </button>
      </form>
    </>
  );
}

function AttachButton({ onFiles }: { onFiles: (files: File[]) => void }): VNode {
  return (
    <label class="attach" title="Attach files">
      <Icon name="attach" />
      <input
        type="file"
        multiple
        aria-label="Attach files"
        onChange={({ currentTarget }) => {
          onFiles([...(currentTarget.files ?? [])]);
          currentTarget.value = "";
        }}
      />
    </label>
  );
}

function dataUri(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve(String(reader.result).replace(";base64,", `;name=${encodeURIComponent(file.name)};base64,`));
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}
