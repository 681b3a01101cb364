// Builds what ships: the addon for each Rust target named, or for this machine, and node/dist.
// `host` names this machine.

import { rmSync } from "node:fs";
import { NapiCli } from "@napi-rs/cli";
import { BINDING, compileTypeScript, hostTarget } from "./common.mjs";

const GLIBC = "2.28";

/** A Linux target that is named is linked by Zig, so the result does not depend on the host. */
function portable(target) {
  if (!target.includes("-linux-")) return { target };
  return { target: target.endsWith("-gnu") ? `${target}.${GLIBC}` : target, crossCompile: true };
}

const host = hostTarget();
const names = process.argv.slice(2);
const builds = names.filter((name) => name !== "host").map(portable);
if (builds.length === 0 || (names.includes("host") && !names.includes(host))) {
  builds.push({ target: host });
}

// A binary left by an earlier build would be packed beside code that it does not match.
rmSync(BINDING.outputDir, { recursive: true, force: true });
for (const build of builds) {
  const { task } = await new NapiCli().build({
    ...BINDING,
    ...build,
    package: "chatsnap-node",
    profile: "dist",
    noDefaultFeatures: true,
    cargoOptions: ["--locked"],
  });
  await task;
}
compileTypeScript();
