import type { StoreSource } from "../store/store.ts";
import type { Sessions } from "./harness.ts";
import type { Instances } from "./instances.ts";

export function sessionsOf(instances: Instances, source: StoreSource): Sessions {
  return {
    async open(principal, data) {
      const session = instances.create("session", principal.name, data);
      try {
        // The next request may reach another replica. Elsewhere a session is stored with its first turn.
        if (source.kind === "postgres") await instances.store(session);
      } catch (error) {
        await instances.remove(session);
        throw error;
      }
      return session.id;
    },
    async find(id, principal) {
      return (await instances.find(id, "session", principal.name))?.info?.data;
    },
    async close(id, principal) {
      const session = await instances.find(id, "session", principal.name);
      if (session) await instances.remove(session);
    },
    onEnd(listener) {
      instances.sessionEndListeners.add(listener);
      return () => instances.sessionEndListeners.delete(listener);
    },
  };
}
