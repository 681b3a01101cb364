// Finds what changed in a transcript since the last save, without serialising the rest of it and
// without trusting ids or object identity: hooks edit messages in place.

import { randomUUID } from "node:crypto";
import { stringify } from "./json.js";
import type { Patch, TranscriptPatch } from "./native.js";
import { hasToJson, matches, record, type Tape } from "./tape.js";

/** The id is only a hint of where to look. */
type Copy = { readonly id: unknown; readonly tape: Tape };

/** Copies of the lists that a native `Texts` holds as text. */
export type Mirror = { readonly messages: readonly Copy[]; readonly stateItems: readonly Copy[] };

export type Entries = { entries: readonly { final?: boolean; message: unknown }[]; state: unknown };

export const EMPTY_MIRROR: Mirror = { messages: [], stateItems: [] };

/** Stands for a list in a state's JSON. It is random, so no state holds it. */
const LIST_MARK = randomUUID();

export function mirrorOfLoad(messages: readonly unknown[]): Mirror {
  return { messages: messages.map(copyOf), stateItems: [] };
}

/** Reads the transcript as it is now. Throws whatever `JSON.stringify` would. */
export function capture(
  { entries, state }: Entries,
  previous: Mirror,
): { mirror: Mirror; patch: TranscriptPatch } {
  const partial: number[] = [];
  const values = entries.map((entry, at) => {
    if (entry.final === false) partial.push(at);
    return entry.message;
  });
  const messages = compare(values, previous.messages);
  const { outline, lists } = takeOutLists(state);
  const items = compare(
    lists.flatMap((list) => Array.from(list)),
    previous.stateItems,
  );
  return {
    mirror: { messages: messages.copies, stateItems: items.copies },
    patch: {
      messages: messages.patch,
      partial,
      stateOutline: outline,
      stateLengths: lists.map((list) => list.length),
      stateItems: items.patch,
    },
  };
}

export function idOf(message: unknown): unknown {
  return (message as { id?: unknown } | null | undefined)?.id;
}

/** A state is large when it holds lists of messages, and those grow as the transcript does. */
function takeOutLists(state: unknown): { outline: string[]; lists: unknown[][] } {
  const lists: unknown[][] = [];
  const takeOut = (_key: string, value: unknown) => {
    // `toJSON` is told an item's position, which it would lose outside its list.
    if (!Array.isArray(value) || value.some(hasToJson)) return value;
    lists.push(value);
    return LIST_MARK;
  };
  try {
    return { outline: (JSON.stringify(state, takeOut) ?? "null").split(`"${LIST_MARK}"`), lists };
  } catch (error) {
    // It nests too deeply for a replacer.
    if (error instanceof RangeError) return { outline: [stringify(state)], lists: [] };
    throw error;
  }
}

function compare(values: readonly unknown[], previous: readonly Copy[]) {
  const copies: Copy[] = [];
  const patch: Patch = { spans: [], fresh: [] };
  let positions: Map<unknown, number> | undefined;
  let expected = 0;
  for (const value of values) {
    let at: number | undefined = expected;
    if (at < previous.length && previous[at]?.id !== idOf(value)) {
      positions ??= new Map(previous.map((copy, position) => [copy.id, position]));
      at = positions.get(idOf(value));
    }
    const copy = at === undefined ? undefined : previous[at];
    if (at !== undefined) expected = at + 1;
    if (copy !== undefined && matches(value, copy.tape)) {
      copies.push(copy);
      extend(patch, at);
    } else {
      // First, because it is what refuses a cycle.
      patch.fresh.push(stringify(value));
      copies.push(copyOf(value));
      extend(patch, undefined);
    }
  }
  return { copies, patch };
}

/** Adds the item at `start` of the previous list, or the next fresh one. */
function extend({ spans }: Patch, start: number | undefined): void {
  const last = spans[spans.length - 1];
  const follower = last?.start === undefined ? undefined : last.start + last.count;
  if (last !== undefined && start === follower) last.count++;
  else spans.push({ start, count: 1 });
}

function copyOf(value: unknown): Copy {
  return { id: idOf(value), tape: record(value) };
}
