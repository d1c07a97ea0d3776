import type { StoreSource } from "../store/store.ts";
import type { Conversations, Principal } from "./harness.ts";
import type { Instance } from "./instance.ts";
import { type Instances, mintId } from "./instances.ts";

const MOST_LISTED = 200;

export function conversationsOf(instances: Instances, source: StoreSource): Conversations {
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
    async list(principal) {
      if (!source.exists()) return [];
      const filter = { kind: "conversation", principal: principal.name, limit: MOST_LISTED } as const;
      return (await (await source.open()).listInstances(filter)).map(({ id, data, updatedAt }) => ({
        id,
        data,
        updatedAt,
      }));
    },
    async read(id, principal) {
      const { info, histories, lastUsed } = await upToDate(id, principal);
      const copies = Object.fromEntries([...histories].map(([agent, messages]) => [agent, [...messages]]));
      return { id, data: info?.data ?? {}, updatedAt: info?.updatedAt ?? lastUsed, histories: copies };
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
