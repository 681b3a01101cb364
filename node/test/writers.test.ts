import { describe, expect, it } from "vitest";
import { SERVERS, useBucket } from "./support/bucket.js";
import { message, messages, newScope, runOf } from "./support/chats.js";
import { startProxy } from "./support/proxy.js";

const ALL = "u1 a1 u2 a2";
const cursors = { lastOutEventId: "7" };
const action = { reason: "action", cursors } as const;

describe.each(SERVERS)("what a run may remove, on %s", (server) => {
  const bucket = useBucket(server);

  async function setUp(options: Parameters<typeof bucket.storage>[0] = {}, stored = { cursors }) {
    const scope = newScope();
    await runOf(bucket.storage(), scope)(ALL, stored);
    const proxy = await startProxy(bucket.options.endpoint);
    const storage = bucket.storage({ endpoint: proxy.endpoint, timeoutMs: 1000, ...options });
    return {
      scope,
      proxy,
      storage,
      save: runOf(storage, scope),
      ids: () => bucket.ids(scope.chatId),
      load: async () => (await storage.load(scope)).messages,
      addElsewhere: (ids: string) => runOf(bucket.storage(), scope)(ids),
      async failLoad() {
        proxy.failing = "GET";
        await expect(storage.load(scope)).rejects.toMatchObject({ code: "CHATSNAP_UNAVAILABLE" });
        proxy.failing = undefined;
      },
    };
  }

  it("removes loaded messages from either end", async () => {
    const { load, save, ids } = await setUp();
    await save((await load()).slice(1, 3));
    expect(await ids()).toBe("a1 u2");
  });

  it("removes all but the newest few of a long chat", async () => {
    const { load, addElsewhere, save, ids } = await setUp();
    await addElsewhere(Array.from({ length: 2000 }, (_, n) => `m${n}`).join(" "));
    await save((await load()).slice(-2));
    expect(await ids()).toBe("m1998 m1999");
  });

  it("removes loaded messages although the rest were cloned", async () => {
    const { load, save, ids } = await setUp();
    await save(structuredClone(await load()).slice(0, 2), { cursors });
    expect(await ids()).toBe("u1 a1");
  });

  it("clears a chat that has no cursors", async () => {
    const { load, save, ids } = await setUp({}, { cursors: {} as never });
    await load();
    const changes = ALL.split(" ").map((id) => ({ op: "remove", id }) as const);
    await save([], { reason: "action", cursors: {}, changes });
    expect(await ids()).toBe("");
  });

  it("keeps a chat with no cursors when a fresh run's hook hands it the last message", async () => {
    const { load, save, ids } = await setUp({}, { cursors: {} as never });
    const list = [...(await load()).slice(-1), message("u3")];
    const changes = list.map((message) => ({ op: "put", message }) as const);
    await save(list, { reason: "turn-start", cursors: {}, changes });
    expect(await ids()).toBe(`${ALL} u3`);
  });

  it("removes nothing after a page was read", async () => {
    const { storage, scope, save, ids } = await setUp();
    await save((await storage.load(scope, {})).messages.slice(0, 2), action);
    expect(await ids()).toBe(ALL);
  });

  it.each([
    ["a3 u4", "turn-start", `${ALL} a3 u4`],
    ["u4", "turn-start", `${ALL} u4`],
    ["u1", "turn-start", ALL],
    ["", "action", ALL],
  ] as const)("keeps all when a failed boot's hook loads, then '%s' is saved", async (...row) => {
    const [saved, reason, expected] = row;
    for (const stored of [cursors, {} as never]) {
      const { failLoad, load, save, ids } = await setUp({}, { cursors: stored });
      await failLoad();
      await load();
      await save(saved, { reason, cursors: {} });
      await save(saved, { cursors: { lastOutEventId: "9" } });
      expect(await ids()).toBe(expected);
    }
  });

  it("keeps all when a failed boot's hook hands the run one loaded message", async () => {
    const { failLoad, load, save, ids } = await setUp();
    await failLoad();
    await save([(await load())[3], message("u3")]);
    expect(await ids()).toBe(`${ALL} u3`);
  });

  it("keeps all when a fresh run is sent the first message again", async () => {
    const { load, save, ids } = await setUp();
    await load();
    await save("u1", { reason: "turn-start", cursors: {} });
    expect(await ids()).toBe(ALL);
  });

  it("does not clear on the strength of a load that came before a failed one", async () => {
    const { failLoad, load, save, ids } = await setUp();
    await load();
    await failLoad();
    await save([], action);
    expect(await ids()).toBe(ALL);
  });

  it("clears after a good boot although an earlier run's boot failed", async () => {
    const { failLoad, load, save, ids } = await setUp();
    await failLoad();
    await load();
    await save([], action);
    expect(await ids()).toBe("");
  });

  it.each([
    ["an undo", <T>(loaded: T[]) => loaded.slice(0, 2), "u1 a1 unseen"],
    ["an undo of clones", <T>(loaded: T[]) => structuredClone(loaded.slice(0, 2)), "u1 a1 unseen"],
    ["a clear", () => [], "unseen"],
  ])("spares what only a later load has seen, in %s", async (_, edit, expected) => {
    const { load, addElsewhere, save, ids } = await setUp();
    const booted = await load();
    await addElsewhere("unseen");
    await load();
    await save(edit(booted), action);
    expect(await ids()).toBe(expected);
  });

  it("takes neither of two loads when each has seen what the other has not", async () => {
    const { scope, load, save, ids } = await setUp();
    await load();
    const other = bucket.storage();
    await runOf(other, scope)([...(await other.load(scope)).messages.slice(0, 2), message("new")]);
    await load();
    await save([], action);
    expect(await ids()).toBe("u1 a1 new");
  });

  it("spares what a later load has seen when the run's own has been pushed out", async () => {
    const { load, addElsewhere, save, ids } = await setUp();
    await load();
    await addElsewhere("unseen");
    for (let loads = 0; loads < 16; loads++) await load();
    await save([], action);
    expect(await ids()).toBe(`${ALL} unseen`);
  });

  it("spares what a later load has seen when another run has taken the run's own", async () => {
    const { storage, scope, load, addElsewhere, save, ids } = await setUp();
    const shared = await load();
    await runOf(storage, scope)(shared);
    await addElsewhere("unseen");
    await load();
    await save(shared, { cursors });
    expect(await ids()).toBe(`${ALL} unseen`);
  });

  it("keeps two runs' turns, and two attempts'", async () => {
    const { storage, scope, load, ids } = await setUp();
    const [first, second] = [await load(), await load()];
    await runOf(storage, scope, { runId: "a" })([...first, message("x")]);
    await runOf(storage, scope, { runId: "b" })([...second, message("y")]);
    await runOf(storage, scope, { runId: "a", attempt: 2 })("z");
    await runOf(storage, scope, { runId: "a" })(first);
    expect(await ids()).toBe(`${ALL} y z`);
  });

  it("goes on from a second load under the same run id", async () => {
    const { load, addElsewhere, save, ids } = await setUp();
    await save(await load());
    await addElsewhere("x y");
    await save((await load()).slice(0, 5));
    expect(await ids()).toBe(`${ALL} x`);
  });

  it("saves in call order when saves are not awaited", async () => {
    const { load, save, ids } = await setUp();
    const loaded = await load();
    const lists = ["b", "b c", "b c d", "b", "b e"].map((more) => [...loaded, ...messages(more)]);
    await Promise.all(lists.map((list) => save(list)));
    expect(await ids()).toBe(`${ALL} b e`);
  });

  it("folds a failed save into the next", async () => {
    const { proxy, load, save, ids } = await setUp();
    const list = [...(await load()).slice(0, 2), message("u3")];
    proxy.failing = "PUT";
    await expect(save(list)).rejects.toMatchObject({ code: "CHATSNAP_UNAVAILABLE" });
    proxy.failing = undefined;
    await save([...list, message("a3")]);
    expect(await ids()).toBe("u1 a1 u3 a3");
  });

  describe("within a memory budget", () => {
    const memoryBudget = 400_000;
    const big = [message("big", "x".repeat(memoryBudget))];

    it("counts loads that no run claims, and an evicted load removes nothing", async () => {
      const { storage, load, save, ids } = await setUp({ memoryBudget });
      const other = newScope();
      await runOf(bucket.storage(), other)(big);
      const loaded = await load();
      await storage.load(other);
      await save([...loaded.slice(0, 2), message("u3")], action);
      expect(await ids()).toBe(`${ALL} u3`);
    });

    it("brings nothing back through an evicted writer after a delete", async () => {
      const { storage, scope, load, save, ids } = await setUp({ memoryBudget });
      const loaded = await load();
      await save(loaded);
      await runOf(storage, newScope())(big);
      await storage.delete(scope);
      await save([...loaded, message("u3")]);
      expect(await ids()).toBe("u3");
    });

    it("gives a run whose writer was dropped no one else's load", async () => {
      const { storage, load, addElsewhere, save, ids } = await setUp({ memoryBudget: 0 });
      const loaded = await load();
      await save(loaded, { cursors });
      await storage.load(newScope());
      await addElsewhere("unseen");
      await load();
      await save([...structuredClone(loaded), message("u3")], { cursors, turn: 1 });
      expect(await ids()).toBe(`${ALL} unseen u3`);
    });

    it("lets the latest run undo although its chat exceeds the budget", async () => {
      const { load, save, ids } = await setUp({ memoryBudget: 0 });
      await save((await load()).slice(0, 2));
      expect(await ids()).toBe("u1 a1");
    });
  });
});
