// A build extension for Trigger.dev, which copies the installed package into the deployed image.

import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ChatsnapError } from "./error.js";

const NAME = "chatsnap";
const ROOT = join(__dirname, "../..");
/** Trigger.dev's images are Debian 12, which has glibc 2.36. */
const IMAGE_GLIBC_MINOR = 36;

/** The command that makes a tarball for each platform that an image can have. */
const PACK = {
  "linux-x64-gnu": "npm run pack:linux",
  "linux-arm64-gnu": "npm run build -- host aarch64-unknown-linux-gnu && npm pack --ignore-scripts",
};

export type ChatsnapExtensionOptions = {
  /** The image's platform. The default, `linux-x64-gnu`, is that of Trigger.dev's cloud. */
  platform?: keyof typeof PACK;
};

/** The part of Trigger.dev's `BuildExtension` that is used, so that its types are not needed. */
export type ChatsnapExtension = {
  name: string;
  externalsForTarget(): string[];
  onBuildStart(context: { target: string }): void;
  onBuildComplete(
    context: { target: string },
    manifest: { outputPath: string; externals?: { name: string }[] },
  ): void;
};

/**
 * Deploys the chatsnap that the project has installed, wherever that came from.
 *
 * ```ts
 * export default defineConfig({ project, build: { extensions: [chatsnap()] } });
 * ```
 */
export function chatsnap(options: ChatsnapExtensionOptions = {}): ChatsnapExtension {
  const { platform = "linux-x64-gnu" } = options;
  if (!Object.hasOwn(PACK, platform)) {
    const known = Object.keys(PACK).join(" or ");
    throw new ChatsnapError("CHATSNAP_CONFIG", `the image's platform must be ${known}`);
  }
  const binary = `node/binding/${NAME}.${platform}.node`;

  return {
    name: NAME,
    externalsForTarget: () => [NAME],

    // An error here stops the build, whereas one in `onBuildComplete` is only logged.
    onBuildStart({ target }) {
      const problem = target === "dev" ? undefined : problemWith(join(ROOT, binary));
      if (!problem) return;
      throw new ChatsnapError(
        "CHATSNAP_NO_BINARY",
        `the image needs a binary for ${platform}, and ${problem}. In a checkout of chatsnap, ` +
          `run \`${PACK[platform]}\` and install that tarball. docs/deploy.md lists what it needs.`,
      );
    },

    onBuildComplete({ target }, manifest) {
      if (target === "dev") return;
      // The image would ask the registry for each of these by name, whatever the project installed.
      manifest.externals = manifest.externals?.filter(({ name }) => name !== NAME);
      // The image copies the build's output over what it has installed.
      for (const path of ["package.json", "node/dist", "node/binding/chatsnap.js", binary]) {
        const copy = join(manifest.outputPath, "node_modules", NAME, path);
        cpSync(join(ROOT, path), copy, { recursive: true, dereference: true });
      }
    },
  };
}

function problemWith(binary: string): string | undefined {
  if (!existsSync(binary)) return "the installed package has none";
  const versions = readFileSync(binary, "latin1").matchAll(/\0GLIBC_2\.(\d+)/g);
  const minor = Math.max(...Array.from(versions, ([, digits]) => Number(digits)));
  if (minor <= IMAGE_GLIBC_MINOR) return undefined;
  return `the installed one needs glibc 2.${minor}, but the image has 2.${IMAGE_GLIBC_MINOR}`;
}
