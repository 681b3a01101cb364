import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import type { UIMessage } from "ai";
import { type ChatsnapEvent, chatStore, generateKey, type StoreOptions } from "chatsnap";
import { describe, expect, it } from "vitest";
import { useBucket } from "./support/bucket.js";
import { idsOf, message, newScope, runOf } from "./support/chats.js";
import { startProxy } from "./support/proxy.js";

const NO_KEY = { code: "CHATSNAP_NO_KEY" };
const [key, other] = [generateKey(), generateKey()];

describe("sealed chats in a bucket", () => {
  const bucket = useBucket("MINIO");
  const storeWith = (more: StoreOptions) => chatStore<UIMessage>({ ...bucket.options, ...more });

  it("serves the Trigger.dev adapter with one request for a save and for a page", async () => {
    const { endpoint, takeMethods } = await startProxy(bucket.options.endpoint);
    let asked = 0;
    const keys = async () => [key, other].slice(asked++);
    const [storage, scope] = [bucket.storage({ endpoint, keys }), newScope()];
    const save = runOf(storage, scope);
    await save("u1");
    await save("u1 a1", { state: { summary: "private" } });
    expect(idsOf(await storage.load(scope, { limit: 1 }))).toBe("a1");
    expect([takeMethods(), asked]).toEqual(["PUT PUT GET", 1]);

    expect(await (await bucket.get(scope.chatId)).text()).toMatch(/^age-encryption.org\/v1\n/);
    const loaded = await bucket.storage({ keys: [other, key] }).load(scope);
    expect([idsOf(loaded), loaded.state]).toEqual(["u1 a1", { summary: "private" }]);
    for (const wrong of [bucket.storage(), bucket.storage({ keys: [other] })]) {
      const error = { ...NO_KEY, message: expect.stringContaining(scope.chatId) };
      await expect(wrong.load(scope)).rejects.toMatchObject(error);
      await expect(runOf(wrong, scope)("u9")).rejects.toMatchObject(error);
    }
    expect(await bucket.storage().delete(scope)).toBe(true);
  });

  it("has a key for each tenant, and reads nothing once that is destroyed", async () => {
    const vault = new Map([
      ["ann", [key]],
      ["bob", [other]],
      [undefined, [generateKey()]],
    ]);
    const store = storeWith({ keys: (tenant) => vault.get(tenant), keyCacheMs: 20 });
    for (const chats of [store.tenant("ann"), store.tenant("bob"), store]) {
      await chats.import("c", [message("u1")]);
      await chats.open("c");
    }
    const ann = storeWith({ keys: [key] });
    expect(idsOf(await ann.tenant("ann").page("c"))).toBe("u1");
    await expect(ann.tenant("bob").page("c")).rejects.toMatchObject(NO_KEY);

    vault.delete("ann");
    await sleep(40);
    await expect(store.tenant("ann").open("c")).rejects.toMatchObject(NO_KEY);
    await expect(store.tenant("ann").recent()).rejects.toMatchObject(NO_KEY);
    expect(idsOf(await store.tenant("bob").page("c"))).toBe("u1");
    expect(await store.tenant("ann").deleteAll()).toBe(1);
  });

  it("rotates a tenant's key, and erases earlier versions only when told to", async () => {
    let keys = [key];
    await storeWith({})
      .tenant("cy")
      .import("plain", [message("u1")]);
    const chats = storeWith({ keys: () => keys }).tenant("cy");
    await chats.import("old", [message("u1")]);
    keys = [other, key];
    expect(await chats.rekey()).toEqual({ sealed: 2, staleVersions: 2 });
    expect(await chats.rekey({ eraseVersions: true })).toEqual({ sealed: 0, staleVersions: 2 });
    expect(await chats.history("plain")).toHaveLength(1);
    expect(
      await storeWith({ keys: [other] })
        .tenant("cy")
        .verify("old"),
    ).toBe(1);
  });
});

describe("the keys option", () => {
  const failure = () => new Error(`the vault said ${key}`);

  it.each<[string, () => unknown]>([
    ["rejects", () => Promise.reject(failure())],
    [
      "throws",
      () => {
        throw failure();
      },
    ],
    ["throws what is no error", () => Promise.reject(null)],
    ["gives nothing", () => undefined],
    ["gives an empty list", () => []],
    ["gives a list with a gap", () => [undefined, key]],
    ["gives a broken key", () => [key.slice(0, -1)]],
    ["never answers", () => new Promise(() => {})],
  ])("writes nothing and tells no key when the function %s", async (_, keys) => {
    const events: ChatsnapEvent[] = [];
    const options = { keys, timeoutMs: 300, onEvent: (event: ChatsnapEvent) => events.push(event) };
    const store = chatStore({ url: "memory://", ...(options as StoreOptions) });
    const chat = await store.open("c");
    chat.append(message("u1"));
    const error = await chat.save().catch((error) => error);
    expect(error).toMatchObject(NO_KEY);
    expect(await store.exists("c")).toBe(false);
    const shown = inspect([error, events, store, chat], { depth: null, showHidden: true });
    expect(shown).not.toContain(key.slice(16, 32));
  });

  it.each([[[]], [[undefined, key]], [["", key]], [key], [null], [[key.slice(0, -1)]]])(
    "refuses bad list %#, and does not quote it",
    async (keys) => {
      const use = async () => chatStore({ url: "memory://", keys } as StoreOptions).open("c");
      const error = await use().catch((error) => error);
      expect(error).toMatchObject({
        code: "CHATSNAP_CONFIG",
        message: expect.stringContaining("the option keys"),
      });
      expect(inspect(error)).not.toContain(key.slice(16, 32));
    },
  );

  it("waits for a slow function, and then lets the process end", () => {
    const script = `
      const { chatStore, generateKey } = require("chatsnap");
      const keys = () => new Promise((resolve) => setTimeout(resolve, 50, [generateKey()]));
      const store = (globalThis.store = chatStore({ url: "memory://", keys }));
      store.import("c", [{ id: "u1" }]).then(() => store.verify("c")).then(console.log);`;
    const options = { cwd: import.meta.dirname, encoding: "utf8", timeout: 20_000 } as const;
    expect(execFileSync(process.execPath, ["-e", script], options)).toContain("1");
  });
});
