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
  /** The arguments came as a value, so `json` may not have the digits that the model wrote. */
  wasParsed?: boolean;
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
    draft.wasParsed = typeof given !== "string" || (given === "" && draft.wasParsed);
    draft.extra ??= extra_content;
    if (typeof index === "number") this.#byIndex.set(index, draft);
    if (id) this.#byId.set(id, draft);
  }
}

/** What servers send in the place of arguments that are still to come. */
const STAND_IN = /^\s*(\{\s*\}|null|"")\s*$/;

function isAnother(draft: Draft, id: CallDelta["id"], name: string, json: string): boolean {
  if (id && draft.id && id !== draft.id) return true;
  if (!isWhole(draft.json)) return false;
  if (name !== draft.name) return true;
  // Only an id tells a call that is sent again from a second one with the same arguments.
  const isFilledIn = STAND_IN.test(draft.json) && !STAND_IN.test(json);
  const isSameCall = isFilledIn || (Boolean(id) && (STAND_IN.test(json) || json === draft.json));
  return json.startsWith("{") && !isSameCall;
}

/** Some servers end with the whole arguments, or give in each piece all that they have so far. */
function isRestated(sofar: string, json: string): boolean {
  if (!json.startsWith("{")) return false;
  if (STAND_IN.test(sofar)) return true;
  // After a colon, such a piece is a nested object.
  return sofar.includes('"') && json.startsWith(sofar) && !/[:[,]\s*$/.test(sofar.slice(-20));
}

function isWhole(json: string): boolean {
  return json.endsWith("}") && parseJson(json) !== undefined;
}
