import { silentLog } from "../../src/base/log.ts";
import { storeSource } from "../../src/store/store-source.ts";

const source = storeSource({ url: process.argv[2], log: silentLog });
const lost = [];

/** The calls whose arguments or results cannot cross to another process. */
const special = {
  lock: async (store, keys) => void (await store.lock(keys, new AbortController().signal)),
  watchRuns: (store) =>
    store.watchRuns({ accepts: () => false, adopted() {}, signalled() {}, lost: (id) => lost.push(id) }),
  lost: () => lost,
};

process.on("message", async ({ method, args }) => {
  try {
    const store = await source.open();
    process.send({ result: await (special[method] ? special[method](store, ...args) : store[method](...args)) });
  } catch ({ code, message }) {
    process.send({ error: { code, message } });
  }
});
