import type { ComponentChildren, VNode } from "preact";
import type { Resource } from "../state/use-resource.ts";

/** Something that went wrong, if anything did. */
export function Notice({ children }: { children: ComponentChildren }): VNode | null {
  return children ? (
    <div class="notice bad" role="alert">
      {children}
    </div>
  ) : null;
}

interface EmptyProps {
  readonly title: string;
  readonly children: ComponentChildren;
  /** The view has no other heading. */
  readonly isPage?: boolean;
}

export function Empty({ title, children, isPage }: EmptyProps): VNode {
  return (
    <div class="empty">
      {isPage ? <h1>{title}</h1> : <h2>{title}</h2>}
      <p>{children}</p>
    </div>
  );
}

/** Stands in for data that is not there, so that nothing looks empty while it loads or fails. */
export function Pending({ of: { error } }: { of: Resource<unknown> }): VNode {
  return <div class="pending">{error ? <Notice>{error.message}</Notice> : <p class="muted loading">Loading…</p>}</div>;
}
