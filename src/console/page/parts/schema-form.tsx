import type { ComponentChildren, TargetedKeyboardEvent, TargetedSubmitEvent, VNode } from "preact";
import { useId, useState } from "preact/hooks";
import type { JsonObject, JsonSchema } from "../../../base/json.ts";
import { messageOf } from "../api.ts";
import { controlName, type Field, fieldsOf, initialText, readFields } from "../form-fields.ts";

interface Props {
  readonly schema: JsonSchema;
  readonly onSubmit: (values: JsonObject) => void;
  /** Its buttons. */
  readonly children: ComponentChildren;
}

export function SchemaForm({ schema, onSubmit, children }: Props): VNode {
  const [problem, setProblem] = useState<string>();
  const fields = fieldsOf(schema);

  function submit(event: TargetedSubmitEvent<HTMLFormElement>): void {
    event.preventDefault();
    try {
      onSubmit(readFields(fields, new FormData(event.currentTarget)));
      setProblem(undefined);
    } catch (error) {
      setProblem(messageOf(error));
    }
  }

  return (
    <form class="schema-form" onSubmit={submit}>
      {fields.map((field) => (
        <FieldRow key={`${field.name} ${initialText(field)}`} field={field} />
      ))}
      {problem && (
        <p class="notice bad" role="alert">
          {problem}
        </p>
      )}
      <div class="actions">{children}</div>
    </form>
  );
}

/** Enter sends, and Shift+Enter breaks the line. */
export function submitOnEnter(event: TargetedKeyboardEvent<HTMLTextAreaElement>): void {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.currentTarget.form?.requestSubmit();
}

const PLACEHOLDERS: Partial<Record<Field["kind"], string>> = { lines: "One on each line", json: "JSON" };

function FieldRow({ field }: { field: Field }): VNode {
  const id = useId();
  const [text, setText] = useState(initialText(field));
  const { name, kind, schema, required, choices } = field;
  const shared = {
    id,
    name: controlName(field),
    required,
    value: text,
    "aria-describedby": schema.description ? `${id}-hint` : undefined,
    onInput: (event: { currentTarget: { value: string } }) => setText(event.currentTarget.value),
  };

  function control(): VNode {
    if (kind === "number") return <input {...shared} type="number" step={schema.type === "integer" ? 1 : "any"} />;
    if (kind !== "choice") {
      const onKeyDown = kind === "text" ? submitOnEnter : undefined;
      return <textarea {...shared} rows={1} placeholder={PLACEHOLDERS[kind]} onKeyDown={onKeyDown} />;
    }
    return (
      <select {...shared}>
        <option value="">Choose…</option>
        {Object.entries(choices).map(([index, { label }]) => (
          <option key={index} value={index}>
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
      {typeof schema.description === "string" && <small id={`${id}-hint`}>{schema.description}</small>}
    </div>
  );
}
