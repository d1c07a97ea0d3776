import type { JsonObject } from "../../base/json.ts";
import { textBlocks, textOf, userMessage } from "../../messages/messages.ts";
import type { Entry, Started, StepOutput } from "../../run/record.ts";
import { Fold, type RunView, type Step } from "../../run/view.ts";
import { keyOf, type Query } from "./backend.ts";
import { Packer } from "./contents.ts";
import { entriesRow, summaryRow, textRow } from "./run-rows.ts";

// Format 1 kept a clipped view of each run and, while it was unfinished, its request and a journal.

type Journal = ReadonlyMap<string, string>;
type Request = Partial<Started> & { readonly resumable?: boolean };

const AT_ONCE = 50;

/** Turns each run into a record that folds to the same view, and from which an unfinished run goes on. */
export async function convertRuns(query: Query): Promise<void> {
  const packer = new Packer((text) => text);
  for (let after = "", more = true; more; ) {
    const rows = await query<{ id: string; summary: string; request: string | null }>(
      `SELECT runs.id, summary, request FROM runs LEFT JOIN open_runs ON open_runs.id = runs.id
       WHERE runs.id > $1 ORDER BY runs.id LIMIT ${AT_ONCE}`,
      [after],
    );
    for (const { id, summary, request } of rows) {
      const view: RunView = JSON.parse(summary);
      const journal = view.result
        ? []
        : await query<{ body: string }>("SELECT body FROM journal WHERE run_id = $1", [id]);
      const record = recordOf(view, JSON.parse(request ?? "{}"), new Map(journal.map(({ body }) => JSON.parse(body))));
      const fold = new Fold(record);
      const now = { ...fold.summary(), updatedAt: view.updatedAt };
      const statements = [
        summaryRow(fold.started, JSON.stringify(now), now, null),
        entriesRow(id, 0, record.length, packer.pack(record).json),
        textRow(id, 0, textOf([...fold.started.message.content, ...(view.result?.content ?? [])])),
      ];
      for (const { sql, parameters } of statements) await query(sql, parameters);
      after = id;
    }
    more = rows.length === AT_ONCE;
  }
}

function recordOf(view: RunView, { resumable, ...request }: Request, journal: Journal): Entry[] {
  const { id, agent, principal, front, conversationId, data, createdAt, updatedAt: at, result } = view;
  const started: Started = {
    ...{ type: "started", at: createdAt, id, agent, principal, front, conversationId, data },
    message: userMessage(view.input),
    ...request,
    key: front === "a2a" ? front : typeof data?.session === "string" ? data.session : undefined,
    // It kept no journal, so what it had done is not known.
    borrows: resumable === false || undefined,
  };
  const saved = (prefix: string): [id: string, json: string][] =>
    [...journal].flatMap(([key, json]) => (key.startsWith(prefix) ? [[key.slice(prefix.length), json]] : []));
  const turns = saved("turn:").map(([id, json]) => ({ id, ...JSON.parse(json) }));
  const open = new Set(view.questions.map((question) => question.id));
  return [
    started,
    ...view.steps.flatMap((step) => entriesOf(step, journal)),
    ...saved("reply:").flatMap(([parentId, json]): Entry[] => {
      const [id, agent] = [`${parentId}.reply`, view.steps.find((step) => step.id === parentId)?.agent ?? ""];
      const began: Entry = { type: "began", at, id, parentId, kind: "code", agent, name: agent };
      return json ? [began, { type: "ended", at, id, output: JSON.parse(json) }] : [began];
    }),
    ...saved("graph:").map(([id, json]): Entry => {
      return { type: "checkpoint", at, id, state: JSON.parse(json).checkpoint.channel_values.state };
    }),
    ...turns
      .sort((a, b) => a.order - b.order)
      .map(({ id, order: _, ...turn }): Entry => ({ type: "remembered", at, id, turn })),
    ...saved("file:").map(([path, json]): Entry => ({ type: "wrote", at, path, text: JSON.parse(json) })),
    ...view.questions.map((question): Entry => ({ type: "asked", at, question })),
    ...saved("answer:").flatMap(([id, json]): Entry[] => {
      const question = { id, agent, kind: "form", message: "", schema: {} } as const;
      const asked: Entry[] = open.has(id) ? [] : [{ type: "asked", at, question, clipped: true }];
      return [...asked, { type: "answered", at, questionId: id, answer: JSON.parse(json) }];
    }),
    ...(result ? [{ type: "finished", at, result } as const] : []),
  ];
}

function entriesOf(step: Step, journal: Journal): Entry[] {
  const { id, parentId, kind, agent, name, source, startedAt, endedAt, usage } = step;
  const input: JsonObject | undefined = step.input && { arguments: step.input };
  const began: Entry = { type: "began", at: startedAt, id, parentId, kind, agent, name, source, input };
  const [tool, model] = [journal.get(`tool:${id}`), journal.get(`model:${id}`)];
  const whole: StepOutput | undefined = tool ? JSON.parse(tool) : model ? { message: JSON.parse(model) } : undefined;
  if (endedAt === undefined) return [began];
  const output = whole ?? (step.output === undefined ? undefined : { content: textBlocks(step.output) });
  const failed = step.state === "failed" || undefined;
  return [began, { type: "ended", at: endedAt, id, failed, output, usage, clipped: !whole || undefined }];
}

/** Format 1 had each version of a scratch file in the instance's log. They are read one at a time, as they may be large. */
export async function moveFiles(query: Query): Promise<void> {
  const found = await query<{ instance_id: string; place: number }>(
    `SELECT instance_id, place FROM changes WHERE body NOT LIKE '%"files":{}}' ORDER BY instance_id, place`,
  );
  for (const { instance_id, place } of found) {
    const where = "WHERE instance_id = $1 AND place = $2";
    const [row] = await query<{ body: string }>(`SELECT body FROM changes ${where}`, [instance_id, place]);
    const { turns, files } = JSON.parse(String(row?.body));
    for (const [path, text] of Object.entries(files)) {
      await query(
        `INSERT INTO instance_files (instance_id, place, path, body) VALUES ($1, $2, $3, $4)
         ON CONFLICT (instance_id, path) DO UPDATE SET place = excluded.place, body = excluded.body`,
        [instance_id, place, keyOf(path), JSON.stringify({ [path]: text })],
      );
    }
    await query(`UPDATE changes SET body = $3 ${where}`, [instance_id, place, JSON.stringify({ turns, files: {} })]);
  }
}
