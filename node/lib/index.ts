export { ChatsnapError, type ChatsnapErrorCode } from "./error.js";
export { snapshotStorage } from "./storage.js";
export type {
  ChatInfo,
  ChatVersion,
  LoadResult,
  SnapshotStorage,
  SnapshotStorageOptions,
} from "./types.js";
