import type { VNode } from "preact";
import { isJsonObject, type JsonObject } from "../../../base/json.ts";
import { visibleText } from "../../../base/text.ts";

const DEEPEST = 5;
const MOST_COLUMNS = 6;

/** JSON for people: objects as lists of fields, and lists of flat objects as tables. */
export function Value({ value, depth = 0 }: { value: unknown; depth?: number }): VNode {
  if (typeof value === "string") return <span class="text">{visibleText(value)}</span>;
  if (typeof value !== "object" || value === null || depth > DEEPEST || Object.keys(value).length === 0) {
    return <code class="literal">{visibleText(JSON.stringify(value) ?? "")}</code>;
  }
  if (Array.isArray(value) && value.every(isFlatObject)) {
    const columns = [...new Set(value.flatMap(Object.keys))];
    if (columns.length <= MOST_COLUMNS) return <Table rows={value} columns={columns} />;
  }
  const entries = Object.entries(value);
  if (Array.isArray(value)) {
    return (
      <ul class="items">
        {entries.map(([index, item]) => (
          <li key={index}>
            <Value value={item} depth={depth + 1} />
          </li>
        ))}
      </ul>
    );
  }
  return (
    <dl class="fields">
      {entries.map(([name, item]) => (
        <div key={name}>
          <dt>{visibleText(name)}</dt>
          <dd>
            <Value value={item} depth={depth + 1} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

function isFlatObject(value: unknown): value is JsonObject {
  return isJsonObject(value) && Object.values(value).every((item) => typeof item !== "object" || item === null);
}

function Table({ rows, columns }: { rows: readonly JsonObject[]; columns: readonly string[] }): VNode {
  return (
    <table>
      <thead>
        <tr>
          {columns.map((column) => (
            <th key={column}>{visibleText(column)}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {Object.entries(rows).map(([index, row]) => (
          <tr key={index}>
            {columns.map((column) => (
              <td key={column}>
                <Value value={row[column]} />
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
