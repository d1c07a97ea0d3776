import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { call } from "../../support/http-calls.js";
import { identityProvider } from "../../support/people.js";
import { newFolder, removeFolder } from "../../support/workspace.js";
import { downloadOf, flaws, goTo, PATIENTLY, PHONE, press, reaches, say, sees, useBrowser } from "./page.js";
import { consoleStage } from "./stage.js";

const TOKENS = "ann:ann-secret\nbob:bob-secret\ncat:cat-secret finance\n";

let stage;
let issuer;
let folder;
const { open } = useBrowser(() => stage.url);

beforeAll(async () => {
  issuer = await identityProvider();
  folder = newFolder();
  writeFileSync(join(folder, "tokens"), `${TOKENS}dan:dan-secret\n`, { mode: 0o600 });
  const roles = ["--token-file", join(folder, "tokens"), "--admins", "ann", "--spend-limit", "5/day"];
  stage = await consoleStage([...roles, ...issuer.flags]);
});
afterAll(async () => {
  await stage?.close();
  await issuer?.close();
  removeFolder(folder);
});

const tableOf = (page, name) =>
  page
    .getByRole("region", { name })
    .getByRole("row")
    .evaluateAll((rows) => rows.slice(1).map((row) => [...row.cells].map((cell) => cell.textContent)));

test("usage is one's own, and an admin sees everybody's by day, agent and principal, their runs, and the audit log", async () => {
  await stage.run("plain", "from ann", { token: "ann-secret" });
  await stage.run("scout", "from bob", { token: "bob-secret" });
  await stage.run("scout", "fail", { token: "bob-secret" });
  const counts = async (page, by) =>
    (await tableOf(page, `Usage by ${by}`)).map(([name, , runs, failures]) => [name, runs, failures]);

  const bob = await open("usage?by=agent", { token: "bob-secret" });
  await expect.poll(() => counts(bob, "agent"), PATIENTLY).toEqual([["scout", "2", "1"]]);
  expect(await bob.getByRole("region", { name: "Limits" }).innerText()).toMatch(
    /^limits\s+bob\s+\$0\.\d+ of \$5\.00 a day\s+resets [^\n]+$/i,
  );
  expect(await bob.getByRole("link", { name: "Audit log" }).count()).toBe(0);
  await bob.goto(`${stage.url}/#/audit`);
  await sees(bob, "Only admins see the audit log");

  const ann = await open("usage", { token: "ann-secret" });
  await sees(ann.getByRole("figure").filter({ hasText: "Runs" }).locator("figcaption"), "3");
  await ann.getByLabel("Group by").selectOption("principal");
  await expect
    .poll(() => counts(ann, "principal"), PATIENTLY)
    .toEqual([
      ["ann", "1", "0"],
      ["bob", "2", "1"],
    ]);
  expect(await flaws(ann)).toEqual([]);
  await goTo(ann, "Runs");
  await ann.getByLabel("Principal").selectOption("Everybody's");
  await ann.getByRole("link", { name: "from bob" }).click();
  await sees(ann, "Message 1: from bob");
  await goTo(ann, "Audit log");
  await ann.getByLabel("Kind").selectOption("run");
  await ann.getByRole("searchbox").fill("bob");
  await expect
    .poll(async () => (await tableOf(ann, "Entries")).map((row) => row.slice(1, 5).join(" ")), PATIENTLY)
    .toEqual(["run bob scout failed · model_failed", "run bob scout completed"]);
  expect(await flaws(ann)).toEqual([]);
});

test("shared scope with several callers is warned of in plain words", async () => {
  const page = await open("", { token: "bob-secret" });
  await sees(page, "History is shared between all callers.");
});

test("an approver finds another's call in the inbox on a phone, and the caller cannot approve it", async () => {
  const cat = await open("waiting", { token: "cat-secret", viewport: PHONE });
  const bob = await open("agents/teller", { token: "bob-secret" });
  await say(bob, "erase");
  await sees(bob, "Somebody else has to approve this, with the scope finance.");
  expect(await bob.getByRole("button", { name: "Approve" }).count()).toBe(0);
  await sees(cat, "called by bob");
  await press(cat, "Approve");
  await sees(bob, "The tool said: erased");
});

test("one who may write no file downloads the test, and runs it again as a run that counts", async () => {
  const { id } = await stage.run("scout", "look", { token: "bob-secret" });
  const page = await open(`runs/${id}`, { token: "bob-secret" });
  const { name, text } = await downloadOf(page, () => press(page, "Download test"));
  expect([name, text]).toEqual([expect.stringMatching(/^scout-\w+\.yaml$/), expect.stringContaining("message: look")]);
  const recording = await downloadOf(page, () => page.getByRole("button", { name: /recordings/ }).click());
  expect(recording.text).toContain("saw little");
  expect(existsSync(join(stage.folder, "evals"))).toBe(false);
  await press(page, "Run again");
  await sees(page, "The answer is the same. The steps are the same.");
  expect((await stage.get("/runs?q=look", "bob-secret")).runs).toHaveLength(2);
});

test("a person signs in through the issuer, and comes back to the view that they asked for", async () => {
  const page = await open("agents/plain", { reaches: [issuer.url], extraHTTPHeaders: { "x-person": "eve" } });
  await sees(page, "Sign in to go on");
  expect(await flaws(page)).toEqual([]);
  await page.getByRole("link", { name: "Sign in with your account" }).click();
  await sees(page, "oauth:eve");
  expect(page.url()).toBe(`${stage.url}/#/agents/plain`);
  await say(page, "hello");
  await reaches(page, "completed");
  await press(page, "Sign out");
  await sees(page, "Sign in to go on");
});

test("a token is asked for, kept out of the set-up that is copied, and its end is told", async () => {
  const page = await open("connect", { permissions: ["clipboard-read", "clipboard-write"] });
  await page.getByLabel("Token").fill("wrong");
  await press(page, "Sign in");
  await page.getByRole("alert").getByText("not valid").waitFor();
  await page.getByLabel("Token").fill("dan-secret");
  await press(page, "Sign in");
  const { clients } = (await call(`${stage.url}/api/clients`, { token: "dan-secret" })).json;
  for (const name of ["Claude Desktop", "Gemini CLI"]) {
    const setup = page.getByRole("region", { name });
    await press(setup, "Copy");
    await sees(setup, "Copied");
    const copied = await page.evaluate(() => navigator.clipboard.readText());
    expect(copied).toBe(clients.find(({ client }) => client === name).text);
    expect(copied).toContain("Bearer YOUR_TOKEN");
    await sees(setup, "Put your token in the place of YOUR_TOKEN.");
  }
  expect(await page.getByRole("link", { name: "payroll" }).count()).toBe(0);
  writeFileSync(join(folder, "tokens"), TOKENS);
  await sees(page, "You have been signed out.");
});
