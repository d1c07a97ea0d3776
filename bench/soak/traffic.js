import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { conversation, EXPIRED, session2025, sessionless2025, sessionless2026 } from "./clients.js";
import { IDLE_SECONDS } from "./server.js";

const CALLS_A_VISIT = 8;
const PATIENCE_MS = 120_000;
/** A connection that has just broken may fail a call that begins a moment later. */
const FAULT_ECHO_MS = 2000;

const CLIENTS = {
  connection: [
    [7, session2025],
    [2, sessionless2026],
    [1, conversation],
  ],
  request: [
    [10, sessionless2025],
    [10, sessionless2026],
    [1, conversation],
  ],
};

const WORK = [
  [62, { agent: "local", tools: [] }],
  [12, { agent: "local", tools: ["echo"] }],
  [3, { agent: "local", tools: ["echo", "echo", "echo"] }],
  [5, { agent: "pooled", tools: ["pipe__echo"] }],
  [3, { agent: "pooled", tools: ["old__echo"] }],
  [3, { agent: "pooled", tools: ["new__echo"] }],
  [0.5, { agent: "dialler", tools: ["line__echo"] }],
  [0.03, { agent: "spawner", tools: ["child__echo"] }],
  [3, { agent: "guarded", tools: ["echo"] }],
  [2, { agent: "reader", tools: [] }],
  [2, { agent: "writer", tools: ["write_file"] }],
  [2, { agent: "rememberer", tools: ["write_file", "read_file"] }],
  [2, { agent: "librarian", tools: ["search_knowledge"] }],
];

const FEATURES = {
  guarded: "approvals",
  reader: "attachments",
  writer: "output files",
  rememberer: "memory edits",
  librarian: "knowledge searches",
};

const FATES = [
  [90, "answered"],
  [2, "refused by the model"],
  [2, "cancelled"],
  [2, "dropped"],
  [2, "cancelled at a random moment"],
  [2, "resumed"],
];

/** Something goes wrong once in this many calls. */
const FAULT_EVERY = 500;

function pick(weighted) {
  let left = Math.random() * weighted.reduce((sum, [weight]) => sum + weight, 0);
  for (const [weight, choice] of weighted) {
    left -= weight;
    if (left <= 0) return choice;
  }
  return weighted[0][1];
}

/** Mixed calls, each checked against what its caller alone has said. */
export class Traffic {
  calls = 0;
  counts = {};
  #stage;
  #report;
  #faults = { begun: 0, open: 0, endedAt: -Infinity };

  constructor(stage, report) {
    this.#stage = stage;
    this.#report = report;
  }

  /** One caller's visits, until `calls` has reached `total`. */
  async visitUntil(total, server, wire, signal) {
    while (this.calls < total && !signal.aborted) {
      const kind = pick(CLIENTS[server.scope]);
      const visit = { kind, calledAt: Date.now(), client: await kind(wire, server.scope), histories: {} };
      for (let made = 0; made < CALLS_A_VISIT && this.calls < total && !visit.over; made++) {
        const tag = `tag${++this.calls}x`;
        if (this.calls % FAULT_EVERY === 0) await this.#misbehave(server, visit, tag);
        else await this.#call(visit, tag, pick(WORK), pick(FATES));
      }
      await visit.client.leave?.();
    }
  }

  async #misbehave(server, visit, tag) {
    const { upstream, editCards } = this.#stage;
    const faults = [
      ["reloads", "local", [], () => server.reload(editCards())],
      ["upstream processes that died", "pooled", ["pipe__exit"]],
      ["upstream sessions forgotten", "pooled", ["old__echo"], upstream.restart],
      ["upstream connections cut", "pooled", ["new__echo"], upstream.dropSockets],
    ];
    const [name, agent, tools, inflict] = faults[this.#faults.begun++ % faults.length];
    const breaks = agent === "pooled";
    this.#count(name);
    this.#faults.open += breaks;
    inflict?.();
    await this.#call(visit, tag, { agent, tools }, "answered");
    this.#faults.open -= breaks;
    if (breaks) this.#faults.endedAt = Date.now();
  }

  async #call(visit, tag, work, wanted) {
    const { client, kind } = visit;
    const agent = work.agent === "guarded" && !(client.approves && wanted === "answered") ? "local" : work.agent;
    const fate = wanted === "resumed" && kind !== session2025 ? "answered" : wanted;
    const order = { agent, tools: work.tools, fail: fate === "refused by the model", answers: 0, since: Date.now() };
    const about = `${tag} (${kind.name}, ${agent}, ${fate})`;
    const overdue = setTimeout(() => this.#report(`${about} hangs.`), PATIENCE_MS);
    this.#stage.orders.set(tag, order);
    try {
      const answers = await play(client, tag, order, fate);
      if (answers === EXPIRED) {
        assert(Date.now() - visit.calledAt >= IDLE_SECONDS * 1000, "the session ended early");
        visit.over = true;
        this.#count("met an expired session");
      } else {
        this.#count(this.#judge(visit, tag, order, fate, answers));
      }
      this.#count(`by ${kind.name}`);
      visit.calledAt = order.since;
    } catch (error) {
      this.#report(`${about}: ${error.message}`);
      visit.over = true;
    }
    this.#stage.orders.delete(tag);
    clearTimeout(overdue);
  }

  #judge({ client, histories }, tag, order, fate, answers) {
    histories[order.agent] ??= [];
    const turns = histories[order.agent];
    const [answer] = answers;
    assert(answers.length <= 1, `${answers.length} answers`);
    if (!answer) {
      assert.match(fate, /cancelled|dropped/, "no answer");
      // The cancel may have come after the turn was stored.
      if (fate.includes("random")) turns.push({ tag, unsure: true });
      return fate;
    }
    if (answer.failed) {
      if (order.fail && answer.text.includes(`refused ${tag}.`)) return fate;
      this.#excuse(order, answer.text);
      return "failed with their upstream";
    }
    assert(!order.fail && fate !== "cancelled" && fate !== "dropped", `an answer: ${answer.text}`);
    assert.equal(order.answers, 1, `the model answered ${order.answers} times`);
    const { history, results } = JSON.parse(answer.text);
    const kept = turns.filter((turn) => client.remembers && (!turn.unsure || history.includes(turn.tag)));
    assert.deepEqual(history, [...kept.map((turn) => turn.tag), tag]);
    histories[order.agent] = history.map((each) => ({ tag: each }));
    assert.equal(results.length, order.tools.length);
    const broken = results.filter((result) => result !== tag);
    for (const result of broken) this.#excuse(order, result);
    assert.deepEqual(answer.files, order.agent === "writer" ? [`${tag}.txt`] : []);
    if (FEATURES[order.agent]) this.#count(FEATURES[order.agent]);
    if (broken.length > 0) return "answered with an upstream's error";
    return fate === "resumed" ? fate : "answered";
  }

  /** An error is in order only if it is an upstream's, and one was being broken at the time. */
  #excuse({ since }, text) {
    const { open, endedAt } = this.#faults;
    const explained = (open > 0 || endedAt + FAULT_ECHO_MS > since) && /\b(pipe|old|new|line)\b/.test(text);
    assert(explained && !/tag\d+x/.test(text), `an error with no cause: ${text}`);
  }

  #count(name) {
    this.counts[name] = (this.counts[name] ?? 0) + 1;
  }
}

/** Makes the call, does to it what its fate says, and gives every answer that arrived. */
async function play(client, tag, order, fate) {
  const call = client.call(order.agent, tag);
  if (fate === "answered" || order.fail) return call.answers;
  if (fate.includes("random")) {
    await Promise.race([sleep(Math.random() * 50), call.answers]);
    await call.cancel();
    return call.answers;
  }
  const held = new Promise((resolve) => {
    order.hold = (hungUp) => new Promise((release) => resolve({ hungUp, release }));
  });
  const { hungUp, release } = await Promise.race([held, call.answers.then(() => ({}))]);
  if (!release) return call.answers;
  if (fate === "resumed") {
    const resume = await call.interrupt();
    release();
    const [before, after] = [await call.answers, await resume()];
    return after === EXPIRED ? after : [...before, ...after];
  }
  await (fate === "dropped" ? call.drop() : call.cancel());
  await hungUp;
  release();
  return call.answers;
}
