// Loads the binary, and declares what ../src exports.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { ChatsnapError } from "./error.js";

export type Options = {
  url?: string;
  endpoint?: string;
  region?: string;
  credentials?: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
  kmsKeyId?: string;
  sizeLimit?: number;
  timeoutMs?: number;
};
export type Chat = { chatId: string; tenant: string | undefined };
export type Cursors = { lastOutEventId?: string; lastInEventId?: string };
export type Patch = { spans: { start: number | undefined; count: number }[]; fresh: string[] };
export type TranscriptPatch = {
  messages: Patch;
  partial: number[];
  stateOutline: string[];
  stateLengths: number[];
  stateItems: Patch;
};
export type Save = Cursors & { transcript: TranscriptPatch };
export type Loaded = Cursors & {
  chunks: string[];
  partial: number[];
  state?: string;
  nextCursor?: string;
};
export type LoadOld = () => Promise<string>;

export interface Handle {
  memoryLen(): number;
  shrink(): void;
}

interface Listing {
  nextBatch(): Promise<{ chatId: string; size: number; savedAt: number }[]>;
  close(): Promise<void>;
}

export interface Storage {
  load(chat: Chat, handle: Handle, old?: LoadOld): Promise<Loaded>;
  loadPage(chat: Chat, limit?: number, before?: string, old?: LoadOld): Promise<Loaded>;
  save(chat: Chat, handle: Handle, save: Save, old?: LoadOld): Promise<void>;
  delete(chat: Chat, force: boolean): Promise<boolean>;
  list(tenant?: string): Listing;
  fork(from: Chat, to: Chat, at?: string, old?: LoadOld): Promise<number>;
  history(chat: Chat): Promise<{ id: string; size: number; savedAt: number; isLatest: boolean }[]>;
  restore(chat: Chat, version: string): Promise<void>;
}

interface Binary {
  Storage: new (options: Options) => Storage;
  Handle: new () => Handle;
  diff(from: string, to: string): string;
  reduce(transcript: string, changes: string): string;
}

let loaded: Binary | undefined;

/** Loaded at first use, so that importing the package never throws. */
export function binary(): Binary {
  loaded ??= loadBinary();
  return loaded;
}

function loadBinary(): Binary {
  const platform = `${process.platform}-${process.arch}`;
  // An ES module bundle has no `__dirname`.
  const folder = typeof __dirname === "string" ? join(__dirname, "../..") : ".";
  const path = join(folder, `chatsnap.${platform}.node`);
  const advice =
    `Build it with Rust on ${platform}: run \`npm ci && npm pack\` in a checkout and install that ` +
    "tarball, or install from the git URL. If you bundle, mark chatsnap as external.";
  if (!existsSync(path)) {
    throw new ChatsnapError("CHATSNAP_NO_BINARY", `there is no binary at ${path}. ${advice}`);
  }
  try {
    return require(path);
  } catch (cause) {
    const message = `the binary does not load here (${cause}). ${advice}`;
    throw new ChatsnapError("CHATSNAP_NO_BINARY", message, { cause });
  }
}
