import type { VNode } from "preact";

interface Props {
  readonly title: string;
  readonly total: string;
  /** A value that is not known has no bar. */
  readonly bars: readonly { readonly name: string; readonly value: number | undefined }[];
  readonly format: (value: number) => string;
  /** Upright bars along time, in the place of a named row for each. */
  readonly isSeries: boolean;
  readonly limit?: number | undefined;
  readonly look: string;
}

const MOST_ROWS = 8;

/** To a screen reader it is a figure with a total: the table below has every number. */
export function BarChart({ title, total, bars, format, isSeries, limit, look }: Props): VNode {
  const top = bars.reduce((most, { value = 0 }) => Math.max(most, value), limit ?? 0);
  const share = (value = 0): string => `${top && (value / top) * 100}%`;
  const text = (value: number | undefined): string => (value === undefined ? "–" : format(value));
  const ranked = bars.toSorted((a, b) => (b.value ?? 0) - (a.value ?? 0));

  return (
    <figure class={`chart ${look}`}>
      <figcaption>
        <span class="label">{title}</span> <strong>{total}</strong>
      </figcaption>
      {isSeries ? (
        <div class="series" aria-hidden="true">
          <small class="top">{top > 0 && format(top)}</small>
          <div class="columns">
            {bars.map(({ name, value }) => (
              <div key={name} title={`${name}: ${text(value)}`}>
                {Boolean(value) && <span style={{ height: share(value) }} />}
              </div>
            ))}
            {limit !== undefined && (
              <small class="limit" style={{ bottom: share(limit) }}>
                limit {format(limit)} a day
              </small>
            )}
          </div>
          <small>{bars[0]?.name}</small>
          <small>{bars.at(-1)?.name}</small>
        </div>
      ) : (
        <div class="ranks" aria-hidden="true">
          {ranked.slice(0, MOST_ROWS).map(({ name, value }) => (
            <div key={name}>
              <span class="clip">{name}</span>
              <span class="bar">{Boolean(value) && <span style={{ width: share(value) }} />}</span>
              <small>{text(value)}</small>
            </div>
          ))}
          {ranked.length > MOST_ROWS && <small>and {ranked.length - MOST_ROWS} more in the table</small>}
        </div>
      )}
    </figure>
  );
}
