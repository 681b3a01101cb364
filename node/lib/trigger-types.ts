// biome-ignore-all lint/suspicious/noTsIgnore: whether there is an error depends on the project.
// biome-ignore format: the comment covers one line, and reaches the declarations in this form only.
/** @ts-ignore The SDK is optional, and a project that uses only `chatStore` lacks it. */
import type * as Sdk from "@trigger.dev/sdk/ai";
import type { Metadata, MetadataChange } from "./chat.js";
import type { StoreOptions } from "./options.js";
import type { ChatInfo, ChatStore, ChatVersion } from "./store.js";

type UIMessage = Sdk.TranscriptLoadResult["messages"][number];

/** Settings for `snapshotStorage`: those of a store, and how to tell a call's tenant. */
export type SnapshotStorageOptions<TClientData = unknown> = StoreOptions<TClientData> & {
  /** Whose chat this is. It must stay the same for a chat's whole life, and never be empty. */
  tenant?: ((clientData: TClientData) => string) | undefined;
};

/** What `load` returns: the SDK's result, in which `nonFinalIds` is always there. */
export type LoadResult<TMessage extends UIMessage = UIMessage> =
  Sdk.TranscriptLoadResult<TMessage> & {
    nonFinalIds: string[];
  };

/** A `TranscriptStorage` for `chat.agent`, with the operations on stored chats. */
export type SnapshotStorage<TClientData = unknown> = {
  /** The same chats, with the same cache, as `chatStore` gives them. */
  store: ChatStore<UIMessage>;

  /**
   * Without options, the whole chat with its `state`, for an agent to continue. With any options,
   * even `{}`, a page of history with `state: null`, which is safe to send to a browser.
   */
  load<TMessage extends UIMessage = UIMessage>(
    scope: Sdk.TranscriptScope<TClientData>,
    options?: Sdk.TranscriptLoadOptions,
  ): Promise<LoadResult<TMessage>>;

  /** Stores the transcript as it is at this call. Removes no message that this run has not seen. */
  save(
    context: Sdk.TranscriptStorageContext<TClientData>,
    changeset: Sdk.TranscriptChangeset,
  ): Promise<void>;

  /** Sets keys of a chat's metadata, such as its title. False if the chat is missing or deleted. */
  update(
    scope: Sdk.TranscriptScope<TClientData>,
    change: MetadataChange<Metadata>,
  ): Promise<boolean>;

  /**
   * Erases a chat, earlier versions included, and resolves to whether there was one here. An
   * unreadable object is erased only with `force`.
   */
  delete(scope: Sdk.TranscriptScope<TClientData>, options?: { force?: boolean }): Promise<boolean>;

  /** The stored chats. A storage with a `tenant` needs `clientData`, and lists that tenant's. */
  list(scope?: { clientData: TClientData }): AsyncGenerator<ChatInfo, void, undefined>;

  /**
   * Makes the chat `to.chatId`, of the same tenant, from an old one, up to and including the message
   * `to.at` if given. Resolves to its number of messages.
   */
  fork(
    scope: Sdk.TranscriptScope<TClientData>,
    to: { chatId: string; at?: string },
  ): Promise<number>;

  /** The chat's saves on a versioned bucket, newest first. */
  history(scope: Sdk.TranscriptScope<TClientData>): Promise<ChatVersion[]>;

  /** Makes a version from `history` the current one. This is a new write, so it can be undone. */
  restore(scope: Sdk.TranscriptScope<TClientData>, versionId: string): Promise<void>;
};
