/** The kinds of failure that a caller would handle differently. They do not change. */
export type ChatsnapErrorCode =
  | "CHATSNAP_CONFIG"
  | "CHATSNAP_DENIED"
  | "CHATSNAP_UNSUPPORTED"
  | "CHATSNAP_UNAVAILABLE"
  | "CHATSNAP_CONFLICT"
  | "CHATSNAP_DELETED"
  | "CHATSNAP_DAMAGED"
  | "CHATSNAP_NO_KEY"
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

/** Text from a browser, cut short, and with nothing in it that a terminal or a log would act on. */
export function quoted(text: string): string {
  const spell = (character: string) => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  const safe = JSON.stringify(text.slice(0, 200)).replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, spell);
  return text.length > 200 ? `${safe}…` : safe;
}

/** Names a chat as the library's errors do. */
export function inChat(chatId: string | undefined, message: string): string {
  return chatId === undefined ? message : `chat ${quoted(chatId)}: ${message}`;
}

/** The native side reports `CODE message`. */
export function fromNative(error: unknown, options?: { cause?: unknown }): ChatsnapError {
  if (error instanceof ChatsnapError) return error;
  const text = error instanceof Error ? error.message : String(error);
  const [, code = "CHATSNAP_OTHER", message = text] = /^(CHATSNAP_\w+) (.*)$/s.exec(text) ?? [];
  return new ChatsnapError(code as ChatsnapErrorCode, message, options);
}
