import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { listenWith } from "../../support/loopback.js";
import { connectHttp } from "../../support/mcp-clients.js";
import { webStage } from "../../support/web-stage.js";
import { card, writeFiles } from "../../support/workspace.js";
import { press, reaches, say, sees, useBrowser } from "./page.js";

let stage;
let valve;
const { open, newPage } = useBrowser(() => stage.url);

/** Stands before the model, and holds back the end of an answer from the word PAUSE on, until `release`. */
async function startValve(modelUrl) {
  valve = await listenWith(async (request, response) => {
    const leaving = new AbortController();
    response.on("close", () => leaving.abort());
    const init = { method: "POST", body: await text(request), signal: leaving.signal };
    const answer = await fetch(new URL(request.url, modelUrl), init).catch(() => undefined);
    if (!answer) return;
    const [early, late] = (await answer.text()).split("PAUSE");
    response.writeHead(answer.status, { "content-type": answer.headers.get("content-type") }).write(early);
    valve.release = () => response.end(late);
    if (late === undefined) response.end();
  });
  return `${valve.url}/v1`;
}

beforeAll(async () => {
  stage = await webStage(["--watch", "--instance-scope", "request"], { through: startValve });
});

afterAll(async () => {
  await stage?.close();
  await valve?.close();
});

test("a chat keeps its history until a new conversation begins", async () => {
  const page = await open();
  await say(page, "**one**");
  await reaches(page, "completed");
  expect(await page.locator(".markdown strong").textContent()).toBe("one");
  await say(page, "two");
  await sees(page, "Message 2: two");
  await press(page, "New conversation");
  await say(page, "three");
  await sees(page, "Message 1: three");
});

test("text shows while the model is still writing, and the run outlasts a visit to another view", async () => {
  const page = await open();
  await Promise.all([page.waitForResponse(/api\/events/), page.reload()]);
  await say(page, "early PAUSE late");
  await sees(page, "Message 1: early");
  await reaches(page, "running");
  await page.getByRole("link", { name: "Connect" }).click();
  valve.release();
  await page.goBack();
  await sees(page, "Message 1: early late");
});

test("text also streams where a page has no locks, as over plain HTTP off loopback", async () => {
  const page = await open();
  await page.addInitScript(() => {
    Object.defineProperty(window, "isSecureContext", { value: false });
    delete Navigator.prototype.locks;
  });
  await Promise.all([page.waitForResponse(/api\/events/), page.reload()]);
  await say(page, "early PAUSE late");
  await sees(page.locator(".markdown"), "early");
  valve.release();
  await sees(page, "Message 1: early late");
});

test("a form is made from the input schema, and structured output is shown as fields and tables", async () => {
  const page = await open("agents/weather");
  expect(await page.getByLabel("days").inputValue()).toBe("3");
  await page.getByLabel("location").fill("Oslo");
  await page.getByLabel("days").fill("9");
  await press(page, "Run");
  await sees(page, '"days" must be <= 7');
  await page.getByLabel("days").fill("2");
  await page.getByLabel("units").selectOption("metric");
  await press(page, "Run");
  await page.getByRole("figure").getByRole("cell", { name: "Monday" }).waitFor();
  const sent = JSON.parse(stage.model.requests.at(-1).messages.at(-1).content);
  expect(sent).toEqual({ location: "Oslo", days: 2, units: "metric" });
});

test("Cancel stops the model's request", async () => {
  const page = await open();
  await say(page, "hang");
  await expect.poll(() => stage.model.requests.at(-1)?.messages.at(-1).content, { timeout: 30_000 }).toBe("hang");
  await press(page, "Cancel");
  await reaches(page, "cancelled");
  await expect.poll(() => stage.model.requests.at(-1).signal.aborted, { timeout: 30_000 }).toBe(true);
});

test("a tool call is approved in place, and its step shows arguments, result, time and tokens", async () => {
  const page = await open();
  await say(page, "erase");
  await page.locator(".question").getByText("notes.txt").waitFor();
  await press(page, "Approve");
  await sees(page, "The tool said: erased notes.txt");
  const steps = page.getByRole("list", { name: "Steps" }).getByRole("listitem");
  await steps.nth(1).locator("summary").click();
  await steps.nth(1).getByText("erased notes.txt").waitFor();
  expect(await steps.nth(1).innerText()).toMatch(/erase.*\d m?s.*arguments.*notes.txt.*result.*erased notes.txt/is);
  expect(await steps.first().innerText()).toMatch(/generic.scripted.*\d tokens/s);
});

test("a question is answered in place, and a failure is shown with its cause", async () => {
  const page = await open();
  await say(page, "question");
  await page.locator(".question").getByRole("textbox").fill("teal");
  await press(page, "Answer");
  await sees(page, /The tool said: .*teal/);
  await say(page, "fail");
  await page.getByRole("alert").getByText("The model is unwell.").waitFor();
});

test("hostile HTML in an answer stays text, and no image is fetched", async () => {
  const bait = `${valve.url}/bait`;
  const html = `<img src="${bait}" onerror="alert(1)"><script>alert(2)</script><style>*{display:none}</style><svg onload="alert(3)">`;
  const page = await open();
  await say(
    page,
    `see\n\n${html}\n\n![leak](${bait}) [run](javascript:alert(4)) [act](/api/runs) \`<b>\`\n\n- [x] done`,
  );
  await reaches(page, "completed");
  const answer = page.locator(".markdown");
  expect(await answer.innerText()).toContain(html);
  expect(await answer.locator("img, script, style, svg, input, b").count()).toBe(0);
  expect(
    await answer.locator("a[href]").evaluateAll((links) => links.map(({ href, rel }) => `${href} ${rel}`)),
  ).toContain(`${bait} noreferrer`);
  expect(await answer.locator('a[href]:not([href^="http"])').count()).toBe(0);
});

test("an answer that is nested too deep to parse is shown as it is", async () => {
  const page = await open();
  await say(page, `see\n\n${">".repeat(20_000)} the end`);
  await sees(page.locator(".markdown"), ">>> the end");
});

test("a page of another origin cannot start a run, by form or by fetch", async () => {
  const other = await listenWith((_request, response) => response.setHeader("content-type", "text/html").end("<body>"));
  const page = await newPage();
  onTestFinished(() => page.close().then(other.close));
  await page.goto(other.url);
  const asked = stage.model.requests.length;
  const navigated = page.waitForResponse((response) => response.request().isNavigationRequest());
  await page.evaluate(async (url) => {
    const init = { method: "POST", body: '{"prompt":"hello"}', headers: { "content-type": "application/json" } };
    await Promise.allSettled([fetch(url, init), fetch(url, { ...init, mode: "no-cors" })]);
    const form = Object.assign(document.createElement("form"), { method: "post", action: url, enctype: "text/plain" });
    form.append(Object.assign(document.createElement("input"), { name: '{"prompt":"', value: '"}' }));
    document.body.appendChild(form).submit();
  }, `${stage.url}/ask`);
  expect((await navigated).status()).toBe(403);
  expect(stage.model.requests).toHaveLength(asked);
});

test("a run from an MCP client appears live, and is denied from the list", async () => {
  const page = await open("runs");
  await sees(page, "Live");
  await page.getByLabel("State").selectOption("waiting");
  await (await connectHttp(stage.url)).call("helper", { message: "erase" });
  await page.getByRole("link", { name: /helper waiting erase mcp/ }).click();
  await press(page, "Deny");
  await reaches(page, "completed");
  expect(await page.locator(".markdown").innerText()).not.toContain("erased");
});

test("an agent shows its model, the cost of its tools and its workflow", async () => {
  const page = await open();
  const panel = page.getByRole("region", { name: "Card" });
  await panel.getByText("generic.scripted").waitFor();
  expect(await panel.innerText()).toMatch(/erase\s+\d+ tokens.*You help\./s);
  await page.getByRole("link", { name: "relay" }).click();
  await panel.getByText("chain").waitFor();
  expect(await panel.locator(".node").allTextContents()).toEqual(["relay chain", "plain agent", "helper agent"]);
});

test("an edit of a card shows at once, and so does a mistake in it", async () => {
  const page = await open("agents/plain");
  await sees(page, "Has no tools.");
  writeFiles(stage.folder, { "agents/plain.md": card({ use_history: 7 }) });
  await page
    .getByRole("alert")
    .getByText(/plain\.md:2/)
    .waitFor();
  writeFiles(stage.folder, { "agents/plain.md": card({ description: "Mended." }, "A new instruction.") });
  await sees(page, "A new instruction.");
  await page.getByRole("alert").waitFor({ state: "detached" });
});

test("the keyboard alone sends a message, approves a call and opens its step", async () => {
  const page = await open();
  const tabTo = async (target, key = "Tab") => {
    await target.waitFor();
    for (let presses = 0; presses < 100; presses++) {
      await page.keyboard.press(key);
      if (await target.evaluate((element) => element === document.activeElement)) return;
    }
    throw new Error(`The keyboard cannot reach ${target}.`);
  };
  await tabTo(page.getByRole("textbox", { name: "Message" }));
  await page.keyboard.type("erase\n");
  await tabTo(page.getByRole("button", { name: "Approve", disabled: false }), "Shift+Tab");
  await page.keyboard.press("Enter");
  await sees(page, "The tool said: erased");
  await tabTo(page.getByRole("link", { name: "Open run" }), "Shift+Tab");
  await page.keyboard.press("Enter");
  await page.getByRole("region", { name: "Run", exact: true }).getByRole("status").waitFor();
  await tabTo(page.locator(".step.tool summary"));
  await page.keyboard.press("Enter");
  await sees(page, "arguments");
});

test("the theme follows the system until it is switched, and the choice is kept", async () => {
  const page = await open("", { colorScheme: "dark" });
  const scheme = () => page.evaluate(() => getComputedStyle(document.documentElement).colorScheme);
  expect(await scheme()).toBe("dark");
  await press(page, "Switch theme");
  await page.reload();
  expect(await scheme()).toBe("light");
});
