import type { NextConfig } from "next";

export default {
  // The package holds a native binary, which a bundle cannot.
  serverExternalPackages: ["chatsnap"],
  output: process.env.STANDALONE ? "standalone" : undefined,
  // Next.js would take the checkout around this folder for the project.
  outputFileTracingRoot: import.meta.dirname,
  // No check for updates, and no generated files for coding tools.
  experimental: { agentUpgrade: false },
  agentRules: false,
} satisfies NextConfig;
