import type { TranscriptScope } from "@trigger.dev/sdk/ai";
import * as check from "./arguments.js";
import { withEnvironment } from "./environment.js";
import { ChatsnapError, fromNative, inChat, rethrowNative } from "./error.js";
import { withOld } from "./migration.js";
import { idOf, mirrorOfLoad } from "./mirror.js";
import { binary, type Loaded, type Storage } from "./native.js";
import type { LoadResult, SnapshotStorage, SnapshotStorageOptions } from "./types.js";
import { Writer } from "./writer.js";
import { Writers } from "./writers.js";

const DEFAULT_MEMORY_BUDGET = 256 * 2 ** 20;

/**
 * A storage that keeps each chat as one compressed blob, in a bucket or a folder. Make one for the
 * process. It checks its options at once, and makes no request until it is used.
 *
 * ```ts
 * export const storage = snapshotStorage({ url: "s3://my-bucket/chats/prod" });
 * export const myChat = chat.agent({ id: "my-chat", storage, run });
 * ```
 */
export function snapshotStorage<TClientData = unknown>(
  options: SnapshotStorageOptions<TClientData> = {},
): SnapshotStorage<TClientData> {
  const native = open(options);
  const { tenant, migrateFrom, memoryBudget = DEFAULT_MEMORY_BUDGET } = options;
  const writers = new Writers(memoryBudget);
  const chatOf = (scope: TranscriptScope<TClientData>) => check.chatOf(scope, tenant);

  // Plain functions, so that `{ ...storage, loadContext }` is a storage too.
  return {
    async load(scope, page) {
      const chat = chatOf(scope);
      const call = withOld(migrateFrom, scope);
      if (page !== undefined) {
        const { limit, before } = check.pageOf(page);
        return resultOf(await call((old) => native.loadPage(chat, limit, before, old)));
      }
      const writer = new Writer();
      const loaded = await call((old) => native.load(chat, writer.handle, old)).catch((error) => {
        writers.loadFailed(chat);
        throw error;
      });
      const result = resultOf(loaded);
      writer.mirror = mirrorOfLoad(result.messages);
      writers.loaded(chat, writer, result.messages, loaded.lastOutEventId);
      return result;
    },

    async save(context, changeset) {
      const chat = chatOf(context);
      check.checkSave(context, changeset);
      const cursors = check.cursorsOf(changeset);
      const call = withOld(migrateFrom, context);
      const kept = writers.acquire(chat, context, changeset);
      try {
        await kept.writer.save(changeset.transcript, (transcript) =>
          call((old) => native.save(chat, kept.writer.handle, { ...cursors, transcript }, old)),
        );
      } catch (cause) {
        if (cause instanceof ChatsnapError) throw cause;
        const message =
          "a message or the state cannot be written as JSON; " +
          "look for a cycle, a BigInt, very deep nesting or a toJSON that throws";
        throw new ChatsnapError("CHATSNAP_INVALID", inChat(chat.chatId, message), { cause });
      } finally {
        writers.release(kept);
      }
    },

    async delete(scope, options) {
      return native.delete(chatOf(scope), options?.force === true).catch(rethrowNative);
    },

    async *list(scope) {
      const listing = native.list(check.tenantOf(scope?.clientData as TClientData, tenant));
      try {
        for (;;) {
          const batch = await listing.nextBatch().catch(rethrowNative);
          if (batch.length === 0) return;
          yield* batch.map(withDate);
        }
      } finally {
        await listing.close();
      }
    },

    async fork(scope, to) {
      const from = chatOf(scope);
      const fork = { ...from, chatId: check.text(to?.chatId, "the new chatId") };
      const at = check.optionalText(to.at, "at");
      return withOld(migrateFrom, scope)((old) => native.fork(from, fork, at, old));
    },

    async history(scope) {
      return (await native.history(chatOf(scope)).catch(rethrowNative)).map(withDate);
    },

    async restore(scope, versionId) {
      await native.restore(chatOf(scope), check.text(versionId, "versionId")).catch(rethrowNative);
    },
  };
}

function open<T>(options: SnapshotStorageOptions<T>): Storage {
  check.checkOptions(options);
  const { Storage } = binary();
  try {
    return withEnvironment((env) => new Storage({ ...options, env }));
  } catch (error) {
    throw fromNative(error);
  }
}

/** Stored messages are whatever was saved, so their type is the caller's to name. */
function resultOf(loaded: Loaded): LoadResult<never> {
  const { lastOutEventId, lastInEventId, nextCursor } = loaded;
  const messages = ([] as never[]).concat(...loaded.chunks.map((chunk) => JSON.parse(chunk)));
  const cursors = {
    ...(lastOutEventId !== undefined && { lastOutEventId }),
    ...(lastInEventId !== undefined && { lastInEventId }),
  };
  return {
    messages,
    state: JSON.parse(loaded.state ?? "null"),
    nonFinalIds: loaded.partial.map((at) => idOf(messages[at]) as string),
    ...(Object.keys(cursors).length > 0 && { cursors }),
    ...(nextCursor !== undefined && { nextCursor }),
  };
}

function withDate<T extends { savedAt: number }>(item: T) {
  return { ...item, savedAt: new Date(item.savedAt) };
}
