// The addon, through the loader and the types that napi-rs generates from ../src.

import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import type * as Addon from "../binding/chatsnap.js";
import { ChatsnapError } from "./error.js";

export type * from "../binding/chatsnap.js";

const BUNDLED =
  'add `serverExternalPackages: ["chatsnap"]` to next.config, `chatsnap()` from ' +
  '"chatsnap/trigger-build" to `build.extensions` in trigger.config, or "chatsnap" to the ' +
  "`external` list of another bundler. The package was bundled, which leaves its binary behind.";

let loaded: typeof Addon | undefined;

/** Loaded at first use, so that importing the package never throws. */
export function binary(): typeof Addon {
  loaded ??= load();
  return loaded;
}

function load(): typeof Addon {
  // An ES module bundle has no `__dirname`.
  if (typeof __dirname !== "string") throw new ChatsnapError("CHATSNAP_NO_BINARY", BUNDLED);
  // File tracers follow this path, and bundlers, which would fail on the binary, do not.
  const folder = join(__dirname, "../binding");
  const loader = join(folder, "chatsnap.js");
  if (!existsSync(loader)) throw new ChatsnapError("CHATSNAP_NO_BINARY", BUNDLED);
  try {
    return createRequire(loader)(loader);
  } catch (cause) {
    const message =
      `no binary in ${folder} loads on ${process.platform}-${process.arch}. In a checkout of ` +
      "chatsnap, `npm ci && npm pack` makes a tarball for that machine, and " +
      "`npm run pack:linux` one that also serves Linux x64. docs/deploy.md has other platforms.";
    throw new ChatsnapError("CHATSNAP_NO_BINARY", message, { cause });
  }
}
