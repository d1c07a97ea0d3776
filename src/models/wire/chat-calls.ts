import { parseJson } from "../../base/json.ts";

export interface CallDelta {
  readonly index?: number | null;
  readonly id?: string | null;
  readonly function?: { readonly name?: string | null; readonly arguments?: unknown };
  readonly extra_content?: unknown;
}

interface Draft {
  id: string | undefined;
  name: string;
  json: string;
  extra?: unknown;
}

/**
 * Puts streamed tool calls together. Compatible servers leave out indexes or ids, give every call index 0, or repeat
 * the name in each piece, so no one field tells where a call begins.
 */
export class CallDrafts {
  readonly all: Draft[] = [];
  readonly #byIndex = new Map<number, Draft>();
  readonly #byId = new Map<string, Draft>();

  add({ index, id, function: called, extra_content }: CallDelta): void {
    const given = called?.arguments ?? "";
    const json = typeof given === "string" ? given : JSON.stringify(given);
    let draft = typeof index === "number" ? this.#byIndex.get(index) : (this.#byId.get(id ?? "") ?? this.all.at(-1));
    if (!draft || (called?.name && draft.name && isAnother(draft, id, json))) {
      draft = { id: undefined, name: "", json: "" };
      this.all.push(draft);
    }
    draft.id ||= id ?? undefined;
    draft.name ||= called?.name ?? "";
    draft.json += json;
    draft.extra ??= extra_content;
    if (typeof index === "number") this.#byIndex.set(index, draft);
    if (id) this.#byId.set(id, draft);
  }
}

function isAnother(draft: Draft, id: CallDelta["id"], json: string): boolean {
  if (id && draft.id && id !== draft.id) return true;
  return json.startsWith("{") && draft.json.endsWith("}") && parseJson(draft.json) !== undefined;
}
