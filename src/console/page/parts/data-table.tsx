import type { ComponentChildren, VNode } from "preact";

interface Props<Row> {
  readonly label: string;
  readonly rows: readonly Row[];
  /** Each heading, with what a row has under it. */
  readonly columns: Readonly<Record<string, (row: Row) => ComponentChildren>>;
  readonly class?: string;
}

export function DataTable<Row>({ label, rows, columns, class: look = "" }: Props<Row>): VNode {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must be able to reach it
    <section class={`data-table ${look}`} aria-label={label} tabIndex={0}>
      <table>
        <thead>
          <tr>
            {Object.keys(columns).map((name) => (
              <th key={name}>{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {Object.entries(rows).map(([at, row]) => (
            <tr key={at}>
              {Object.entries(columns).map(([name, cell]) => (
                <td key={name}>{cell(row)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
