import { useRef, useState } from "preact/hooks";
import { messageOf } from "../api.ts";
import { announce } from "./feed.ts";

export interface ActionState {
  readonly isBusy: boolean;
  /** Why the last try failed. */
  readonly problem: string | undefined;
  /** Does nothing while an earlier try is on its way. */
  attempt(work: () => Promise<unknown>): Promise<void>;
}

/** Something that a person asks of the server. */
export function useAction(): ActionState {
  const [state, setState] = useState<{ isBusy: boolean; problem?: string }>({ isBusy: false });
  // A second click can come before the next render.
  const isBusy = useRef(false);
  return {
    isBusy: state.isBusy,
    problem: state.problem,
    async attempt(work) {
      if (isBusy.current) return;
      isBusy.current = true;
      setState({ isBusy: true });
      const problem = await work().then(() => undefined, messageOf);
      isBusy.current = false;
      setState({ isBusy: false, problem });
      announce({ type: "acted" });
    },
  };
}
