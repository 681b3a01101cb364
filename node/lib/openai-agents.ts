// A `Session` for the OpenAI Agents SDK.

import type { AgentInputItem, Session } from "@openai/agents";
import * as check from "./arguments.js";
import type { Chat } from "./chat.js";
import { asJson } from "./json.js";

/** A store, or one tenant's chats. */
export type SessionChats = { open(id: string): Promise<Chat<unknown, object>> };

/**
 * One chat as an agent's memory. Every call reads what is stored, so a session may serve one run
 * or many. Once its chat is deleted, every call fails with `CHATSNAP_DELETED`.
 *
 * ```ts
 * await run(agent, "Hello", { session: new ChatsnapSession(store.tenant(userId), chatId) });
 * ```
 */
export class ChatsnapSession implements Session {
  readonly #chats: SessionChats;
  readonly #id: string;
  #chat: Chat<unknown, object> | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(chats: SessionChats, chatId: string) {
    this.#chats = chats;
    this.#id = check.text(chatId, "chatId");
  }

  async getSessionId(): Promise<string> {
    return this.#id;
  }

  /** The newest `limit` items, or all, oldest first. */
  getItems(limit = Number.POSITIVE_INFINITY): Promise<AgentInputItem[]> {
    return this.#withChat(({ messages }) => {
      return messages.slice(Math.max(messages.length - limit, 0)) as AgentInputItem[];
    });
  }

  /** Stores the items together, with one PUT. */
  async addItems(items: AgentInputItem[]): Promise<void> {
    const copies: unknown[] = asJson(this.#id, () =>
      JSON.parse(JSON.stringify(check.list(items, "items"), bytesAsDataUrl)),
    );
    await this.#withChat((chat) => {
      for (const item of copies) chat.append(item);
      return chat.save();
    });
  }

  /**
   * The runner sends a model nothing from before the newest compaction item, so the earlier items
   * can stay. Without this it would clear the chat and refill it, and a crash between loses all.
   */
  replaceHistoryWithCompaction(items: AgentInputItem[]): Promise<void> {
    return this.addItems(items);
  }

  /** Removes the newest item, whoever wrote it, and returns it. */
  popItem(): Promise<AgentInputItem | undefined> {
    return this.#withChat(async (chat) => {
      const item = chat.pop();
      await chat.save();
      return item as AgentInputItem | undefined;
    });
  }

  /** Removes every item and the state. The chat stays, with its metadata. */
  clearSession(): Promise<void> {
    return this.#withChat(async (chat) => {
      if (chat.messages.length === 0 && chat.state === null) return;
      // A cleared handle may begin a new chat over a deleted one, so the session does not keep it.
      const cleared = await chat.reopen();
      cleared.clear();
      await cleared.save();
    });
  }

  /** Calls take effect in order, each on a new handle, so a failed one leaves nothing to the next. */
  #withChat<R>(use: (chat: Chat<unknown, object>) => R | Promise<R>): Promise<R> {
    const result = this.#queue.then(async () => {
      this.#chat = await (this.#chat?.reopen() ?? this.#chats.open(this.#id));
      return use(this.#chat);
    });
    this.#queue = result.catch(() => {});
    return result;
  }
}

/** As the runner does before it calls `addItems`. JSON would make bytes an object of numbers. */
function bytesAsDataUrl(this: Record<string, unknown>, key: string, value: unknown): unknown {
  // `value` has been through a Buffer's `toJSON`.
  const raw = this[key];
  const view = raw instanceof ArrayBuffer ? new Uint8Array(raw) : raw;
  if (!ArrayBuffer.isView(view)) return value;
  const base64 = Buffer.from(view.buffer, view.byteOffset, view.byteLength).toString("base64");
  return `data:${this.mediaType ?? "application/octet-stream"};base64,${base64}`;
}
