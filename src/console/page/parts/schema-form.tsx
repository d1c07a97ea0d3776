import type { ComponentChildren, TargetedKeyboardEvent, TargetedSubmitEvent, VNode } from "preact";
import { useEffect, useId, useRef, useState } from "preact/hooks";
import type { JsonObject } from "../../../base/json.ts";
import { messageOf } from "../api.ts";
import { type FormField, type FormTexts, faultsIn, readFields, textOf } from "../form-fields.ts";
import { useAction } from "../state/use-action.ts";
import { useKept } from "../state/use-kept.ts";
import { Notice } from "./notices.tsx";

interface Props {
  /** What has been typed is kept under this. */
  readonly name: string;
  readonly fields: readonly FormField[];
  /** A refusal is shown at the fields that it names. */
  readonly onSubmit: (values: JsonObject) => Promise<void>;
  readonly submit: string;
  readonly isInert?: boolean;
  /** Its other buttons. */
  readonly children?: ComponentChildren;
}

export function SchemaForm({ name, fields, onSubmit, submit, isInert, children }: Props): VNode {
  const form = useRef<HTMLFormElement>(null);
  const [texts, setTexts] = useKept<FormTexts>(name, {});
  const [faults, setFaults] = useState<ReadonlyMap<string, string>>(new Map());
  const { attempt, isBusy, problem } = useAction();
  const [refusals, setRefusals] = useState(0);
  useEffect(() => form.current?.querySelector<HTMLElement>("[aria-invalid=true]")?.focus(), [refusals]);

  function refuse(found: ReadonlyMap<string, string>): void {
    setFaults(found);
    setRefusals((count) => count + 1);
  }

  function onFormSubmit(event: TargetedSubmitEvent<HTMLFormElement>): void {
    event.preventDefault();
    if (isInert) return;
    void attempt(async () => {
      const read = readFields(fields, texts);
      refuse(read.faults);
      if (read.faults.size > 0) return;
      await onSubmit(read.values).catch((error: unknown) => {
        const { faults, rest } = faultsIn(messageOf(error), fields);
        refuse(faults);
        if (rest) throw new Error(rest);
      });
    });
  }

  function change(field: FormField, text: string): void {
    setTexts({ ...texts, [field.name]: text });
    setFaults(new Map([...faults].filter(([name]) => name !== field.name)));
  }

  return (
    <form class="schema-form" ref={form} noValidate onSubmit={onFormSubmit}>
      {fields.map((field) => (
        <FieldRow
          key={field.name}
          field={field}
          text={textOf(field, texts)}
          fault={faults.get(field.name)}
          onText={(text) => change(field, text)}
        />
      ))}
      <Notice>{problem}</Notice>
      <div class="actions">
        {children}
        <button type="submit" class="primary" aria-disabled={isBusy || isInert}>
          {submit}
        </button>
      </div>
    </form>
  );
}

/** Enter sends, and Shift+Enter breaks the line. */
export function submitOnEnter(event: TargetedKeyboardEvent<HTMLTextAreaElement>): void {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!event.repeat) event.currentTarget.form?.requestSubmit();
}

const PLACEHOLDERS: Partial<Record<FormField["kind"], string>> = { lines: "One on each line", json: "JSON" };

interface RowProps {
  readonly field: FormField;
  readonly text: string;
  readonly fault: string | undefined;
  readonly onText: (text: string) => void;
}

function FieldRow({ field: { name, kind, schema, required, choices }, text, fault, onText }: RowProps): VNode {
  const id = useId();
  const shared = {
    ...{ id, required, value: text },
    "aria-invalid": fault !== undefined,
    "aria-describedby": `${id}-fault ${id}-hint`,
    onInput: (event: { currentTarget: { value: string } }) => onText(event.currentTarget.value),
  };

  function control(): VNode {
    // A control for numbers would pass off what it cannot read as empty.
    if (kind === "number") return <input {...shared} autocomplete="off" />;
    if (kind !== "choice") {
      const onKeyDown = kind === "text" ? submitOnEnter : undefined;
      return <textarea {...shared} rows={1} placeholder={PLACEHOLDERS[kind]} onKeyDown={onKeyDown} />;
    }
    const options = new Map([
      ["", "Choose…"],
      ...choices.map(({ value, label }) => [JSON.stringify(value), label] as const),
    ]);
    if (!options.has(text)) options.set(text, `${text} (no longer a choice)`);
    return (
      <select {...shared}>
        {[...options].map(([value, label]) => (
          <option key={value} value={value}>
            {label}
          </option>
        ))}
      </select>
    );
  }

  return (
    <div class="field">
      <label for={id}>
        {String(schema.title ?? name)} {!required && <small>optional</small>}
      </label>
      {control()}
      {fault && (
        <small id={`${id}-fault`} class="fault" role="alert">
          {fault}
        </small>
      )}
      {typeof schema.description === "string" && <small id={`${id}-hint`}>{schema.description}</small>}
    </div>
  );
}
