import * as check from "./arguments.js";
import { Chat, type ChatEntry, type Metadata, type MetadataChange } from "./chat.js";
import { Connection, type Target } from "./connection.js";
import { asJson, parseChunks, stringify } from "./json.js";
import type { Cursors, StoreOptions } from "./options.js";

/** A row of a sidebar. */
export type RecentChat<TMetadata = Metadata> = {
  chatId: string;
  /** When its last message was saved. */
  updatedAt: Date;
  metadata: Partial<TMetadata>;
};

export type RecentOptions<TMetadata = Metadata> = {
  /** 50 by default. */
  limit?: number | undefined;
  /** An earlier page's `nextCursor`. */
  cursor?: string | undefined;
  /** Only chats whose metadata has these values. A missing key counts as `false` or `null`. */
  filter?: MetadataChange<TMetadata> | undefined;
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

/** A whole chat as the version 2 snapshot document. Times are milliseconds since 1970. */
export type ChatDocument<TMessage = unknown, TMetadata = Metadata> = Cursors & {
  version: 2;
  chatId: string;
  tenant?: string;
  messages: ChatEntry<TMessage>[];
  state: unknown;
  metadata?: Partial<TMetadata>;
  savedAt: number;
  createdAt?: number;
  updatedAt?: number;
};

/** The chats of one tenant, or those that have none. */
export class Chats<TMessage = unknown, TMetadata extends object = Metadata> {
  readonly #connection: Connection;
  readonly #tenant: string | undefined;
  readonly #clientData: unknown;

  /** @internal */
  constructor(connection: Connection, tenant?: string, clientData?: unknown) {
    this.#connection = connection;
    this.#tenant = tenant;
    this.#clientData = clientData;
  }

  /** The chat, to read and continue. One that does not exist is empty, until it is saved. */
  async open(id: string): Promise<Chat<TMessage, TMetadata>> {
    const chat = this.#chat(id);
    const native = await this.#connection.callOn(chat, (storage, old) => storage.open(chat, old));
    return new Chat(id, this.#connection, native);
  }

  /** The newest `limit` messages, or those `before` an earlier page's `nextCursor`. No state. */
  async page(
    id: string,
    options?: { limit?: number | undefined; before?: string | undefined },
  ): Promise<{ messages: TMessage[]; nextCursor: string | undefined }> {
    const [chat, { limit, before }] = [this.#chat(id), check.pageOf(options)];
    const { chunks, nextCursor } = await this.#connection.callOn(chat, (storage, old) =>
      storage.loadPage(chat, limit, before, old),
    );
    return { messages: parseChunks(chunks), nextCursor };
  }

  /** The chats by their last message, newest first. */
  async recent(
    options?: RecentOptions<TMetadata>,
  ): Promise<{ chats: RecentChat<TMetadata>[]; nextCursor: string | undefined }> {
    check.onlyKnown(options ?? {}, ["limit", "cursor", "filter"], "CHATSNAP_INVALID");
    const [{ limit }, cursor] = [
      check.pageOf(options),
      check.optionalText(options?.cursor, "cursor"),
    ];
    const filter = asJson(undefined, () => stringify(options?.filter ?? {}));
    const page = await this.#connection.call((storage) =>
      storage.recent(this.#tenant, limit, cursor, filter),
    );
    const chats = page.chats.map(({ chatId, updatedAt, metadata }) => ({
      chatId,
      updatedAt: new Date(updatedAt),
      metadata: JSON.parse(metadata),
    }));
    return { chats, nextCursor: page.nextCursor };
  }

  /** Sets keys of a chat's metadata. False if the chat is missing or deleted: nothing is created. */
  async update(id: string, change: MetadataChange<TMetadata>): Promise<boolean> {
    const [chat, json] = [this.#chat(id), asJson(id, () => stringify(change))];
    return this.#connection.callOn(chat, (storage, old) => storage.update(chat, json, old));
  }

  /**
   * Erases a chat, earlier versions included, and resolves to whether there was one here. An
   * unreadable object is erased only with `force`.
   */
  async delete(id: string, options?: { force?: boolean }): Promise<boolean> {
    const chat = this.#chat(id);
    return this.#connection.call((storage) => storage.delete(chat, options?.force === true));
  }

  /** Erases all of these chats, and no other tenant's. Resolves to their number. */
  deleteAll(): Promise<number> {
    return this.#connection.call((storage) => storage.deleteAll(this.#tenant));
  }

  /** Erases the chats last saved before a time, and resolves to their number. */
  async prune(options: { before: Date }): Promise<number> {
    const before = check.time(options?.before, "before");
    return this.#connection.call((storage) => storage.prune(this.#tenant, before));
  }

  /**
   * Seals each of these chats under the current key. Resolves to how many it sealed, and how many
   * earlier versions it found that are plain or under another key. `eraseVersions` erases those.
   */
  rekey(options?: { eraseVersions?: boolean }): Promise<{ sealed: number; staleVersions: number }> {
    const erases = options?.eraseVersions === true;
    return this.#connection.call((storage) => storage.rekey(this.#tenant, erases));
  }

  /** Every chat, in no useful order. */
  async *list(): AsyncGenerator<ChatInfo, void, undefined> {
    type Listed = Omit<ChatInfo, "savedAt"> & { savedAt: number };
    for await (const chat of this.#connection.feed<Listed>((s) => s.list(this.#tenant))) {
      yield { ...chat, savedAt: new Date(chat.savedAt) };
    }
  }

  /** Whether the chat exists and is not deleted. */
  async exists(id: string): Promise<boolean> {
    const chat = this.#chat(id);
    return this.#connection.call((storage) => storage.exists(chat));
  }

  /** Makes the chat `to.chatId` from this one, up to and including `to.at`. Resolves to its length. */
  async fork(id: string, to: { chatId: string; at?: string | undefined }): Promise<number> {
    const from = this.#chat(id);
    const fork = { ...from, chatId: check.text(to?.chatId, "the new chatId") };
    const at = check.optionalText(to.at, "at");
    return this.#connection.callOn(from, (storage, old) => storage.fork(from, fork, at, old));
  }

  /** The chat's saves on a versioned bucket, newest first. */
  async history(id: string): Promise<ChatVersion[]> {
    const chat = this.#chat(id);
    const versions = await this.#connection.call((storage) => storage.history(chat));
    return versions.map((version) => ({ ...version, savedAt: new Date(version.savedAt) }));
  }

  /** Makes a version from `history` the current one. This is a new write, so it can be undone. */
  async restore(id: string, versionId: string): Promise<void> {
    const [chat, version] = [this.#chat(id), check.text(versionId, "versionId")];
    return this.#connection.call((storage) => storage.restore(chat, version));
  }

  /** Reads the chat whole and checks it. Resolves to its number of messages. */
  async verify(id: string): Promise<number> {
    const chat = this.#chat(id);
    return this.#connection.call((storage) => storage.verify(chat));
  }

  /** The whole chat, state included. */
  async export(id: string): Promise<ChatDocument<TMessage, TMetadata>> {
    const chat = this.#chat(id);
    return JSON.parse(await this.#connection.call((storage) => storage.export(chat)));
  }

  /** Each of these chats whole, state included, one at a time. */
  exportAll(): AsyncGenerator<ChatDocument<TMessage, TMetadata>, void, undefined> {
    return this.#connection.feed((storage) => storage.exportAll(this.#tenant));
  }

  /** Stores an exported chat, or a list of messages. It replaces a chat only with `force`. */
  async import(
    id: string,
    content: ChatDocument<TMessage, TMetadata> | readonly TMessage[],
    options?: { force?: boolean },
  ): Promise<void> {
    const [chat, json] = [this.#chat(id), asJson(id, () => stringify(content))];
    return this.#connection.call((storage) => storage.import(chat, json, options?.force === true));
  }

  #chat(id: string): Target {
    return { chatId: check.text(id, "chatId"), tenant: this.#tenant, clientData: this.#clientData };
  }
}

/** All the chats in a bucket or a folder. Its own methods are for the chats that have no tenant. */
export class ChatStore<TMessage = unknown, TMetadata extends object = Metadata> extends Chats<
  TMessage,
  TMetadata
> {
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection) {
    super(connection);
    this.#connection = connection;
  }

  /** One tenant's chats, such as a signed-in user's. No chat id reaches another tenant's. */
  tenant(name: string): Chats<TMessage, TMetadata> {
    this.#connection.checkTenancy();
    return new Chats(this.#connection, check.tenant(name));
  }

  /** The tenants that have at least one chat. */
  tenants(): AsyncGenerator<string, void, undefined> {
    return this.#connection.feed((storage) => storage.tenants());
  }
}

/**
 * The chats in a bucket or a folder. Make one store for the process. It reads its URL and its
 * environment at first use.
 *
 * ```ts
 * const store = chatStore<UIMessage>({ url: "s3://my-bucket/chats" });
 * const chat = await store.tenant(userId).open(chatId);
 * chat.append(message);
 * await chat.save();
 * ```
 */
export function chatStore<TMessage = unknown, TMetadata extends object = Metadata>(
  options: StoreOptions = {},
): ChatStore<TMessage, TMetadata> {
  return new ChatStore(new Connection(options));
}
