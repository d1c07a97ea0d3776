import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writeFile } from "atomically";
import { AgentServeError, choiceHint } from "../base/errors.ts";
import { digestOf, HOME_TOKENS, parseToken, TOKEN_NAME, withoutComment } from "../http/auth/token-lines.ts";
import { decodeText, resolvePath } from "../project/files/files.ts";
import { makeHome } from "../project/files/home.ts";
import { loadProject } from "../project/load-project.ts";
import { choose, usageError } from "./flag-values.ts";
import type { Invocation } from "./invocation.ts";
import { projectOptions } from "./open-project.ts";
import { count, nearby, table } from "./wording.ts";

export async function token(invocation: Invocation): Promise<number> {
  const { flags, log, stdout } = invocation;
  const [named = "list", name, ...scopes] = invocation.operands;
  const action = choose(named, "token", ["create", "list", "revoke"]);
  const place = `token ${action}`;
  if ((name === undefined) !== (action === "list"))
    throw usageError(place, name ? "It takes no name." : "It needs a name.");
  if (scopes.length > 0 && action !== "create") throw usageError(place, "It takes only a name.");

  const { workspace, home } = await loadProject(projectOptions(invocation));
  const file = flags.tokenFile ? resolvePath(workspace, flags.tokenFile) : home && join(home, HOME_TOKENS);
  if (!file) throw usageError(place, "There is no home, so it needs --token-file.");
  const lines = action === "create" && !existsSync(file) ? [""] : decodeText(readFileSync(file)).split("\n");
  const nameOn = (line: string): string | undefined => withoutComment(line).split(":")[0] || undefined;

  if (action === "create") {
    const secret = randomBytes(24).toString("hex");
    const line = [`${name}:sha256:${digestOf(secret).toString("hex")}`, ...scopes].join(" ");
    if (!TOKEN_NAME.test(name ?? "")) {
      throw usageError(place, "A name may have letters, digits and _ . @ + -");
    }
    parseToken(/[\r\n]|\s#/.test(line) ? "" : line, place);
    if (home && !flags.tokenFile) makeHome(home, HOME_TOKENS);
    const isNew = !existsSync(file);
    appendFileSync(file, `${lines.at(-1) === "" ? "" : "\n"}${line}\n`, { mode: 0o600 });
    stdout.write(`${secret}\n`);
    log.info(`This secret of "${name}" is shown only now. ${nearby(file)} has its hash.`);
    if (isNew)
      log.info(
        flags.tokenFile
          ? "Give the server the same --token-file."
          : "A server that runs with no tokens asks for one from its next start.",
      );
  } else if (action === "revoke") {
    const kept = lines.filter((line) => nameOn(line) !== name);
    if (kept.length === lines.length) {
      const hint = choiceHint(
        name ?? "",
        lines.flatMap((line) => (line.includes(":") && nameOn(line)) || []),
      );
      throw new AgentServeError("invalid_input", `It has no token of "${name}".`, { place: nearby(file), hint });
    }
    await writeFile(file, kept.join("\n"));
    stdout.write(`Revoked ${count(lines.length - kept.length, "token")} of ${name}.\n`);
  } else {
    const holders = lines.flatMap((line, at) =>
      nameOn(line) ? parseToken(withoutComment(line), `${nearby(file)}:${at + 1}`).principal : [],
    );
    stdout.write(table([["NAME", "SCOPES"], ...holders.map(({ name, scopes }) => [name, scopes?.join(" ") ?? "*"])]));
  }
  return 0;
}
