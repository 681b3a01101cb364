export type { Chat, ChatEntry, Metadata, MetadataChange, SaveReport } from "./chat.js";
export { ChatsnapError, type ChatsnapErrorCode } from "./error.js";
export { generateKey, type KeyFunction, type Keys } from "./keys.js";
export type { ChatsnapEvent, Cursors, OldChatClaim, OldStorage, StoreOptions } from "./options.js";
export type {
  ChatDocument,
  ChatInfo,
  ChatStore,
  Chats,
  ChatVersion,
  RecentChat,
  RecentOptions,
} from "./store.js";
export { chatStore } from "./store.js";
export { snapshotStorage } from "./trigger.js";
export type { LoadResult, SnapshotStorage, SnapshotStorageOptions } from "./trigger-types.js";
