import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { launchChromium } from "../support/browser.js";
import { call } from "../support/http-calls.js";
import { identityProvider, oauthUpstream, SECRET_KEY } from "../support/people.js";
import { serveHttp } from "../support/serve.js";
import { card, newFolder, removeFolder, writeFiles } from "../support/workspace.js";

// What only a real browser checks: the pages' content policy, their cookies, and the origin of their forms.

let browser, issuer, notes, folder, server;

beforeAll(async () => {
  [browser, issuer, notes, folder] = await Promise.all([
    launchChromium(),
    identityProvider(),
    oauthUpstream(),
    newFolder(),
  ]);
  writeFiles(folder, {
    "agent-serve.yaml": stringify({ mcp: { servers: { notes: { url: notes.url, auth: { per_user: true } } } } }),
    "agents/a.md": card({ servers: ["notes"], model: "passthrough" }),
  });
  const args = ["--agent-cards", "agents", ...issuer.flags, "--token", "tess:tess-secret"];
  server = await serveHttp(args, { cwd: folder, env: SECRET_KEY, keep: true });
});

afterAll(async () => {
  await Promise.all([browser?.close(), server?.stop(), issuer?.close(), notes?.close()]);
  removeFolder(folder);
});

async function pageOf(person) {
  const page = await browser.newPage({ extraHTTPHeaders: { "x-person": person } });
  onTestFinished(() => page.close());
  return page;
}

test("a person with a static token connects an upstream, and disconnects it", async () => {
  const send = async (path, body) => (await call(server.url + path, { token: "tess-secret", body })).json;
  const run = await send("/ask", { prompt: "Hello" });
  const page = await pageOf("tess");
  async function prove(heading) {
    await page.getByLabel("Token").fill("tess-secret");
    await page.getByRole("button", { name: "Continue" }).click();
    await page.getByRole("heading", { name: heading, exact: true }).waitFor();
  }
  await page.goto(run.questions[0].url);
  await prove("Connected to notes");
  await expect.poll(async () => (await send(`/api/runs/${run.id}`)).state, { timeout: 30_000 }).toBe("completed");
  await page.getByRole("button", { name: "Disconnect" }).click();
  await prove("Disconnected from notes");
  expect((await send("/api/connections")).connections).toMatchObject([{ connected: false }]);
});

test("a sign-in at the issuer ends in the console, with the token in the tab alone", async () => {
  const page = await pageOf("ann");
  await page.goto(`${server.url}/auth/sign-in?fragment=/runs`, { waitUntil: "commit" });
  await page.waitForURL(`${server.url}/#/runs`);
  const token = await page.evaluate(() => sessionStorage.getItem("token"));
  expect((await call(`${server.url}/api`, { token })).json.principal).toBe("oauth:ann");
  expect((await page.context().cookies()).filter(({ name }) => name.startsWith("agent-serve"))).toEqual([]);
});
