// Builds the package: the binary with cargo, and node/dist with tsc. `--debug` is for the tests.

import { execFileSync } from "node:child_process";
import { copyFileSync, realpathSync, renameSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = realpathSync(fileURLToPath(new URL("..", import.meta.url)));

function buildBinary(debug) {
  const args = ["build", "--locked", "-p", "chatsnap-node", ...(debug ? [] : ["--release"])];
  const report = execFileSync("cargo", [...args, "--message-format=json-render-diagnostics"], {
    cwd: root,
    encoding: "utf8",
    maxBuffer: Number.POSITIVE_INFINITY,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const library = report
    .trim()
    .split("\n")
    .flatMap((line) => JSON.parse(line).filenames ?? [])
    .find((file) => /chatsnap_node\.(so|dylib|dll)$/.test(file));
  const binary = join(root, `chatsnap.${process.platform}-${process.arch}.node`);
  // Writing over a binary in place would crash the processes that have it loaded.
  copyFileSync(library, `${binary}.${process.pid}`);
  renameSync(`${binary}.${process.pid}`, binary);
}

function buildScripts() {
  const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc");
  execFileSync(process.execPath, [tsc, "-p", join(root, "node/lib")], { stdio: "inherit" });
}

// npm runs `prepare` for `npm pack` and for an install from git, which need the release binary,
// but also for `npm ci` in a checkout, which does not.
const { npm_command, npm_config_local_prefix = root } = process.env;
if (npm_command !== "ci" || realpathSync(npm_config_local_prefix) !== root) {
  try {
    buildBinary(process.argv.includes("--debug"));
    buildScripts();
  } catch (error) {
    const noCargo = error.code === "ENOENT" && error.path === "cargo";
    console.error(noCargo ? "Building chatsnap needs Rust: see https://rustup.rs" : error.message);
    process.exitCode = 1;
  }
}
