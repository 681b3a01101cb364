// The built package, in an empty project outside the checkout.

import { execFile } from "node:child_process";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { describe, expect, it, onTestFinished } from "vitest";
import { useBucket } from "./support/bucket.js";

const BINARY = `chatsnap.${process.platform}-${process.arch}.node`;

function project(files: Record<string, string>, installed = ["package.json", "node/dist", BINARY]) {
  const folder = mkdtempSync(join(tmpdir(), "chatsnap-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const path of installed) {
    const copy = join(folder, "node_modules/chatsnap", path);
    cpSync(join(__dirname, "../..", path), copy, { recursive: true });
  }
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return {
    folder,
    /** Resolves only if the process ends by itself. */
    async run(script: string): Promise<string> {
      const options = { cwd: folder, timeout: 50_000 };
      return (await promisify(execFile)(process.execPath, [script], options)).stdout.trim();
    },
  };
}

describe("the package", () => {
  const bucket = useBucket("MINIO");

  // It leaves behind a global storage, a callback to the old one and a listing half read.
  const turn = `(async () => {
    const migrateFrom = { load: async () => ({ messages: [{ id: "old" }], state: null }) };
    const storage = snapshotStorage({ ...${JSON.stringify(bucket.options)}, migrateFrom });
    const scope = { chatId: crypto.randomUUID() };
    const messages = [...(await storage.load(scope)).messages, { id: "new" }];
    const entries = messages.map((message) => ({ id: message.id, final: true, message }));
    await storage.save({ ...scope, runId: "run", ctx: {} }, { transcript: { entries, state: null } });
    globalThis.kept = [storage, storage.list()];
    await kept[1].next();
    console.log((await storage.load(scope)).messages.map(({ id }) => id).join(" "));
  })();`;
  const esm = `import { snapshotStorage } from "chatsnap"; ${turn}`;

  it.each([
    ["turn.mjs", esm],
    ["turn.cjs", `const { snapshotStorage } = require("chatsnap"); ${turn}`],
  ])("runs %s, and lets the process end", async (name, text) => {
    expect(await project({ [name]: text }).run(name)).toBe("old new");
  });

  it("runs in a worker thread", async () => {
    const main = `new (require("node:worker_threads").Worker)("./turn.mjs");`;
    expect(await project({ "turn.mjs": esm, "main.cjs": main }).run("main.cjs")).toBe("old new");
  });

  it("gives import and require the same two exports", async () => {
    const script = `
      import * as imported from "chatsnap";
      import { createRequire } from "node:module";
      const required = createRequire(import.meta.url)("chatsnap");
      console.log(Object.keys(required).filter((name) => imported[name] === required[name]).join());`;
    const shared = await project({ "both.mjs": script }).run("both.mjs");
    expect(shared.split(",").sort()).toEqual(["ChatsnapError", "snapshotStorage"]);
  });

  it("runs from a bundle that marks it external, and says so to one that does not", async () => {
    const { folder, run } = project({ "turn.mjs": esm });
    const options = { absWorkingDir: folder, entryPoints: ["turn.mjs"], bundle: true };
    const forNode = { ...options, platform: "node", logLevel: "silent" } as const;
    await build({ ...forNode, format: "esm", external: ["chatsnap"], outfile: "a/b/good.mjs" });
    await build({ ...forNode, outfile: "a/b/bad.cjs" });
    expect(await run("a/b/good.mjs")).toBe("old new");
    await expect(run("a/b/bad.cjs")).rejects.toThrow(/mark chatsnap as external/);
  });

  it.each([
    ["missing", {}],
    ["built for another system", { [`node_modules/chatsnap/${BINARY}`]: "not a binary" }],
  ])("says how to get a binary when it is %s", async (_, files) => {
    const { run } = project({ "turn.mjs": esm, ...files }, ["package.json", "node/dist"]);
    await expect(run("turn.mjs")).rejects.toThrow(/npm ci && npm pack.*CHATSNAP_NO_BINARY/s);
  });
});
