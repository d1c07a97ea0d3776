import { createHarness, defineAgent } from "agent-serve";
import { afterAll, beforeAll, expect, test } from "vitest";
import { docx, pdf, swellingPdf } from "../support/documents.js";

let harness;
beforeAll(async () => {
  harness = await createHarness({ agents: [defineAgent({ name: "echo" })], model: "passthrough", env: {} });
});
afterAll(() => harness.close());

const read = async (name, bytes) =>
  (await harness.run("echo", "Read.", { attachments: [{ name, bytes }] }).result).text;

test("a PDF's text has the values of its form, and marks a page that has none", async () => {
  const text = await read("form.pdf", pdf([["Claim"], []], { fields: { Amount: "42" } }));
  expect(text).toMatch(/\[Page 1\]\nClaim.*Amount.*42.*\[Page 2\].*no text/s);
});

test("a Word file's tables keep their rows", async () => {
  const text = await read(
    "t.docx",
    docx([
      [
        ["Soup", "4"],
        ["Tea", "2"],
      ],
    ]),
  );
  expect(text).toMatch(/Soup \| 4.*\n.*Tea \| 2/s);
});

test("a PDF that swells costs its own call, and no other", { timeout: 60_000 }, async () => {
  const swelling = expect(read("bomb.pdf", swellingPdf())).rejects.toThrow(/bomb.pdf: .*limit/);
  expect(await read("good.pdf", pdf([["Fine"]]))).toContain("Fine");
  await swelling;
});
