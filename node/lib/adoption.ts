// Which load, if any, a run goes on from. `load` is told no run, and hooks and servers call it too,
// so a run takes over a load's writer only on evidence in its save. Taking the wrong one would
// remove messages that the run never saw; taking none only keeps that save from removing any.

import type { TranscriptChangeset, TranscriptStorageContext } from "@trigger.dev/sdk/ai";
import { idOf } from "./mirror.js";
import { originOf } from "./origin.js";

/** What a load returned, as far as it can tell runs apart. */
export type Load = {
  readonly origin: symbol;
  /** The ids that it can remove: none once it is evicted. */
  ids: readonly unknown[];
  readonly isEmpty: boolean;
  readonly firstId: unknown;
  readonly lastOutEventId: string | undefined;
  /** Since this load, another of its chat has failed or gone, which the run may have booted from. */
  doubted: boolean;
};

export type FirstSave = {
  readonly context: Pick<TranscriptStorageContext, "trigger" | "turn">;
  readonly changeset: TranscriptChangeset;
  /** A load of this chat has failed or gone at some time. */
  readonly lostLoad: boolean;
  /** Some run's writer has been dropped, so this may not be the run's first save after all. */
  readonly lostRun: boolean;
};

/** The load whose first message, as an object, opens the transcript. It holds for any save. */
export function continuedLoad<T extends Load>(
  loads: readonly T[],
  { transcript }: TranscriptChangeset,
): T | undefined {
  const first = transcript.entries[0]?.message;
  return loads.find((load) => load.origin === originOf(first) && load.firstId === idOf(first));
}

/** The load that a run booted from, and those that it could not be told from. Oldest load first. */
export function bootLoad<T extends Load>(
  loads: readonly T[],
  save: FirstSave,
): { load: T | undefined; rivals: T[] } {
  const messages: unknown[] = save.changeset.transcript.entries.map((entry) => entry.message);
  const plausible = loads.filter((load) => isPlausible(load, save));

  // A run that holds objects of a load that is not on offer did not boot from any that is.
  const origin = messages.map(originOf).find((origin) => origin !== undefined);
  if (origin) return { load: plausible.find((load) => load.origin === origin), rivals: [] };

  const alike = plausible.filter((load) => resembles(load, messages, save));
  const load = leastRemoving(alike, messages);
  if (alike.length > 0) return { load, rivals: alike.filter((other) => other !== load) };
  // An empty load can remove nothing, and saves the first save from meeting a tombstone.
  return { load: plausible.findLast((load) => load.isEmpty), rivals: [] };
}

/** A continuation's first save repeats the loaded output cursor. Other runs' have none yet. */
function resumes(load: Load, { cursors }: TranscriptChangeset): boolean {
  return load.lastOutEventId !== undefined && load.lastOutEventId === cursors?.lastOutEventId;
}

function isPlausible(load: Load, { changeset, lostLoad }: FirstSave): boolean {
  return resumes(load, changeset) || !(lostLoad || startsAfresh(load, changeset));
}

function startsAfresh(load: Load, changeset: TranscriptChangeset): boolean {
  const { cursors, transcript } = changeset;
  if (cursors === undefined || cursors.lastOutEventId !== undefined) return false;
  if (load.lastOutEventId !== undefined) return true;
  const kept = new Set(transcript.entries.map((entry) => idOf(entry.message)));
  return load.ids.some((id) => !kept.has(id)) && !cuts(load, changeset);
}

/**
 * Whether the run says that it took out loaded messages, which a run that began empty cannot. On a
 * chat with no cursor, nothing else tells a clear from an undo of an empty history. The changes are
 * only evidence: what is written is still the transcript.
 */
function cuts({ ids }: Load, { changes }: TranscriptChangeset): boolean {
  const cut = changes?.find(({ op }) => op === "remove" || op === "truncateAfter");
  if (cut?.op === "remove") return ids.includes(cut.id);
  return cut?.op === "truncateAfter" && ids.includes(cut.afterId);
}

/** For a save that holds none of the loaded objects: a clear, an edit of the first, or clones. */
function resembles(load: Load, messages: unknown[], save: FirstSave): boolean {
  const { context, changeset, lostRun } = save;
  if (load.doubted || (lostRun && context.turn > 0)) return false;
  const sameCursor = load.lastOutEventId === changeset.cursors?.lastOutEventId;
  if (isId(load.firstId) && load.firstId === idOf(messages[0])) {
    return sameCursor || changeset.cursors === undefined;
  }
  const isAction = changeset.reason === "action" || context.trigger?.startsWith("action");
  return isAction && (resumes(load, changeset) || (sameCursor && cuts(load, changeset)));
}

/** The load that removes only what each of the others would remove too, if there is one. */
function leastRemoving<T extends Load>(loads: T[], messages: unknown[]): T | undefined {
  if (loads.length < 2) return loads[0];
  const kept = new Set(messages.map(idOf).filter(isId));
  const removals = loads.map((load) => load.ids.filter((id) => !kept.has(id as string)));
  const sets = removals.map((ids) => new Set(ids));
  const fewest = Math.min(...removals.map((ids) => ids.length));
  const isLeast = (ids: unknown[]) =>
    ids.length === fewest && sets.every((set) => ids.every((id) => set.has(id)));
  return loads[removals.findIndex(isLeast)];
}

function isId(id: unknown): id is string {
  return typeof id === "string" && id !== "";
}
