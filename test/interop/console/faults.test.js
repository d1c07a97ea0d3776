import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { card, writeFiles } from "../../support/workspace.js";
import { goTo, messageBox, PATIENTLY, PHONE, press, reaches, say, sees, stepsOf, useBrowser } from "./page.js";
import { consoleStage, lookTool, ORDER, schemaCard } from "./stage.js";

let stage;
const { open } = useBrowser(() => stage.url);

beforeAll(async () => {
  stage = await consoleStage(["--watch"]);
});
afterEach(() => {
  stage.before = undefined;
  return stage.cancelAll();
});
afterAll(() => stage?.close());

const lastSent = () => stage.model.requests.at(-1).messages.at(-1).content;
const approveButton = (page) => page.getByRole("button", { name: "Approve", disabled: false }).first();
const faultOf = (control) =>
  control.evaluate(({ ariaInvalid, ariaDescribedByElements: [fault] }) => ariaInvalid === "true" && fault.textContent);

test.each([
  ["one after the other", "twice"],
  ["side by side", "both"],
])("of two approvals %s, a double click gives only the one on screen", async (_, cue) => {
  const { id } = await stage.run("helper", cue);
  const page = await open(`runs/${id}`);
  const first = page.locator(".question", { hasText: "first.txt" });
  await approveButton(first).hover();
  await page.mouse.down();
  await page.mouse.up();
  await first.waitFor({ state: "detached" });
  await page.locator(".question").getByText("second.txt").waitFor();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await approveButton(page).waitFor();
  expect((await stage.get(`/runs/${id}`)).questions).toMatchObject([{ arguments: { path: "second.txt" } }]);
});

test("a question that has just come takes no click at all", async () => {
  const page = await open("waiting");
  await sees(page, "Nothing waits for you");
  await page.evaluate(() => {
    const clickAtOnce = () => document.querySelector(".question .primary")?.click();
    const observer = new MutationObserver(clickAtOnce);
    observer.observe(document.body, { childList: true, subtree: true });
  });
  const { id } = await stage.run("helper", "erase");
  await approveButton(page).waitFor();
  expect((await stage.get(`/runs/${id}`)).state).toBe("waiting");
});

test("after a reload the chat is there, with its failed and its waiting turn, and goes on", async () => {
  const page = await open();
  for (const [message, state] of Object.entries({ one: "completed", fail: "failed", erase: "waiting" })) {
    await say(page, message);
    await reaches(page, state);
  }
  await page.reload();
  await expect.poll(() => page.locator(".said").allInnerTexts(), PATIENTLY).toEqual(["one", "fail", "erase"]);
  await press(page, "Approve");
  await reaches(page, "completed");
  await say(page, "more");
  await sees(page, "Message 3: more");
});

test("eight tabs, each with a run at work, leave room for Approve, and the feed outlasts the tab that held it", async () => {
  const first = await open();
  const tabs = [first];
  await say(first, "hang");
  while (tabs.length < 8) {
    const tab = await first.context().newPage();
    await tab.goto(stage.url);
    await say(tab, "hang");
    tabs.push(tab);
  }
  const last = tabs.at(-1);
  await press(last, "New conversation");
  await say(last, "erase");
  await press(last, "Approve");
  await sees(last, "The tool said: erased");
  await goTo(last, "plain");
  await sees(last, "Has no tools.");
  await first.close();
  // Only the feed tells of a reload.
  writeFiles(stage.folder, { "agents/plain.md": card({ description: "Heard in the last tab." }) });
  await sees(last, "Heard in the last tab.");
});

test.each(["SIGINT", "SIGKILL"])("a run that waits still does after %s and a restart", async (signal) => {
  const page = await open();
  await say(page, "erase");
  await reaches(page, "waiting");
  await stage.restart(async () => {
    await page.getByRole("alert").getByText("The server cannot be reached.").waitFor();
    await sees(page, "Offline");
    expect(await page.getByRole("status").innerText()).toBe("waiting");
  }, signal);
  await sees(page, "Live");
  expect(await page.getByRole("status").innerText()).toBe("waiting");
  await press(page, "Approve");
  await sees(page, "The tool said: erased");
});

test("a run, an agent or a page that is not there is called so", async () => {
  const page = await open("runs/run_missing");
  await sees(page, "This run was not found");
  expect(await page.getByRole("region", { name: "Run" }).innerText()).not.toContain("failed");
  await page.goto(`${stage.url}/#/agents/%E0`);
  await sees(page, "There is no agent");
  await page.goto(`${stage.url}/#/constructor`);
  await sees(page, "There is no such page");
});

test("a run that waits keeps its badge and its place behind 100 later runs", async () => {
  await stage.run("helper", "erase");
  const page = await open("runs");
  await sees(page, "1 waiting");
  for (let batch = 0; batch < 11; batch++) {
    await Promise.all(Array.from({ length: 10 }, () => stage.run("plain", `batch ${batch}`)));
  }
  await sees(page, "batch 10");
  await page.reload();
  await goTo(page, "1 waiting");
  expect(await page.title()).toBe("(1) agent-serve");
  await press(page, "Approve");
  await sees(page, "Nothing waits for you");
});

test.each(["chat", "runs"])("in the %s, half an answer stays, and holds still, while the run goes on", async (view) => {
  let release;
  const held = new Promise((resolve) => {
    release = resolve;
  });
  const looks = { toolCalls: Array.from({ length: 30 }, (_, at) => ({ name: "look", arguments: { at: `${at}` } })) };
  stage.before = ({ messages }) =>
    messages[0].content.includes("You scout.") && messages.length === 2 ? held.then(() => looks) : undefined;
  const page = await open("agents/pair");
  await say(page, "question");
  await reaches(page, "waiting");
  if (view === "runs") await goTo(page, "Runs");
  await page.getByRole("region", { name: view === "runs" ? "Run" : "Conversation", exact: true }).waitFor();
  const answer = page.locator(".question").getByRole("textbox");
  await answer.fill("half an");
  const place = await answer.boundingBox();
  release();
  await stepsOf(page).getByText("The tool said: saw 29").first().waitFor({ state: "attached" });
  await stage.run("asker", "question");
  await sees(page, "2 waiting");
  await page.keyboard.type(" answer");
  expect([await answer.inputValue(), await answer.boundingBox()]).toEqual(["half an answer", place]);
});

test("a wrong value is told at its field, which gets the focus", async () => {
  const page = await open("agents/order");
  const count = page.getByLabel("count");
  await count.fill("9");
  await page.getByLabel("extra").fill("[]");
  await press(page, "Run");
  await expect.poll(() => faultOf(count), PATIENTLY).toBe('"count" must be <= 7.');
  expect(await faultOf(page.getByLabel("extra"))).toBe('"extra" must be object.');
  await page.locator("input:focus").waitFor();
  await page.keyboard.press("End");
  await page.keyboard.press("Backspace");
  expect([await count.inputValue(), await faultOf(count)]).toEqual(["", false]);
});

test("a long integer is refused, and an emptied field is sent empty or refused", async () => {
  const page = await open("agents/order");
  const [id, count] = [page.getByLabel(/^id/), page.getByLabel("count")];
  await id.fill("1234567890123456789");
  await count.fill("");
  await page.getByLabel("note").fill("");
  await press(page, "Run");
  await expect.poll(() => faultOf(id), PATIENTLY).toContain("too many digits");
  expect(await faultOf(count)).toContain("Left empty, it would be 3.");
  await id.fill("9007199254740991");
  await count.fill("0");
  await press(page, "Run");
  await reaches(page, "completed");
  expect(lastSent()).toBe('{"count": 0, "id": 9007199254740991, "note": ""}');
});

test("a picked value stays when its enum is reordered, and is refused once it is gone", async () => {
  const offer = (...sizes) =>
    writeFiles(stage.folder, { "agents/order.md": schemaCard({ ...ORDER, size: { enum: sizes } }) });
  const page = await open("agents/order");
  const size = page.getByLabel("size");
  offer("small", "medium", "large");
  await size.selectOption("small");
  offer("large", "medium", "small");
  await expect.poll(() => size.getByRole("option").last().textContent(), PATIENTLY).toBe("small");
  expect(await size.evaluate((select) => select.selectedOptions[0].text)).toBe("small");
  await press(page, "Run");
  await reaches(page, "completed");
  expect(JSON.parse(lastSent()).size).toBe("small");
  offer("large");
  await size.getByText("no longer").waitFor({ state: "attached" });
  await press(page, "Run");
  await expect.poll(() => faultOf(size), PATIENTLY).toContain("no longer one of the choices");
});

test("an edit of a function tool shows at once, and so does a card's warning", async () => {
  const page = await open("agents/scout");
  const panel = page.getByRole("region", { name: "Card" });
  await sees(panel, "Looks at a thing.");
  writeFiles(stage.folder, { "agents/look.js": lookTool("Looks more closely.") });
  await sees(panel, "Looks more closely.");
  writeFiles(stage.folder, {
    "agents/scout.md": card({ function_tools: [{ entrypoint: "look.js:look", language: "js" }] }, "You scout."),
  });
  await sees(panel, /scout\.md:\d+ "language" has no effect/);
});

test("a chat with an agent that has an input schema says that it skips the schema", async () => {
  const page = await open("agents/order");
  await press(page, "Chat");
  await sees(page, "Chat skips the input schema");
  await say(page, "free text");
  await sees(page, "Message 1: free text");
  await goTo(page, "plain");
  await page.getByRole("heading", { name: "plain" }).waitFor();
  expect(await page.getByText("skips").count()).toBe(0);
});

test("a draft outlasts a switch of agent and a refusal, and a failed run has Retry", async () => {
  const page = await open();
  await messageBox(page).fill("a draft");
  await goTo(page, "order");
  await page.getByLabel("note").fill("a note");
  await goTo(page, "helper");
  expect(await messageBox(page).inputValue()).toBe("a draft");
  await page.route("**/runs", (route) => route.abort(), { times: 1 });
  await press(page, "Send");
  await sees(page, "Not sent. The server cannot be reached.");
  expect(await messageBox(page).inputValue()).toBe("a draft");

  stage.before = () => ({ status: 400, body: { error: { message: "Not now." } } });
  await press(page, "Retry");
  await reaches(page, "failed");
  stage.before = undefined;
  await press(page.locator(".turn"), "Retry");
  await sees(page, "Message 1: a draft");
  await goTo(page, "order");
  expect(await page.getByLabel("note").inputValue()).toBe("a note");
});

test.each([undefined, PHONE])("a long description leaves the chat its room, at %j", async (viewport) => {
  const page = await open("agents/wordy", viewport && { viewport });
  const { height } = await page.getByRole("region", { name: "Conversation" }).boundingBox();
  expect(height).toBeGreaterThan(page.viewportSize().height / 2);
  const panel = page.getByRole("region", { name: "Card" });
  await panel.getByRole("button", { name: /Show all/ }).click();
  await sees(panel, "Its last words.");
});

test("a call behind one that waits says so, in a chat and from another client", async () => {
  const page = await open();
  await say(page, "erase");
  await reaches(page, "waiting");
  await say(page, "next");
  await sees(page, "An earlier run holds this conversation, and waits for a person.");
  await press(page, "Deny");
  await sees(page, "Message 2: next");

  const ahead = await stage.run("helper", "erase", { conversation_id: null });
  const behind = await stage.run("helper", "hello", { conversation_id: null, background: true });
  await page.goto(`${stage.url}/#/runs/${behind.id}`);
  await page.getByRole("link", { name: "Open that run" }).click();
  await sees(page, ahead.id);
  await approveButton(page).waitFor();
});
