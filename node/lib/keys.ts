// The `keys` option. Keys cross to Rust as the text of a key file.

import { ChatsnapError } from "./error.js";
import { binary } from "./native.js";

/** age identities, `AGE-SECRET-KEY-1…`, or the texts of key files. The first seals, and any opens. */
export type Keys = readonly string[];

/** A tenant's keys. `tenant` is undefined for the chats that have none. */
export type KeyFunction = (
  tenant: string | undefined,
) => Keys | null | undefined | Promise<Keys | null | undefined>;

/** A new key, such as for a new tenant. */
export function generateKey(): string {
  return binary().generateKey();
}

/** A variable that is unset or empty must not make an older key the current one. */
function isKeyList(value: unknown): value is Keys {
  const isKey = (key: unknown) => typeof key === "string" && key.trim() !== "";
  return Array.isArray(value) && value.length > 0 && Array.from(value).every(isKey);
}

/** A list is checked here, at first use, as a build step may lack the variables that it comes from. */
export function nativeKeys(keys: Keys | KeyFunction | undefined) {
  if (typeof keys !== "function") {
    if (keys === undefined || isKeyList(keys)) return keys?.join("\n");
    throw new ChatsnapError("CHATSNAP_CONFIG", "the option keys is empty, or has an unset entry");
  }
  return async (tenant: string | null | undefined): Promise<string> => {
    const answer = await keys(tenant ?? undefined);
    return isKeyList(answer) ? answer.join("\n") : "";
  };
}
