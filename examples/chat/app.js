// USERS=ann:some-password,bob:another node app.js
import { createHash, randomUUID, timingSafeEqual } from "node:crypto";
import { fileURLToPath } from "node:url";
import { createHarness, defineAgent, defineTool } from "agent-serve";
import express from "express";
import * as z from "zod";

const refund = defineTool({
  name: "refund",
  description: "Refunds one of the customer's orders.",
  input: z.object({ order: z.string() }),
  run: ({ order }, { principal }) => `Order ${order} is refunded to ${principal}.`,
});
const instruction = "You help {{caller.name}} with their orders.";
const desk = defineAgent({ name: "desk", instruction, tools: [refund], card: { approve: ["refund"] } });
const harness = await createHarness({ agents: [desk], store: "sqlite:chat.db" });

// A stand-in for your app's own sign-in.
const hash = (text) => createHash("sha256").update(text).digest();
const users = (process.env.USERS ?? "").split(",").map(hash);
const sessions = new Map();

const app = express().use(express.json());
app.get("/", (_req, res) => res.sendFile("index.html", { root: fileURLToPath(new URL(".", import.meta.url)) }));
app.post("/sign-in", ({ body: { name, password } }, res) => {
  if (!users.some((user) => timingSafeEqual(user, hash(`${name}:${password}`)))) return res.sendStatus(401);
  const session = randomUUID();
  sessions.set(session, name);
  res.cookie("session", session, { httpOnly: true, sameSite: "strict" }).json({});
});
app.use((req, res, next) => {
  req.user = { principal: sessions.get(/\bsession=([\w-]+)/.exec(req.headers.cookie ?? "")?.[1]), scopes: [] };
  return req.user.principal ? next() : res.sendStatus(401);
});

app.get("/chats", async ({ user }, res) => res.json((await harness.conversations.list(user)).conversations));
app.get("/chats/:id", async ({ params: { id }, user }, res) => {
  const { messages } = await harness.conversations.read(id, user);
  res.json({ messages, waiting: (await harness.runs.waiting(user)).filter((each) => each.conversation === id) });
});
app.delete("/chats/:id", async ({ params, user }, res) =>
  res.json(await harness.conversations.delete(params.id, user)),
);
app.post("/chats/:id", ({ params, body, user }, res) =>
  stream(harness.run(desk, String(body.text), { ...user, conversation: params.id }), res),
);
app.post("/runs/:id", async ({ params: { id }, body, user }, res) => {
  await harness.runs.answer(id, body.question, { action: body.action }, user);
  await stream(harness.runs.follow(id, user), res);
});
app.use((error, _req, res, _next) => res.status(error.code?.startsWith("unknown_") ? 404 : 500).send(error.message));

/** Sends the answer as it is written. A run that stops for a person is in the store, and needs no open request. */
async function stream(run, res) {
  for await (const event of run) {
    if (event.type === "text" && event.final) res.write(event.text);
    if (event.type === "finished" && event.result.error) res.write(`\nFailed: ${event.result.error.message}`);
    if (event.type === "question") break;
  }
  res.end();
}

const server = app.listen(process.env.PORT ?? 8000, "127.0.0.1", () =>
  console.log(`http://127.0.0.1:${server.address().port}`),
);
