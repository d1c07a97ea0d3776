import { text } from "node:stream/consumers";
import axe from "axe-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launchChromium } from "../../support/browser.js";

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 360, height: 700 };

/** For `expect.poll`, on a machine that may be busy. */
export const PATIENTLY = { timeout: 60_000 };

/**
 * One browser for a file's tests. `open` gives a fresh profile at a view of the server that `urlOf` names. The test
 * fails if the page throws, breaks its policy, or reaches another server than those in `reaches`.
 */
export function useBrowser(urlOf) {
  let browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  async function open(view = "", { url = urlOf(), token, reaches = [], ...options } = {}) {
    const context = await browser.newContext({ viewport: DESKTOP, ...options });
    context.setDefaultTimeout(PATIENTLY.timeout);
    const faults = [];
    const isOurs = (address) => [url, `blob:${url}`, ...reaches].some((start) => address.startsWith(`${start}/`));
    context.on("weberror", (error) => faults.push(error.error().message));
    context.on("dialog", (dialog) => faults.push(`A dialog opened: ${dialog.message()}`));
    context.on("console", (message) => /Content.Security.Policy/i.test(message.text()) && faults.push(message.text()));
    context.on("request", (request) => isOurs(request.url()) || faults.push(request.url()));
    // A new tab is blank at first, and has no storage.
    const keep = (secret) => location.host && sessionStorage.setItem("token", secret);
    if (token) await context.addInitScript(keep, token);
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    const page = await context.newPage();
    await page.goto(`${url}/#/${view}`);
    return page;
  }
  return { open, newPage: () => browser.newPage() };
}

export const messageBox = (page) => page.getByRole("textbox", { name: "Message" });
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
export const sees = (within, words) => within.getByText(words).last().waitFor();
export const reaches = (page, state) => page.locator(".turn").last().getByRole("status").getByText(state).waitFor();
export const stepsOf = (within) => within.getByRole("list", { name: "Steps" }).locator(".step");

/** Resolves once the turn is on the page. */
export async function say(page, message) {
  await messageBox(page).fill(message);
  const turns = await page.locator(".turn").count();
  await page.keyboard.press("Enter");
  await page.locator(".turn").nth(turns).getByRole("status").waitFor();
}

export const goTo = (page, name) =>
  page.getByRole("navigation", { name: "Console" }).getByRole("link", { name }).click();

/** The name and the text of the file that `start` downloads. */
export async function downloadOf(page, start) {
  const [download] = await Promise.all([page.waitForEvent("download"), start()]);
  return { name: download.suggestedFilename(), text: await text(await download.createReadStream()) };
}

/** What axe finds in either theme, and each box that is wider than the screen gives it. */
export async function flaws(page) {
  await page.locator(".loading").first().waitFor({ state: "detached" });
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  return page.evaluate(async () => {
    const found = [...document.querySelectorAll("html, main, main section:not(.data-table)")]
      .filter((box) => box.scrollWidth > box.clientWidth)
      .map((box) => `too wide: ${box.outerHTML.slice(0, 80)}`);
    // Only colours differ between the themes.
    for (const [theme, options] of Object.entries({ dark: { runOnly: ["color-contrast"] }, light: {} })) {
      document.documentElement.dataset.theme = theme;
      const { violations } = await window.axe.run(options);
      found.push(...violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${theme} ${id}: ${html}`)));
    }
    return found;
  });
}
