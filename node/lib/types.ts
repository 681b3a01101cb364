import type {
  TranscriptChangeset,
  TranscriptLoadOptions,
  TranscriptLoadResult,
  TranscriptScope,
  TranscriptStorage,
  TranscriptStorageContext,
} from "@trigger.dev/sdk/ai";

type UIMessage = TranscriptLoadResult["messages"][number];

/** Settings for `snapshotStorage`. Whatever is not given comes from the AWS environment. */
export type SnapshotStorageOptions<TClientData = unknown> = {
  /** `s3://BUCKET/PREFIX`, or a folder. The default is `CHATSNAP_URL`. */
  url?: string | undefined;
  /** The address of a server other than AWS, such as `http://127.0.0.1:9000`. */
  endpoint?: string | undefined;
  /** The bucket's region. */
  region?: string | undefined;
  /** Fixed credentials. */
  credentials?:
    | { accessKeyId: string; secretAccessKey: string; sessionToken?: string | undefined }
    | undefined;
  /** Has the server encrypt every write with this KMS key: an id, an ARN or an alias. */
  kmsKeyId?: string | undefined;
  /** Whose chat this is. It must stay the same for a chat's whole life, and never be empty. */
  tenant?: ((clientData: TClientData) => string) | undefined;
  /** Where to read a chat that has no object here yet. It moves here at its next save. */
  migrateFrom?: Pick<TranscriptStorage<TClientData>, "load"> | undefined;
  /** The bytes of memory to spend on remembering what runs have seen: 256 MiB by default. */
  memoryBudget?: number | undefined;
  /** The most bytes that a chat may have, uncompressed: 512 MiB by default. */
  sizeLimit?: number | undefined;
  /** How long a request is retried: 10,000 ms by default. */
  timeoutMs?: number | undefined;
  /** The most requests in flight at once: by default 64, or 16 in a folder. Others wait. */
  concurrency?: number | undefined;
  /** Asks for SSE-S3 (`AES256`) with every write, as some buckets' policies demand. */
  sseS3?: boolean | undefined;
};

/** What `load` returns: the SDK's result, in which `nonFinalIds` is always there. */
export type LoadResult<TMessage extends UIMessage = UIMessage> = TranscriptLoadResult<TMessage> & {
  nonFinalIds: string[];
};

/** A chat in a listing. */
export type ChatInfo = {
  chatId: string;
  /** The stored, compressed size in bytes. */
  size: number;
  savedAt: Date;
};

/** One save of a chat on a versioned bucket. */
export type ChatVersion = {
  /** What `restore` takes. */
  id: string;
  /** The stored, compressed size in bytes. */
  size: number;
  savedAt: Date;
  /** Whether this is what a load returns. */
  isLatest: boolean;
};

/** A `TranscriptStorage` for `chat.agent`, with the operations on stored chats. */
export type SnapshotStorage<TClientData = unknown> = {
  /**
   * Without options, the whole chat with its `state`, for an agent to continue. With any options,
   * even `{}`, a page of history with `state: null`, which is safe to send to a browser.
   */
  load<TMessage extends UIMessage = UIMessage>(
    scope: TranscriptScope<TClientData>,
    options?: TranscriptLoadOptions,
  ): Promise<LoadResult<TMessage>>;

  /** Stores the transcript as it is at this call. Removes no message that this run has not seen. */
  save(
    context: TranscriptStorageContext<TClientData>,
    changeset: TranscriptChangeset,
  ): Promise<void>;

  /**
   * Erases a chat, earlier versions included, and resolves to whether there was one here. An
   * unreadable object is erased only with `force`.
   */
  delete(scope: TranscriptScope<TClientData>, options?: { force?: boolean }): Promise<boolean>;

  /** The stored chats. A storage with a `tenant` needs `clientData`, and lists that tenant's. */
  list(scope?: { clientData: TClientData }): AsyncGenerator<ChatInfo, void, undefined>;

  /**
   * Makes the chat `to.chatId`, of the same tenant, from an old one, up to and including the message
   * `to.at` if given. Resolves to its number of messages.
   */
  fork(scope: TranscriptScope<TClientData>, to: { chatId: string; at?: string }): Promise<number>;

  /** The chat's saves on a versioned bucket, newest first. */
  history(scope: TranscriptScope<TClientData>): Promise<ChatVersion[]>;

  /** Makes a version from `history` the current one. This is a new write, so it can be undone. */
  restore(scope: TranscriptScope<TClientData>, versionId: string): Promise<void>;
};
