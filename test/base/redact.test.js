import { expect, test } from "vitest";
import { redactMessage, redactor, secretsIn } from "../../src/base/redact.ts";

test("secrets are found by their names and inside URLs, at any depth", () => {
  const env = {
    OPENAI_API_KEY: "sk-0123456789",
    GITHUB_TOKEN_PROD: "ghp_0123456789",
    GENERIC_API_KEY: "ollama",
    GIT_AUTHOR_NAME: "Some Long Name",
    SSH_AUTH_SOCK: "/run/agent.socket",
    DATABASE_URL: "postgres://app:db-password@db/app",
  };
  const servers = [
    { url: "https://a.test/mcp?page=first-page&key=in-the-query", headers: { Authorization: "Bearer in-a-header" } },
  ];
  expect(secretsIn({ env, servers })).toEqual([
    "sk-0123456789",
    "ghp_0123456789",
    "db-password",
    "in-the-query",
    "in-a-header",
  ]);
});

test("a secret is blotted out as JSON and URLs spell it, and other text stays", () => {
  const redact = redactor(['pass"word/1', 'pass"word/12', undefined, ""]);
  expect(redact(JSON.stringify({ a: 'pass"word/12' }))).toBe('{"a":"[redacted]"}');
  expect(redact("?p=pass%22word%2F1 ****bold Bearer 0123456789abcdef")).toBe(
    "?p=[redacted] ****bold Bearer 0123456789abcdef",
  );
});

test("a service's message also loses what only looks like a credential", () => {
  expect(redactMessage("sk-ab****wxyz, Bearer 0123456789abcdef, key in keyed", ["key"])).toBe(
    "[redacted], Bearer [redacted], [redacted] in keyed",
  );
});
