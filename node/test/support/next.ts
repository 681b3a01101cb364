// The Next.js example's server, and a Chromium to drive it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:net";
import { delimiter, join } from "node:path";
import { type Browser, chromium } from "playwright-core";
import { vi } from "vitest";

export type Server = { origin: string; log: string; stop(): Promise<void> };

/** Runs Node with `args` until `stop`, on a free port of the loopback address. */
export async function serve(cwd: string, args: string[], more: object = {}): Promise<Server> {
  const PORT = String(await freePort());
  const env = {
    ...process.env,
    NEXT_TELEMETRY_DISABLED: "1",
    HOSTNAME: "127.0.0.1",
    PORT,
    ...more,
  };
  const child = spawn(process.execPath, args, { cwd, env: { ...env, NODE_ENV: "production" } });
  const exit = once(child, "exit");
  const stop = async () => void (child.kill("SIGKILL") && (await exit));
  const server = { origin: `http://127.0.0.1:${PORT}`, log: "", stop };
  for (const output of [child.stdout, child.stderr]) {
    output.on("data", (data) => {
      server.log += data;
    });
  }
  await vi
    .waitUntil(() => server.log.includes("Ready"), 120_000)
    .catch(async () => {
      await stop();
      throw new Error(`the server did not start: ${server.log}`);
    });
  return server;
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as { port: number };
  await once(server.close(), "close");
  return port;
}

export function launchChromium(): Promise<Browser> {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  if (!executablePath) throw new Error("chromium is not on the PATH: run scripts/test.sh");
  // Playwright turns off updates and background requests. This keeps any that remain from leaving.
  const resolver = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
  const args = ["--disable-gpu", "--disable-quic", "--no-proxy-server", resolver];
  return chromium.launch({ executablePath, args });
}
