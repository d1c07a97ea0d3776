import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { launchChromium } from "../support/browser.js";
import { freePort } from "../support/loopback.js";
import { launch } from "../support/serve.js";
import { workspace } from "../support/workspace.js";

const example = (name) => fileURLToPath(new URL(`../../examples/chat/${name}`, import.meta.url));

let browser;
beforeAll(async () => {
  browser = await launchChromium();
});
afterAll(() => browser?.close());

function reply({ messages }) {
  const { role, content } = messages.at(-1);
  if (role === "tool") return `Done: ${content}`;
  if (content === "Refund 7") return { toolCalls: [{ name: "refund", arguments: { order: "7" } }] };
  return `${messages[0].content} You said ${content}`;
}

test("the chat example has under 150 lines", () => {
  const text = ["app.js", "index.html"].map((name) => readFileSync(example(name), "utf8")).join("");
  expect(text.split("\n").length).toBeLessThan(150);
});

test("in the chat example, each person has their own history, and approves a refund after a restart", async () => {
  const [model, port, cwd] = [await scriptedModel(reply), await freePort(), workspace()];
  onTestFinished(model.close);
  const env = { ...model.env, DEFAULT_MODEL: model.model, PORT: String(port), USERS: "ann:one,bob:two" };
  async function start() {
    const app = launch([], { launcher: example("app.js"), cwd, env });
    await app.waitForStdout(/http:/);
    return app;
  }
  async function signIn(name, password, hash = "") {
    const page = await browser.newPage();
    onTestFinished(() => page.close());
    await page.goto(`http://127.0.0.1:${port}/${hash}`);
    await page.getByLabel("Name").fill(name);
    await page.getByLabel("Password").fill(password);
    await Promise.all([page.waitForResponse(/sign-in/), page.getByRole("button", { name: "Sign in" }).click()]);
    return page;
  }
  async function say(page, text) {
    await page.getByLabel("Message").fill(text);
    await page.getByRole("button", { name: "Send" }).click();
  }

  const first = await start();
  expect((await (await signIn("ann", "two")).request.get(`http://127.0.0.1:${port}/chats`)).status()).toBe(401);
  const ann = await signIn("ann", "one");
  await say(ann, "<b>Hello</b>");
  await ann.getByRole("link", { name: "<b>Hello</b>" }).waitFor();
  await say(ann, "Refund 7");
  await ann.getByRole("button", { name: "Approve" }).waitFor();
  const { hash } = new URL(ann.url());
  await first.stop("SIGKILL");

  await start();
  const bob = await signIn("bob", "two", hash);
  await bob.getByRole("link", { name: "New chat" }).waitFor();
  expect([await bob.getByRole("link").count(), await bob.getByRole("log").textContent()]).toEqual([1, ""]);

  const back = await signIn("ann", "one");
  await back.getByRole("link", { name: "<b>Hello</b>" }).click();
  await back.getByRole("button", { name: "Approve" }).click();
  await back.locator(".assistant", { hasText: "Done" }).waitFor();
  expect(await back.getByRole("log").locator("p").allTextContents()).toEqual([
    "<b>Hello</b>",
    "You help ann with their orders. You said <b>Hello</b>",
    "Refund 7",
    "Done: Order 7 is refunded to ann.",
  ]);
  await back.getByRole("button", { name: "Delete chat" }).click();
  await back.getByRole("link", { name: "<b>Hello</b>" }).waitFor({ state: "detached" });
});
