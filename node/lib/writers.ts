// The seam has no handle to pass from `load` to `save`, so the writers are kept here, by tenant,
// chat, run and attempt, within a byte budget.

import type { TranscriptChangeset, TranscriptStorageContext } from "@trigger.dev/sdk/ai";
import { bootLoad, continuedLoad, type Load } from "./adoption.js";
import { idOf } from "./mirror.js";
import type { Chat } from "./native.js";
import { markOrigin } from "./origin.js";
import { Writer } from "./writer.js";

/** Bounds the search at each save when a server loads one chat over and over. */
const MAX_UNCLAIMED = 16;
/** The part of the budget that evicted writers may take, to keep deleted chats from returning. */
const SHRUNK_SHARE = 1 / 4;

type ChatRecord = {
  readonly key: string;
  readonly runs: Map<string, Kept>;
  /** Oldest first. */
  unclaimed: Kept[];
  lostLoad: boolean;
};

/** A writer, with its run or, until a run claims it, with what its load returned. */
export type Kept = Load & { readonly writer: Writer; readonly chat: ChatRecord; run?: string };

/** Writers and their sizes, least recently used first. */
class Tier extends Map<Kept, number> {
  bytes = 0;

  add(kept: Kept): void {
    const bytes = kept.writer.measure();
    this.set(kept, bytes);
    this.bytes += bytes;
  }

  remove(kept: Kept): void {
    this.bytes -= this.get(kept) ?? 0;
    this.delete(kept);
  }
}

export class Writers {
  readonly #budget: number;
  readonly #chats = new Map<string, ChatRecord>();
  /** A writer is in neither tier while it saves. */
  readonly #whole = new Tier();
  readonly #shrunk = new Tier();
  #lostRun = false;

  constructor(budget: number) {
    this.#budget = budget;
  }

  /** Keeps the writer of a whole load for the run that may have booted from it. */
  loaded(chat: Chat, writer: Writer, messages: readonly unknown[], lastOutEventId?: string): void {
    const kept = keep(this.#record(chat), writer, messages, lastOutEventId);
    this.#offer(kept);
    this.release(kept);
  }

  /** Notes that a run may be going on without its history. */
  loadFailed(chat: Chat): void {
    // A load of nothing keeps the chat's record, and so the note, for as long as there is room.
    const kept = keep(this.#record(chat), new Writer());
    kept.chat.lostLoad = true;
    for (const load of kept.chat.unclaimed) load.doubted = true;
    this.#offer(kept);
    this.#shrunk.add(kept);
    this.#trim(kept);
  }

  /** The writer for a save. Pass it to `release` once that has settled. */
  acquire(chat: Chat, context: TranscriptStorageContext, changeset: TranscriptChangeset): Kept {
    const record = this.#record(chat);
    const run = JSON.stringify([context.runId, context.ctx?.attempt?.number]);
    const current = record.runs.get(run);
    const kept =
      continuedLoad(record.unclaimed, changeset) ??
      current ??
      this.#bootLoad(record, context, changeset) ??
      keep(record, new Writer());
    this.#takeOut(kept);
    if (kept !== current) {
      record.unclaimed = record.unclaimed.filter((other) => other !== kept);
      record.runs.set(run, Object.assign(kept, { run, ids: [] }));
      if (current) {
        kept.writer.follow(current.writer);
        this.release(current);
      }
    }
    return kept;
  }

  release(kept: Kept): void {
    if (!kept.writer.isIdle) return;
    this.#takeOut(kept);
    if (kept.run !== undefined && kept.chat.runs.get(kept.run) !== kept) {
      // Its run has gone on from a later load. The collector cannot see what Rust holds.
      kept.writer.shrink();
      return;
    }
    this.#whole.add(kept);
    this.#trim(kept);
  }

  #bootLoad(record: ChatRecord, context: TranscriptStorageContext, changeset: TranscriptChangeset) {
    if (record.unclaimed.length === 0) return undefined;
    const save = { context, changeset, lostLoad: record.lostLoad, lostRun: this.#lostRun };
    const { load, rivals } = bootLoad(record.unclaimed, save);
    // The load taken may be another run's, which must not then settle for one that has seen more.
    for (const rival of rivals) rival.doubted = true;
    return load;
  }

  #offer(kept: Kept): void {
    const { unclaimed } = kept.chat;
    unclaimed.push(kept);
    if (unclaimed.length > MAX_UNCLAIMED && unclaimed[0]) this.#drop(unclaimed[0]);
  }

  /** Spares `newest`, or else a chat larger than the budget could never undo. */
  #trim(newest: Kept): void {
    for (const kept of this.#whole.keys()) {
      const reserved = Math.min(this.#shrunk.bytes, this.#budget * SHRUNK_SHARE);
      if (kept === newest || this.#whole.bytes + reserved <= this.#budget) break;
      this.#whole.remove(kept);
      kept.writer.shrink();
      this.#shrunk.add(Object.assign(kept, { ids: [] }));
    }
    for (const kept of this.#shrunk.keys()) {
      if (kept === newest || this.#shrunk.bytes <= this.#budget * SHRUNK_SHARE) break;
      this.#drop(kept);
    }
  }

  #drop(kept: Kept): void {
    const { chat, run } = kept;
    this.#takeOut(kept);
    kept.writer.shrink();
    if (run === undefined) {
      chat.unclaimed = chat.unclaimed.filter((other) => other !== kept);
      chat.lostLoad = true;
      // Only a load at the same cursor could be mistaken for this one.
      for (const load of chat.unclaimed)
        load.doubted ||= load.lastOutEventId === kept.lastOutEventId;
    } else {
      chat.runs.delete(run);
      this.#lostRun = true;
    }
    if (chat.runs.size + chat.unclaimed.length === 0) this.#chats.delete(chat.key);
  }

  #takeOut(kept: Kept): void {
    this.#whole.remove(kept);
    this.#shrunk.remove(kept);
  }

  #record({ tenant, chatId }: Chat): ChatRecord {
    const key = JSON.stringify([tenant, chatId]);
    const record = this.#chats.get(key) ?? { key, runs: new Map(), unclaimed: [], lostLoad: false };
    this.#chats.set(key, record);
    return record;
  }
}

function keep(
  chat: ChatRecord,
  writer: Writer,
  messages: readonly unknown[] = [],
  lastOutEventId?: string,
): Kept {
  const ids = messages.map(idOf);
  const load = { origin: markOrigin(messages), ids, isEmpty: ids.length === 0, firstId: ids[0] };
  return { ...load, lastOutEventId, doubted: false, chat, writer };
}
