// Values to JSON text and back.

import { ChatsnapError, inChat } from "./error.js";
import { afterToJson } from "./tape.js";

/** What `JSON.stringify` writes, also for a value that nests deeper than it can follow. */
export function stringify(value: unknown): string {
  try {
    return JSON.stringify(value) ?? "null";
  } catch (error) {
    if (error instanceof RangeError) return stringifyDeep(value);
    throw error;
  }
}

/** Runs `write`, which turns the caller's values into JSON, and explains its failure. */
export function asJson<T>(chatId: string | undefined, write: () => T): T {
  try {
    return write();
  } catch (cause) {
    if (cause instanceof ChatsnapError) throw cause;
    const message =
      "a value cannot be written as JSON; look for a cycle, a BigInt or a toJSON that throws";
    throw new ChatsnapError("CHATSNAP_INVALID", inChat(chatId, message), { cause });
  }
}

/** The items of JSON arrays, end to end. Stored values are whatever was saved. */
export function parseChunks<T>(chunks: readonly string[], before: readonly T[] = []): T[] {
  return before.concat(...chunks.map((chunk): T[] => JSON.parse(chunk)));
}

type Open = { value: object; keys: string[]; next: number; isEmpty: boolean };

function stringifyDeep(root: unknown): string {
  const [text, stack, ancestors] = [[] as string[], [] as Open[], new Set<object>()];
  /** The text of a leaf, or of a container's opening. */
  const open = (member: unknown, key: string): string | undefined => {
    const value = afterToJson(member, key);
    const isPlain = (value: object) => Object.prototype.toString.call(value) === "[object Object]";
    if (typeof value !== "object" || value === null || !(Array.isArray(value) || isPlain(value))) {
      return JSON.stringify(value);
    }
    if (ancestors.has(value)) throw new TypeError("the value holds itself");
    ancestors.add(value);
    const keys = Array.isArray(value) ? Array.from(value.keys(), String) : Object.keys(value);
    stack.push({ value, keys, next: 0, isEmpty: true });
    return Array.isArray(value) ? "[" : "{";
  };
  text.push(open(root, "") ?? "null");
  for (let top = stack.at(-1); top !== undefined; top = stack.at(-1)) {
    const [key, isList] = [top.keys[top.next++], Array.isArray(top.value)];
    if (key === undefined) {
      text.push(isList ? "]" : "}");
      ancestors.delete(top.value);
      stack.pop();
      continue;
    }
    const member = open(Reflect.get(top.value, key), key) ?? (isList ? "null" : undefined);
    if (member === undefined) continue;
    text.push(top.isEmpty ? "" : ",", isList ? "" : `${JSON.stringify(key)}:`, member);
    top.isEmpty = false;
  }
  return text.join("");
}
