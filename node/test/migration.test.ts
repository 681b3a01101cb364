import { AsyncLocalStorage } from "node:async_hooks";
import type { TranscriptStorage } from "@trigger.dev/sdk/ai";
import { describe, expect, it } from "vitest";
import { SERVERS, useBucket } from "./support/bucket.js";
import { idsOf, message, messages, newScope, runOf } from "./support/chats.js";

const OLD = {
  messages: messages("u1 a1"),
  state: { summary: "so far" },
  cursors: { lastOutEventId: "5" },
  nonFinalIds: ["a1"],
};

describe.each(SERVERS)("migrateFrom on %s", (server) => {
  const bucket = useBucket(server);

  function setUp() {
    const old = { answer: (_scope: unknown): unknown => structuredClone(OLD), calls: 0 };
    const load = (async (scope) => {
      old.calls++;
      return old.answer(scope);
    }) as TranscriptStorage["load"];
    return { old, scope: newScope(), storage: bucket.storage({ migrateFrom: { load } }) };
  }

  it("reads a chat with flags, state and cursors, and moves it at its next save", async () => {
    const { old, scope, storage } = setUp();
    const loaded = await storage.load(scope);
    expect(loaded).toEqual(OLD);
    expect(await bucket.ids(scope.chatId)).toBe("");
    const list = [...loaded.messages, message("u2")];
    await runOf(storage, scope)(list, { state: OLD.state, partial: ["a1"] });
    expect(await storage.load(scope)).toEqual({ ...OLD, messages: list });
    expect(old.calls).toBe(1);
  });

  it("pages a chat that has not moved, without its state", async () => {
    const { scope, storage } = setUp();
    const page = await storage.load(scope, { limit: 1 });
    expect(page).toEqual({ ...OLD, messages: messages("a1"), state: null, nextCursor: "a1" });
  });

  it("brings the history along when a run saves without loading", async () => {
    const { scope, storage } = setUp();
    await runOf(storage, scope)("u2");
    expect(await bucket.ids(scope.chatId)).toBe("u1 a1 u2");
  });

  it("does not strand the history when the old storage fails", async () => {
    const { old, scope, storage } = setUp();
    const { answer } = old;
    const cause = Object.assign(new Error("secret"), { code: "ECONNRESET" });
    old.answer = () => Promise.reject(cause);
    const error = await storage.load(scope).catch((error) => error);
    expect(error).toMatchObject({ code: "CHATSNAP_OTHER", cause });
    expect(error.message).toMatch(/migrated from.*ECONNRESET/);
    expect(error.message).not.toContain("secret");
    await runOf(storage, scope)("u2 a2");
    expect(await bucket.ids(scope.chatId)).toBe("u2 a2");
    old.answer = answer;
    expect(idsOf(await storage.load(scope))).toBe("u1 a1 u2 a2");
  });

  it("does not strand it when the failure looks like an empty chat", async () => {
    const { old, scope, storage } = setUp();
    const { answer } = old;
    old.answer = () => ({ messages: [], state: null });
    await storage.load(scope);
    await runOf(storage, scope)("u2 a2");
    old.answer = answer;
    expect(idsOf(await storage.load(scope))).toBe("u1 a1 u2 a2");
  });

  it("does not bring a deleted chat back", async () => {
    const { scope, storage } = setUp();
    await storage.delete(scope);
    expect([await storage.load(scope), await storage.load(scope, {})].map(idsOf)).toEqual(["", ""]);
    await runOf(storage, scope)("u9");
    expect(idsOf(await storage.load(scope))).toBe("u9");
  });

  it("gives a tenant only the old chats that are its own", async () => {
    const migrateFrom = { load: async () => OLD };
    const tenant = (name: string) => name;
    expect(() => bucket.storage({ migrateFrom, tenant })).toThrow(/ownsOldChat/);
    expect(() => bucket.storage({ migrateFrom }).store.tenant("a")).toThrow(/ownsOldChat/);
    const ownsOldChat = async (claim: { tenant: string }) => claim.tenant === "owner";
    const storage = bucket.storage({ migrateFrom, tenant, ownsOldChat });
    const pageOf = (clientData: string) => storage.load({ chatId: "old", clientData }, {});
    expect([await pageOf("owner"), await pageOf("other")].map(idsOf)).toEqual(["u1 a1", ""]);
  });

  it("reports a failure of the old storage during a save that succeeds", async () => {
    const [events, migrateFrom] = [[] as unknown[], { load: () => Promise.reject(new Error()) }];
    await runOf(bucket.storage({ migrateFrom, onEvent: (e) => events.push(e) }), newScope())("u1");
    expect(events).toMatchObject([{ call: "save", outcome: "ok", oldStorageFailures: 1 }]);
  });

  it("forks a chat that has not moved", async () => {
    const { scope, storage } = setUp();
    const { chatId } = newScope();
    await storage.fork(scope, { chatId });
    expect(await bucket.ids(chatId)).toBe("u1 a1");
  });

  it("calls the old storage with each call's own scope and async context", async () => {
    const { old, storage } = setUp();
    const context = new AsyncLocalStorage<number>();
    const seen: unknown[] = [];
    old.answer = (scope) => {
      seen[context.getStore() ?? -1] = scope;
      return OLD;
    };
    const scopes = [0, 1, 2].map((n) => ({ ...newScope(), clientData: { n } }));
    const call = (scope: (typeof scopes)[number], n: number) =>
      n === 2 ? runOf(storage, scope)("u2") : storage.load(scope);
    await Promise.all(scopes.map((scope, n) => context.run(n, () => call(scope, n))));
    expect(seen).toEqual(scopes);
  });
});
