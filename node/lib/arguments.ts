// Checks what callers, and through them browsers, pass in.

import { randomUUID } from "node:crypto";
import type {
  TranscriptChangeset,
  TranscriptLoadOptions,
  TranscriptScope,
  TranscriptStorageContext,
} from "@trigger.dev/sdk/ai";
import { ChatsnapError, inChat } from "./error.js";
import type { Chat, Save } from "./native.js";
import { isObject } from "./origin.js";
import type { SnapshotStorageOptions } from "./types.js";

type TenantOf<TClientData> = SnapshotStorageOptions<TClientData>["tenant"];

const MAX_LIMIT = 2 ** 32 - 1;

/** Half a surrogate pair would reach Rust as U+FFFD, and two ids would become one. */
function isText(value: unknown): value is string {
  return typeof value === "string" && !/\p{Surrogate}/u.test(value);
}

export function text(value: unknown, name: string): string {
  if (isText(value)) return value;
  throw new ChatsnapError("CHATSNAP_INVALID", `${name} must be a string of whole characters`);
}

export function optionalText(value: unknown, name: string): string | undefined {
  return value === undefined || value === null ? undefined : text(value, name);
}

export function checkOptions<T>(options: SnapshotStorageOptions<T>): void {
  if (!isObject(options)) {
    throw new ChatsnapError("CHATSNAP_CONFIG", "snapshotStorage takes an object, such as { url }");
  }
  const isAmount = (value: unknown) => typeof value === "number" && value >= 0;
  const { credentials, migrateFrom } = options;
  const rules: [keyof typeof options, boolean, string][] = [
    ["url", isText(options.url), "a string"],
    ["endpoint", isText(options.endpoint), "a string"],
    ["region", isText(options.region), "a string"],
    ["kmsKeyId", isText(options.kmsKeyId), "a string"],
    [
      "credentials",
      [credentials?.accessKeyId, credentials?.secretAccessKey].every((key) => key && isText(key)) &&
        (credentials?.sessionToken === undefined || isText(credentials.sessionToken)),
      "{ accessKeyId, secretAccessKey, sessionToken? }, all strings",
    ],
    ["tenant", typeof options.tenant === "function", "a function of clientData"],
    ["migrateFrom", typeof migrateFrom?.load === "function", "a storage"],
    ["memoryBudget", isAmount(options.memoryBudget), "a number of bytes"],
    ["sizeLimit", isAmount(options.sizeLimit), "a number of bytes"],
    ["timeoutMs", isAmount(options.timeoutMs), "a number of milliseconds"],
    ["concurrency", isAmount(options.concurrency), "a number of requests"],
    ["sseS3", typeof options.sseS3 === "boolean", "a boolean"],
  ];
  // A misspelt `tenant` or `kmsKeyId` would otherwise turn a protection off.
  const names: string[] = rules.map(([name]) => name);
  const unknown = Object.keys(options).find((name) => !names.includes(name));
  if (unknown !== undefined) {
    const message = `there is no option ${JSON.stringify(unknown)}; there are: ${names.join(", ")}`;
    throw new ChatsnapError("CHATSNAP_CONFIG", message);
  }
  for (const [name, holds, expected] of rules) {
    if (options[name] !== undefined && !holds) {
      throw new ChatsnapError("CHATSNAP_CONFIG", `the option ${name} must be ${expected}`);
    }
  }
}

export function chatOf<T>(scope: TranscriptScope<T>, tenant: TenantOf<T>): Chat {
  const chatId = text(scope?.chatId, "chatId");
  return { chatId, tenant: tenantOf(scope.clientData, tenant, chatId) };
}

export function tenantOf<T>(clientData: T, tenant: TenantOf<T>, chatId?: string) {
  if (tenant === undefined) return undefined;
  const refuse = (what: string, options?: { cause: unknown }) => {
    const message = `the tenant function ${what}; check the clientData sent with this call`;
    const named = chatId === undefined ? message : inChat(chatId, message);
    return new ChatsnapError("CHATSNAP_INVALID", named, options);
  };
  let name: unknown;
  try {
    name = tenant(clientData);
  } catch (cause) {
    throw refuse("threw", { cause });
  }
  if (isText(name) && name !== "") return name;
  throw refuse("did not return a non-empty string of whole characters");
}

/** As lenient as the SDK's own paging: these values come from browsers. */
export function pageOf(options: TranscriptLoadOptions | null): { limit?: number; before?: string } {
  const { limit, before }: { limit?: unknown; before?: unknown } = options ?? {};
  const count = typeof limit === "number" || typeof limit === "string" ? Number(limit) : 0;
  return {
    limit: count > 0 ? Math.min(Math.ceil(count), MAX_LIMIT) : undefined,
    // What is not text names no message, and neither does a random id: the page is empty.
    before: isText(before)
      ? before
      : before === undefined || before === null
        ? undefined
        : randomUUID(),
  };
}

export function cursorsOf({ cursors }: TranscriptChangeset): Omit<Save, "transcript"> {
  return {
    lastOutEventId: optionalText(cursors?.lastOutEventId, "cursors.lastOutEventId"),
    lastInEventId: optionalText(cursors?.lastInEventId, "cursors.lastInEventId"),
  };
}

export function checkSave(context: TranscriptStorageContext, changeset: TranscriptChangeset): void {
  // Saves without one would pass for a single run, and remove each other's messages.
  text(context.runId, "runId");
  const entries: unknown = changeset?.transcript?.entries;
  const isNoEntry = (entry: unknown) => !(isObject(entry) && "message" in entry);
  if (!Array.isArray(entries) || entries.findIndex(isNoEntry) !== -1) {
    const message = "changeset.transcript.entries must be an array of { id, final, message }";
    throw new ChatsnapError("CHATSNAP_INVALID", message);
  }
}
