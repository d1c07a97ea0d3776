import type { ComponentChildren, VNode } from "preact";
import { useEffect, useId, useRef, useState } from "preact/hooks";
import { filtered, type Route } from "../state/route.ts";
import { useAction } from "../state/use-action.ts";
import { Notice } from "./notices.tsx";

interface HeadingProps {
  readonly title: string;
  readonly about?: ComponentChildren;
  /** Its buttons. */
  readonly children?: ComponentChildren;
}

export function Heading({ title, about, children }: HeadingProps): VNode {
  return (
    <div class="heading">
      <div>
        <h1>{title}</h1>
        {about && <p>{about}</p>}
      </div>
      {children && <div class="actions">{children}</div>}
    </div>
  );
}

interface FilterProps {
  readonly route: Route;
  /** Its key in the address. */
  readonly name: string;
  readonly label: string;
}

/** Each option is a value and its label. The first is in force while the address names none. */
export function SelectFilter({ route, name, label, options }: FilterProps & { options: readonly string[][] }): VNode {
  const value = route.query[name] ?? options[0]?.[0];
  const all = options.some(([each]) => each === value) ? options : [...options, [value]];
  return (
    <select
      aria-label={label}
      value={value}
      onChange={({ currentTarget }) => location.replace(filtered({ [name]: currentTarget.value }))}
    >
      {all.map(([each, text = each]) => (
        <option key={each} value={each}>
          {text}
        </option>
      ))}
    </select>
  );
}

const TYPING_MS = 250;

export function TextFilter({ route, name, label }: FilterProps): VNode {
  const applied = route.query[name] ?? "";
  const [typed, setTyped] = useState<string>();
  useEffect(() => {
    if (typed === applied) setTyped(undefined);
    if (typed === undefined || typed === applied) return;
    const timer = setTimeout(() => location.replace(filtered({ [name]: typed })), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed, applied]);
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      maxLength={1000}
      value={typed ?? applied}
      onInput={({ currentTarget }) => setTyped(currentTarget.value)}
    />
  );
}

/** One page at a time, so that the page stays as quick however much is stored. */
export function Pager({ route, next }: { route: Route; next: string | undefined }): VNode | null {
  const { cursor = "" } = route.query;
  // A cursor leads only forward.
  const earlier = useRef(new Map<string, string>()).current;
  if (next) earlier.set(next, cursor);
  const back = earlier.get(cursor);
  if (!cursor && !next) return null;
  const button = (label: string, to: string | undefined): VNode => (
    <button
      type="button"
      aria-disabled={to === undefined}
      onClick={() => to !== undefined && location.assign(filtered({ cursor: to }))}
    >
      {label}
    </button>
  );
  return (
    <nav class="pager" aria-label="Pages">
      {button(cursor && back === undefined ? "Newest" : "Newer", cursor ? (back ?? "") : undefined)}
      {button("Older", next)}
    </nav>
  );
}

interface ConfirmProps {
  readonly label: string;
  readonly question: string;
  readonly onConfirm: () => Promise<unknown>;
}

/** A button for what cannot be undone. */
export function ConfirmButton({ label, question, onConfirm }: ConfirmProps): VNode {
  const id = useId();
  const dialog = useRef<HTMLDialogElement>(null);
  const [isOpen, setOpen] = useState(false);
  const { attempt, problem } = useAction();
  const close = (): void => dialog.current?.close();
  useEffect(() => dialog.current?.showModal(), [isOpen]);
  return (
    <>
      <button type="button" class="small" onClick={() => setOpen(true)}>
        {label}
      </button>
      {isOpen && (
        <dialog ref={dialog} aria-labelledby={id} onClose={() => setOpen(false)}>
          <p id={id}>{question}</p>
          <Notice>{problem}</Notice>
          <div class="actions">
            <button type="button" onClick={close}>
              Keep
            </button>
            <button type="button" class="danger" onClick={() => attempt(() => onConfirm().then(close))}>
              {label}
            </button>
          </div>
        </dialog>
      )}
    </>
  );
}

interface DisclosureProps {
  readonly summary: ComponentChildren;
  readonly children: ComponentChildren;
  readonly class?: string;
}

/** What it holds is neither rendered nor read from the server until it is opened. */
export function Disclosure({ summary, children, class: look }: DisclosureProps): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <details class={look} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>{summary}</summary>
      {isOpen && children}
    </details>
  );
}
