#!/usr/bin/env node
// `npx chatsnap`. Touching `process.stdin` or `process.stdout` here would make a pipe non-blocking,
// and a signal listener would never run, as the command holds the thread.

import { ChatsnapError } from "./error.js";
import { binary } from "./native.js";

const SETUP_FAILED = 6;

try {
  process.exitCode = binary().runCommand(process.argv.slice(2));
} catch (error) {
  if (!(error instanceof ChatsnapError)) throw error;
  console.error(error.message);
  process.exitCode = SETUP_FAILED;
}
