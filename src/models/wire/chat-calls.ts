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
    const name = called?.name ?? "";
    if (!draft || (name && draft.name && isAnother(draft, id, name, json))) {
      draft = { id: undefined, name: "", json: "" };
      this.all.push(draft);
    }
    draft.id ||= id ?? undefined;
    // A name may come in pieces too, before its arguments.
    if (draft.json === "" && name !== draft.name) draft.name = name.startsWith(draft.name) ? name : draft.name + name;
    draft.name ||= name;
    draft.json = isRestated(draft.json, json) ? json : draft.json + json;
    draft.extra ??= extra_content;
    if (typeof index === "number") this.#byIndex.set(index, draft);
    if (id) this.#byId.set(id, draft);
  }
}

function isAnother(draft: Draft, id: CallDelta["id"], name: string, json: string): boolean {
  if (id && draft.id && id !== draft.id) return true;
  if (!isWhole(draft.json)) return false;
  if (name !== draft.name) return true;
  // Under one id, `{}` only stands in for the arguments, and the same arguments are the same call.
  const isSameCall = Boolean(id) && (draft.json === "{}" || json === "{}" || json === draft.json);
  return json.startsWith("{") && !isSameCall;
}

/** Some servers end with the whole arguments, or give in each piece all that they have so far. */
function isRestated(sofar: string, json: string): boolean {
  if (!json.startsWith("{")) return false;
  if (sofar === "{}") return true;
  // After a colon, such a piece is a nested object.
  return sofar.includes('"') && json.startsWith(sofar) && !/[:[,]\s*$/.test(sofar.slice(-20));
}

function isWhole(json: string): boolean {
  return json.endsWith("}") && parseJson(json) !== undefined;
}
