import { defineConfig } from "@trigger.dev/sdk";

export default defineConfig({
  project: "proj_your_project",
  dirs: ["./trigger"],
  maxDuration: 3600,
  // A bundle cannot hold the binary.
  build: { external: ["chatsnap"] },
});
