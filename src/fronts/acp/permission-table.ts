export type Permission = "allow_always" | "reject_always";

export interface ToolRef {
  readonly tool: string;
  readonly source: string;
}

export interface PermissionRow {
  /** The first two cells. */
  readonly key: string;
  readonly permission: Permission;
}

export const TABLE_HEAD = `Edit or delete rows as you like. A permission is allow_always or reject_always.

| Server | Tool | Permission |
| --- | --- | --- |
`;

const UPSTREAM = "upstream:";

const FAST_AGENT_KEYS = new Map([
  ["acp_terminal | execute", "(builtin) | execute"],
  ["acp_filesystem | read_text_file", "(builtin) | read_file"],
  ["acp_filesystem | write_text_file", "(builtin) | write_file"],
]);

/** A source that is no server stands in brackets. A server's name is escaped, so that it cannot pass for one. */
export function keyOf({ tool, source }: ToolRef): string {
  if (!source.startsWith(UPSTREAM)) return `(${source}) | ${tool}`;
  const server = source.slice(UPSTREAM.length);
  const cell = server.replace(/[%|`(\r\n]|^\s|\s$/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
  return `${cell} | ${tool.startsWith(`${server}__`) ? tool.slice(server.length + 2) : tool}`;
}

export function lineOf({ key, permission }: PermissionRow): string {
  return `| ${key} | ${permission} |\n`;
}

/** Any line that is not a row with a known permission is skipped. */
export function rowsIn(text: string): PermissionRow[] {
  return text.split(/\r\n?|\n/).flatMap((line) => {
    const cells = line.trim().replace(/^\|/, "").split("|");
    const [server, tool, word] = cells.map((cell) => cell.replaceAll("`", "").trim());
    const permission = word?.toLowerCase();
    if (permission !== "allow_always" && permission !== "reject_always") return [];
    const key = `${server} | ${tool}`;
    return { key: FAST_AGENT_KEYS.get(key) ?? key, permission };
  });
}
