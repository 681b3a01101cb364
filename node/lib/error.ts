/** The kinds of failure that a caller would handle differently. They do not change. */
export type ChatsnapErrorCode =
  | "CHATSNAP_CONFIG"
  | "CHATSNAP_DENIED"
  | "CHATSNAP_UNSUPPORTED"
  | "CHATSNAP_UNAVAILABLE"
  | "CHATSNAP_CONFLICT"
  | "CHATSNAP_DAMAGED"
  | "CHATSNAP_NEWER_FORMAT"
  | "CHATSNAP_TOO_LARGE"
  | "CHATSNAP_INVALID"
  | "CHATSNAP_NOT_FOUND"
  | "CHATSNAP_NO_BINARY"
  | "CHATSNAP_OTHER";

/** What went wrong and what to do about it. The message holds no chat content or credentials. */
export class ChatsnapError extends Error {
  override readonly name = "ChatsnapError";
  readonly code: ChatsnapErrorCode;

  constructor(code: ChatsnapErrorCode, message: string, options?: { cause?: unknown }) {
    // The agent runtime logs the message alone, so it has to say where it comes from.
    super(`chatsnap: ${message}`, options);
    this.code = code;
  }
}

/** Names a chat as the library's errors do. Ids come from browsers, so they are cut short. */
export function inChat(chatId: string, message: string): string {
  return `chat ${JSON.stringify(chatId.slice(0, 200))}${chatId.length > 200 ? "…" : ""}: ${message}`;
}

/** The native side reports `CODE message`. */
export function fromNative(error: unknown, options?: { cause?: unknown }): ChatsnapError {
  const text = error instanceof Error ? error.message : String(error);
  const [, code = "CHATSNAP_OTHER", message = text] = /^(CHATSNAP_\w+) (.*)$/s.exec(text) ?? [];
  return new ChatsnapError(code as ChatsnapErrorCode, message, options);
}

export function rethrowNative(error: unknown): never {
  throw fromNative(error);
}
