// Checks that need an optimised tarball or take minutes. scripts/test-package.sh runs them.

import { spawn } from "node:child_process";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { useBucket } from "./support/bucket.js";
import { freePort } from "./support/next.js";
import { folderWith, run, TARBALL, turn, useProjects } from "./support/project.js";

const NEXT = ["next@16.5.3", "react@19", "react-dom@19"];

describe.runIf(TARBALL)("the shipped tarball", { timeout: 900_000 }, () => {
  const project = useProjects();
  const bucket = useBucket("MINIO");

  it("has binaries of at most 14 MB, which need no glibc after 2.28", () => {
    const binding = join(project(), "node_modules/chatsnap/node/binding");
    const names = readdirSync(binding).filter((name) => name.endsWith(".node"));
    expect(names).toContain("chatsnap.linux-x64-gnu.node");
    for (const name of names) {
      const bytes = readFileSync(join(binding, name), "latin1");
      expect(bytes.length, name).toBeLessThanOrEqual(14e6);
      const minors = Array.from(bytes.matchAll(/\0GLIBC_2\.(\d+)/g), ([, minor]) => Number(minor));
      expect(Math.max(...minors), name).toBeLessThanOrEqual(28);
    }
  });

  /** Builds an app, moves its standalone output away from it, and gives the reply of its route. */
  async function standalone(bundler: string, config: object): Promise<string> {
    const folder = project({
      "next.config.mjs": `export default ${JSON.stringify({ output: "standalone", ...config })}`,
      "app/turn/route.js": `
        import { snapshotStorage } from "chatsnap";
        export const dynamic = "force-dynamic";
        async function turn() { ${turn(bucket.options)} }
        export const GET = async () => new Response(await turn().catch((error) => error.message));`,
    });
    await run(folder, "npm", ["install", "--prefer-offline", "--no-audit", ...NEXT]);
    await run(folder, "npx", ["next", "build", bundler], { NEXT_TELEMETRY_DISABLED: "1" });
    const moved = folderWith({}, join(folder, ".next/standalone"));
    rmSync(join(folder, "node_modules"), { recursive: true });

    const port = await freePort();
    const env = { ...process.env, HOSTNAME: "127.0.0.1", PORT: String(port) };
    const server = spawn(process.execPath, ["server.js"], { cwd: moved, env, stdio: "pipe" });
    onTestFinished(() => void server.kill());
    let log = "";
    server.stdout.on("data", (data) => {
      log += data;
    });
    await expect.poll(() => log, { timeout: 120_000 }).toContain("Ready");
    return run(moved, "curl", ["--silent", "--noproxy", "*", `http://127.0.0.1:${port}/turn`]);
  }

  it.each(["--turbopack", "--webpack"])("runs in Next's standalone output: %s", async (bundler) => {
    expect(await standalone(bundler, { serverExternalPackages: ["chatsnap"] })).toBe("old new");
  });

  it.each(["--turbopack", "--webpack"])(
    "names the setting that Next lacks: %s",
    async (bundler) => {
      expect(await standalone(bundler, {})).toMatch(/^chatsnap: add `serverExternalPackages/);
    },
  );
});
