import type { ChatsnapErrorCode } from "./error.js";
import type { KeyFunction, Keys } from "./keys.js";

/** Settings for `chatStore`. Whatever is not given comes from the AWS environment. */
export type StoreOptions<TClientData = unknown> = {
  /** `s3://BUCKET/PREFIX`, a folder, or `memory://`. The default is `CHATSNAP_URL`. */
  url?: string | undefined;
  /** The address of a server other than AWS, such as `http://127.0.0.1:9000`. */
  endpoint?: string | undefined;
  /** The bucket's region. */
  region?: string | undefined;
  /** Fixed credentials. */
  credentials?:
    | { accessKeyId: string; secretAccessKey: string; sessionToken?: string | undefined }
    | undefined;
  /**
   * Seals chats so that the storage provider cannot read them: `[current, ...older]`, or a function
   * that gives each tenant's. The default is the file that `CHATSNAP_KEY_FILE` names, if any.
   */
  keys?: Keys | KeyFunction | undefined;
  /** How long an answer of a `keys` function is used: 60,000 ms by default. */
  keyCacheMs?: number | undefined;
  /** Has the server encrypt every write with this KMS key: an id, an ARN or an alias. */
  kmsKeyId?: string | undefined;
  /** Asks for SSE-S3 (`AES256`) with every write, as some buckets' policies demand. */
  sseS3?: boolean | undefined;
  /** Where to read a chat that has no object here yet. It moves here at its next save. */
  migrateFrom?: OldStorage<TClientData> | undefined;
  /** Whether a chat in `migrateFrom` is this tenant's. It is required when there are tenants. */
  ownsOldChat?: ((chat: OldChatClaim<TClientData>) => boolean | Promise<boolean>) | undefined;
  /** The bytes of memory to spend on cached chats: 256 MiB by default. */
  memoryBudget?: number | undefined;
  /** The most bytes that a chat may have, uncompressed: 512 MiB by default. */
  sizeLimit?: number | undefined;
  /** How long a request waits for the server, over all its tries: 10,000 ms by default. */
  timeoutMs?: number | undefined;
  /** The most requests in flight at once: 64 by default. Others wait their turn. */
  concurrency?: number | undefined;
  /** Told of each call when it ends, for metrics and alerts. */
  onEvent?: ((event: ChatsnapEvent) => unknown) | undefined;
};

/** The `load` of a Trigger.dev `TranscriptStorage`, or a function of your own in its shape. */
export type OldStorage<TClientData = unknown> = {
  load(scope: { chatId: string; clientData: TClientData }): Promise<{
    messages: readonly unknown[];
    state?: unknown;
    nonFinalIds?: readonly string[] | undefined;
    cursors?: Cursors | undefined;
  }>;
};

/** A tenant that asks for a chat of the old storage. `clientData` comes with Trigger.dev's calls. */
export type OldChatClaim<TClientData = unknown> = {
  chatId: string;
  tenant: string;
  clientData: TClientData;
};

/** The stream positions that a transcript accounts for. */
export type Cursors = { lastOutEventId?: string | undefined; lastInEventId?: string | undefined };

/** One finished call. It holds no message content. */
export type ChatsnapEvent = {
  /** Such as `load`, `load_page`, `save`, `recent` or `delete`. */
  call: string;
  chatId: string | null;
  tenant: string | null;
  outcome: "ok" | ChatsnapErrorCode;
  durationMs: number;
  /** Retries included. */
  requests: number;
  retries: number;
  /** How many of its writes were refused, because another writer had saved first. */
  conflicts: number;
  bytesSent: number;
  bytesReceived: number;
  /** How often `migrateFrom` failed it. The call may have succeeded even so. */
  oldStorageFailures: number;
};
