import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

export default defineConfig({
  resolve: { alias: { chatsnap: fileURLToPath(new URL("lib/index.ts", import.meta.url)) } },
  cacheDir: "../node_modules/.vite",
  test: {
    include: ["test/*.test.ts"],
    setupFiles: ["test/support/isolate.ts"],
    // The binary reads the process's own environment, which a worker thread cannot change.
    pool: "forks",
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});
