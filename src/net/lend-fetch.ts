import { AsyncLocalStorage } from "node:async_hooks";
import { createFetch } from "./fetch.ts";
import { HttpClient } from "./http-client.ts";

const lent = new AsyncLocalStorage<typeof fetch>();
let usual: typeof fetch;
let borrowers = 0;

/** For a library that knows only the global `fetch`: within `work` that is our client, and for all other code as it was. */
export async function withOurFetch<T>(env: NodeJS.ProcessEnv, work: () => Promise<T>): Promise<T> {
  if (borrowers++ === 0) {
    usual = globalThis.fetch;
    globalThis.fetch = (input, init) => (lent.getStore() ?? usual)(input, init);
  }
  try {
    return await lent.run(createFetch(new HttpClient(env)), work);
  } finally {
    if (--borrowers === 0) {
      globalThis.fetch = usual;
      // On Node 20 it slows every promise for as long as it is on.
      lent.disable();
    }
  }
}
