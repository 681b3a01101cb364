// Lets Rust, which decides when the old storage is asked, call it.

import { AsyncResource } from "node:async_hooks";
import type { TranscriptScope, TranscriptStorage } from "@trigger.dev/sdk/ai";
import { fromNative } from "./error.js";
import type { LoadOld } from "./native.js";

type OldStorage<T> = Pick<TranscriptStorage<T>, "load">;

/** Wraps a native call about one chat. `call` may be made later, in any async context. */
export type WithOld = <R>(call: (old: LoadOld | undefined) => Promise<R>) => Promise<R>;

export function withOld<T>(old: OldStorage<T> | undefined, scope: TranscriptScope<T>): WithOld {
  const { chatId, clientData } = scope;
  let failure: { cause: unknown } | undefined;
  // The SDK's default storage finds its API client in the caller's async context.
  const load =
    old &&
    AsyncResource.bind(async () => {
      try {
        return await read(old, { chatId, clientData });
      } catch (cause) {
        failure = { cause };
        return JSON.stringify({
          failure: `its load failed with ${kindOf(cause)}; check that it is reachable from here`,
        });
      }
    });
  return (call) =>
    call(load).catch((error) => {
      throw fromNative(error, failure);
    });
}

/** With no options, because only that load gives the state. */
async function read<T>(old: OldStorage<T>, scope: TranscriptScope<T>): Promise<string> {
  const { messages, nonFinalIds, state, cursors } = await old.load(scope);
  const partial = new Set(nonFinalIds);
  const entries = messages.map((message) => ({ final: !partial.has(message?.id), message }));
  return JSON.stringify({ chat: { transcript: { entries, state }, cursors: cursors ?? {} } });
}

/** Another storage's message may quote content or credentials, so it is only the `cause`. */
function kindOf(error: unknown): string {
  const { name, code, status } = Object(error) as Record<string, unknown>;
  const words = [name, code, status].filter((word) => ["string", "number"].includes(typeof word));
  return words.filter((word) => /^\w{1,64}$/.test(String(word))).join(" ") || "an error";
}
