import { EventEmitter, once } from "node:events";
import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { loadProject } from "../../src/project/load-project.ts";
import { reloadProject } from "../../src/project/reload-project.ts";
import { watchProject } from "../../src/project/watch-project.ts";
import { byName, places } from "../support/project.js";
import { card, workspace, writeFiles } from "../support/workspace.js";

const FILES = {
  "agent-serve.yaml": "mcp: { servers: { s: { command: x } } }",
  "agents/a.md": card({ description: "old", servers: ["s"] }, "{{file:rules.txt}}"),
  "agents/b.md": card({ description: "old" }),
  "agents/c.md": card({ type: "chain", sequence: ["a"] }),
  "rules.txt": "old",
};

async function start(more = {}) {
  const folder = workspace(FILES);
  const options = { workspace: folder, agentCards: ["agents"], env: {}, ...more };
  const first = await loadProject(options);
  const edit = (files, previous = first) => {
    writeFiles(folder, files);
    return reloadProject(options, previous);
  };
  return { folder, options, first, edit };
}

describe("a reload", () => {
  test("keeps the identity of what did not change", async () => {
    const { first, edit } = await start();
    const next = await edit({ "rules.txt": "new" });
    expect(byName(next).a.instruction).toEqual(["new"]);
    expect(byName(next).a.servers[0].server).toBe(first.config.servers.s);
    expect(byName(next).b).toBe(byName(first).b);
    expect(next.config).toBe(first.config);
  });

  test.each([
    ["broken YAML", "---\nservers: [\n---\n", "agents/a.md:2 invalid_yaml"],
    ["an empty file", "", "agents/a.md:1 not_a_card"],
    ["an unknown member", card({ agents: "nobody" }), "agents/a.md:2 unknown_agent"],
    ["a circle", card({ agents: "c" }), "agents/c.md:4 cycle"],
    ["another card's name", card({ name: "b" }), "agents/b.md:1 duplicate_name"],
  ])("after %s serves the last good card, and names the place", async (_, text, place) => {
    const { first, edit } = await start();
    const next = await edit({ "agents/a.md": text });
    expect(places(next)).toContain(place);
    expect(next.cards).toEqual(first.cards);
  });

  test("takes other edits while one card stays broken, and that card once it is mended", async () => {
    const { edit } = await start();
    const broken = await edit({ "agents/a.md": "---" });
    const later = await edit({ "agents/b.md": card({ description: "new" }), "agents/d.md": "---" }, broken);
    expect(later.cards).toMatchObject([{ description: "old" }, { description: "new" }, { name: "c" }]);
    const mended = await edit({ "agents/a.md": card({ description: "new" }), "agents/d.md": card() }, later);
    expect([mended.errors, mended.cards.length, byName(mended).a.description]).toEqual([[], 4, "new"]);
  });

  test("keeps everything when the config breaks", async () => {
    const { first, edit } = await start();
    const next = await edit({ "agent-serve.yaml": "mcp: [" });
    expect(places(next)).toContain("agent-serve.yaml:1 invalid_yaml");
    expect([next.cards, next.config]).toEqual([first.cards, first.config]);
  });

  test("with --skip-invalid only warns of a card that was never good", async () => {
    const { edit } = await start({ skipInvalid: true });
    const next = await edit({ "agents/b.md": "---", "agents/d.md": "---" });
    expect([places(next), places(next, "warnings")]).toEqual([
      ["agents/b.md:1 invalid_yaml"],
      ["agents/d.md:1 invalid_yaml"],
    ]);
  });
});

test.each(["agents", "agents/*.md"])(
  "watching %s sees atomic saves, includes, the config, and files that come and go",
  async (source) => {
    const { folder, options, first } = await start({ agentCards: [source] });
    const changes = new EventEmitter();
    const watcher = watchProject(options, first, (project) => changes.emit("change", project));
    onTestFinished(() => watcher.close());
    const after = async (files) => {
      writeFiles(folder, files);
      return byName((await once(changes, "change"))[0]);
    };

    writeFiles(folder, { "agents/.b.md.tmp": card({ description: "new" }) });
    renameSync(join(folder, "agents/.b.md.tmp"), join(folder, "agents/b.md"));
    expect((await after({})).b.description).toBe("new");
    expect((await after({ "rules.txt": "new" })).a.instruction).toEqual(["new"]);
    expect((await after({ ".env": "DEFAULT_MODEL=new" })).a.model).toBe("new");
    expect(await after({ "agents/d.md": card() })).toHaveProperty("d");
    rmSync(join(folder, "agents/b.md"));
    expect(await after({})).not.toHaveProperty("b");
  },
);
