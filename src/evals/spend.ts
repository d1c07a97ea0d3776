import type { Usage } from "../models/model.ts";

/** What the real models of one command have cost so far, against `--max-cost`. */
export class Spend {
  readonly #most: number;
  #usd = 0;

  constructor(most: number) {
    this.#most = most;
  }

  get isUsedUp(): boolean {
    return this.#usd >= this.#most;
  }

  get reason(): string {
    return `It was not run to its end: the tests have spent the $${this.#most} of --max-cost.`;
  }

  add({ costUsd = 0 }: Usage): void {
    this.#usd += costUsd;
  }
}
