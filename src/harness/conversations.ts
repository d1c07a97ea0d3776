import { AgentServeError } from "../base/errors.ts";
import { type Message, textOf } from "../messages/messages.ts";
import type { Change } from "../run/draft.ts";
import type { InstanceInfo } from "../run/record.ts";
import type { InstanceFilter, StoreSource } from "../store/store.ts";
import type { ConversationInfo, ConversationMessage, Conversations, Principal, Runs } from "./harness.ts";
import type { Instance } from "./instance.ts";
import { type Instances, mintId } from "./instances.ts";

const LISTED = 50;

export function conversationsOf(instances: Instances, runs: Runs, source: StoreSource): Conversations {
  const find = (id: string, principal: Principal, keyed = false): Promise<Instance> =>
    keyed ? instances.requireKeyed(id, principal) : instances.require(id, "conversation", principal);

  /** One that was left to finish would store the conversation again. */
  async function cancelRunsOf(id: string, principal: Principal): Promise<void> {
    const unfinished = new Set<string>();
    for (const state of ["queued", "running", "waiting"] as const) {
      let cursor: string | undefined;
      do {
        const page = await runs.list(principal, { state, cursor, limit: 500 });
        for (const run of page.runs) if ((run.conversationId ?? run.conversationKey) === id) unfinished.add(run.id);
        cursor = page.nextCursor;
      } while (cursor);
    }
    await Promise.all([...unfinished].map((runId) => runs.cancel(runId, principal)));
  }

  async function upToDate(id: string, principal: Principal): Promise<Instance> {
    const instance = await instances.require(id, "conversation", principal);
    if (instance.stored) await instance.catchUp(await source.open());
    return instance;
  }

  return {
    async create(principal, data) {
      return instances.create("conversation", principal.name, data).id;
    },
    async keep(id, principal, data) {
      const instance = await instances.findOrCreate(id, "conversation", principal.name);
      if (instance.info?.principal !== principal.name) return;
      await instances.store(instance, data);
    },
    async list(principal, { keyed, cursor, limit = LISTED } = {}) {
      const filter: InstanceFilter = {
        kind: keyed ? ["conversation", "connection"] : "conversation",
        principal: principal.name,
        before: cursor === undefined ? undefined : placeOf(cursor),
        limit: limit + 1,
      };
      const found = source.exists() ? await (await source.open()).listInstances(filter) : [];
      const last = found.length > limit ? found[limit - 1] : undefined;
      const conversations = found
        .slice(0, limit)
        .filter((info) => (info.kind === "conversation" || info.key !== undefined) && !instances.hasExpired(info))
        .map((info) => ({ ...infoOf(info), data: info.data }));
      return { conversations, nextCursor: last && `${last.updatedAt}.${last.id}` };
    },
    async read(id, principal) {
      const { info, histories } = await upToDate(id, principal);
      const copies = Object.fromEntries([...histories].map(([agent, messages]) => [agent, [...messages]]));
      return { data: info?.data ?? {}, histories: copies };
    },
    async transcript(id, principal, { keyed } = {}) {
      const { info, stored, id: storedId } = await find(id, principal, keyed);
      const changes = stored ? await (await source.open()).readChanges(storedId, 0) : [];
      const cleared = changes.findLastIndex(({ turns }) => turns.some((turn) => turn.reset && !turn.messages.length));
      return { ...infoOf(info as InstanceInfo), id, messages: changes.slice(cleared + 1).flatMap(saidIn) };
    },
    async delete(id, principal, { keyed } = {}) {
      const instance = await find(id, principal, keyed);
      await cancelRunsOf(id, principal);
      await instances.remove(instance);
    },
    async clear(id, principal) {
      const cleared = await upToDate(id, principal);
      if (!cleared.stored) return;
      const turns = [...cleared.histories.keys()].map((agent) => ({ agent, messages: [], reset: true }));
      const instance = instances.renewed(cleared);
      await (await source.open()).commit({ id: mintId("commit"), instance, change: { turns, files: {} } });
    },
  };
}

function infoOf({ id, key = id, opening, updatedAt }: InstanceInfo): ConversationInfo {
  return { id: key, agent: opening?.agent, title: opening?.title, createdAt: opening?.at, updatedAt };
}

/** The message and the answer of one run. Store format 1 has no `call`, so there the last agent's turn stands for it. */
function saidIn({ call, turns }: Change): ConversationMessage[] {
  const turn = turns.at(-1);
  const agent = call?.agent ?? turn?.agent ?? "";
  const isUsers = ({ role }: Message): boolean => role === "user";
  const start = turn?.summarised ?? (turn?.reset ? turn.messages.findLastIndex(isUsers) : 0);
  const messages = call?.messages ?? turn?.messages.slice(start) ?? [];
  return [messages.find(isUsers), messages.findLast(({ role }) => role === "assistant")].flatMap((message) => {
    if (!message || message.role === "tool") return [];
    const { role, content } = message;
    return { role, agent, text: textOf(content), content, runId: call?.runId };
  });
}

function placeOf(cursor: string): InstanceFilter["before"] {
  const [, updatedAt, id] = /^(\d{1,15})\.(\w{1,100})$/.exec(cursor) ?? [];
  if (id) return { updatedAt: Number(updatedAt), id };
  const reason = "This is not a cursor that a list of conversations gave.";
  throw new AgentServeError("invalid_input", reason, { place: "cursor" });
}
