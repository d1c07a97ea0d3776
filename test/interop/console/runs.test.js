import { join } from "node:path";
import Database from "libsql";
import { afterAll, beforeAll, expect, test } from "vitest";
import { agentServe } from "../../support/serve.js";
import { card, writeFiles } from "../../support/workspace.js";
import {
  DESKTOP,
  downloadOf,
  flaws,
  goTo,
  PATIENTLY,
  PHONE,
  press,
  reaches,
  say,
  sees,
  stepsOf,
  useBrowser,
} from "./page.js";
import { consoleStage } from "./stage.js";

let stage;
const { open } = useBrowser(() => stage.url);

beforeAll(async () => {
  stage = await consoleStage(["--watch"]);
});
afterAll(() => stage?.close());

const listed = (page) => page.getByRole("list", { name: "Runs" }).getByRole("link");

async function opened(step) {
  await step.locator("summary").first().click();
  await step.locator(".step-details").waitFor();
  return step;
}

test("an empty server says so in each view, and a list that has not come is not called empty", async () => {
  const page = await open("waiting");
  await sees(page, "Nothing waits for you");
  for (const [view, words] of Object.entries({ Conversations: "No conversations yet", Usage: "Nothing was counted" })) {
    await goTo(page, view);
    await sees(page, words);
  }
  const requests = [];
  await page.route("**/api/runs", (route) => requests.push(route));
  await goTo(page, "Runs");
  await sees(page, "Loading…");
  await expect.poll(() => requests.length, PATIENTLY).toBe(1);
  await requests[0].fulfill({ status: 503, json: { detail: "The store is away." } });
  await sees(page, "The store is away.");
  expect(await page.getByText("No runs yet").count()).toBe(0);
  await page.unrouteAll();
  await sees(page, "No runs yet");
});

test("a run's address shows its steps with time, tokens and cost, what is new in each request, and all of a long text", async () => {
  const { id } = await stage.run("scout", "look");
  const page = await open(`runs/${id}`);
  const steps = stepsOf(page);
  expect(await steps.first().innerText()).toMatch(/generic.scripted\s.*\d tokens\s+\$0\.\d+\s+[\d.]+ m?s/s);
  await sees(await opened(steps.first()), "You scout.");

  const tool = await opened(steps.nth(1));
  await tool.getByRole("button", { name: "Show all 6,007 characters" }).click();
  await sees(tool, "THE END");

  const last = await opened(steps.last());
  await sees(last, "3 earlier messages");
  expect(await last.locator(".message.new").allInnerTexts()).toEqual([
    expect.stringMatching(/assistant\s+new\s+look {"at":"little"}/),
    expect.stringMatching(/tool look\s+new\s+saw little/),
  ]);

  const long = await stage.run("asker", `${"word ".repeat(1000)}AT LAST`);
  await page.goto(`${stage.url}/#/runs/${long.id}`);
  await press(page, "Show the whole message");
  await sees(page.locator(".said"), "AT LAST");
});

test("a file is attached, an output is downloaded, a source is opened, and a memory is read and cleared", async () => {
  const page = await open("agents/clerk");
  await page
    .getByLabel("Attach files")
    .setInputFiles({ name: "a; b.txt", mimeType: "text/plain", buffer: Buffer.from("Grüße") });
  await say(page, "Read it.");
  await reaches(page, "completed");
  expect(JSON.stringify(stage.model.requests.at(-1).messages.at(-1))).toContain("[Attachment: a; b.txt]\\nGrüße");

  await say(page, "report");
  const file = await downloadOf(page, () => page.getByRole("button", { name: "report.csv" }).click());
  expect(file).toEqual({ name: "report.csv", text: "a,b\n1,2\n" });

  await say(page, "holiday");
  const sources = page.getByRole("list", { name: "1 source" });
  await sources.getByText("handbook/leave.md").click();
  await sees(sources, "Everybody has 27 days of holiday.");

  await say(page, "remember");
  const memory = page.getByRole("region", { name: "Memory" });
  await memory.getByText("MEMORY.md").click();
  await sees(memory, "Likes teal.");
  await press(memory, "Clear memory");
  await press(page.getByRole("dialog"), "Clear memory");
  await sees(memory, "It remembers nothing of you yet.");
  expect((await stage.get("/agents/clerk/memory")).files).toEqual([]);
});

test("a conversation is listed, reopened, continued and deleted", async () => {
  const { conversation_id } = await stage.run("plain", "An old chat");
  const page = await open("conversations");
  await page.getByRole("link", { name: "An old chat" }).click();
  await sees(page, "Message 1: An old chat");
  await say(page, "again");
  await sees(page, "Message 2: again");
  await goTo(page, "Conversations");
  const row = page.getByRole("listitem").filter({ hasText: "An old chat" });
  await press(row, "Delete");
  await press(page.getByRole("dialog"), "Delete");
  await row.waitFor({ state: "detached" });
  expect((await stage.get(`/conversations/${conversation_id}`)).status).toBe(404);
  await goTo(page, "plain");
  await sees(page, "This conversation was deleted");
  await page.getByRole("textbox", { name: "Message" }).fill("anew");
  await press(page, "Send");
  await sees(page, "Message 1: anew");
});

test("a run is saved as a test that passes, and run again on the edited card beside the first", async () => {
  const { id } = await stage.run("scout", "look");
  const page = await open(`runs/${id}`);
  await press(page, "Save as test");
  await sees(page, /^evals\/scout-\w+\.yaml$/);
  const flags = ["--agent-cards", "agents", "--model", stage.model.model, "--mode", "replay"];
  const { code, stdout, stderr } = await agentServe(["eval", ...flags], { cwd: stage.folder });
  expect([code, stdout + stderr]).toEqual([0, expect.stringContaining("1 passed")]);

  writeFiles(stage.folder, { "agents/scout.md": card({ function_tools: ["look.js:look"] }, "You scout briefly.") });
  await expect.poll(async () => (await stage.get("/agents/scout")).instruction, PATIENTLY).toContain("briefly");
  stage.before = ({ messages }) =>
    messages[0].content.includes("briefly") && messages.length > 2 ? "Seen enough." : undefined;
  await press(page, "Run again");
  await sees(page, "The answer differs. The steps differ.");
  const [before, now] = ["Before", "Now"].map((name) => page.getByRole("region", { name }));
  expect(await now.locator(".markdown").innerText()).toBe("Seen enough.");
  expect(await stepsOf(before).filter({ hasText: "differs" }).allInnerTexts()).toEqual([
    expect.stringContaining("little"),
  ]);
  expect((await before.boundingBox()).y).toBe((await now.boundingBox()).y);

  const asked = stage.model.requests.length;
  await page.reload();
  await sees(page, "Edit the card, then press Run again.");
  expect(stage.model.requests).toHaveLength(asked);
  // It lies where the run's own "Run again" does.
  await page.getByRole("button", { name: "Run with real tools" }).hover();
  const started = [];
  page.on("request", (request) => request.url().endsWith("/retry") && started.push(request));
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.evaluate(() => fetch("api").then(({ status }) => status));
  expect(started).toHaveLength(0);
  await press(page, "Run with real tools");
  await sees(now, "Seen enough.");
  stage.before = undefined;
});

test.each([DESKTOP, PHONE])(
  "at %j, axe finds nothing in either theme and no view is wider than the screen",
  async (viewport) => {
    const page = await open("", { viewport });
    const inspect = async () => expect([page.url(), await flaws(page)]).toEqual([page.url(), []]);
    await say(page, `a\n\n# A heading\n\n### ${"long".repeat(60)}`);
    await say(page, "fail");
    await say(page, "erase");
    await page.getByRole("button", { name: "Approve", disabled: false }).waitFor();
    await inspect();
    await goTo(page, "weather");
    await press(page, "Run");
    await sees(page, "This needs a value.");
    await inspect();
    await goTo(page, "Runs");
    await listed(page).first().waitFor();
    await inspect();
    await listed(page)
      .filter({ hasText: /helper.*completed/ })
      .first()
      .click();
    await opened(stepsOf(page).last());
    await inspect();
    await press(page, "Run again");
    await sees(page, "The answer is the same.");
    await inspect();
    for (const [view, words] of Object.entries({ Usage: "Mean latency", Connect: "Codex", Conversations: "Delete" })) {
      await goTo(page, view);
      await sees(page, words);
      await inspect();
    }
    await goTo(page, "Inbox");
    const approve = page.getByRole("button", { name: "Approve", disabled: false });
    const { x, y, width, height } = await approve.boundingBox();
    expect([x + width <= viewport.width, y + height <= viewport.height]).toEqual([true, true]);
    await inspect();
    await approve.click();
    await sees(page, "Nothing waits for you");
  },
);

test("a run of 1,000 steps is followed live, and no step is read until it is opened", async () => {
  const page = await open("agents/scout");
  const reads = [];
  page.on("request", (request) => request.url().includes("/steps/") && reads.push(request.url()));
  await say(page, "many");
  await reaches(page, "completed");
  await sees(page, "Show 989 earlier steps");
  await page.getByRole("link", { name: "Open run" }).click();
  await expect.poll(() => stepsOf(page).count(), PATIENTLY).toBe(1001);
  expect(reads).toEqual([]);
  await sees(await opened(stepsOf(page).nth(999)), "saw 9.98");
  expect(reads).toHaveLength(1);
});

test("among 100,000 runs, the list holds one page, and search, filters and paging reach the oldest", async () => {
  await stage.run("plain", "fail");
  const { id } = await stage.run("plain", "a seed");
  await stage.get("/runs");
  const database = new Database(join(stage.folder, ".agent-serve/store.db"), { timeout: 60_000 });
  database.exec(`BEGIN IMMEDIATE;
    WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < 100000)
    INSERT INTO runs (id, principal, agent, state, created_at, updated_at, expires_at, summary)
      SELECT 'run_' || n, principal, 'relay', state, created_at - 10000000 - n, updated_at, expires_at,
        json_set(summary, '$.id', 'run_' || n, '$.agent', 'relay', '$.input', 'copy ' || n, '$.createdAt', created_at - 10000000 - n)
      FROM runs, copy WHERE id = '${id}';
    INSERT INTO run_texts (run_id, place, body) VALUES ('run_100000', 0, 'a needle');
    COMMIT`);
  database.close();
  const page = await open("runs");
  const first = (words) => listed(page).first().getByText(words, { exact: true }).waitFor();
  await page.getByLabel("Agent").selectOption("relay");
  await first("copy 1");
  await press(page, "Older");
  await first("copy 51");
  await press(page, "Older");
  await first("copy 101");
  expect(await listed(page).count()).toBe(50);
  await press(page, "Newer");
  await first("copy 51");
  await page.getByRole("searchbox").fill("NEEDLE");
  await first("copy 100000");
  await page.reload();
  await first("copy 100000");
  await page.getByLabel("Period").selectOption("Last hour");
  await sees(page, "No run matches");
  await page.getByRole("link", { name: "Clear the filters" }).click();
  await page.getByLabel("State").selectOption("failed");
  await first("fail");
});
