import { chat } from "@trigger.dev/sdk/ai";
import type { UIMessage, UIMessageChunk } from "ai";
import { describe, expect, it, vi } from "vitest";
import { finish, inRun, type Part, says } from "./support/agent.js";
import { useBucket } from "./support/bucket.js";
import { idsOf, newScope, runOf } from "./support/chats.js";

const bucket = useBucket("MINIO");
const continuation = true;
const DELETED = "CHATSNAP_DELETED";

/** The model calls the tool `work`, and so gives a test a moment in mid-answer. */
function pausing(exists: () => Promise<boolean>, work: () => Promise<unknown>) {
  const call: Part = { type: "tool-call", toolCallId: "c1", toolName: "work", input: "{}" };
  return {
    script: [[call, finish("tool-calls")]],
    async work() {
      // The model starts while the question is being saved.
      await vi.waitUntil(exists, { timeout: 30_000 });
      await work();
    },
  };
}

/** What the output stream replays to a run that resumes before the end of answer `id`. */
function answer(id: string): UIMessageChunk[] {
  return [
    { type: "start", messageId: id },
    { type: "text-start", id: "t" },
    { type: "text-delta", id: "t", delta: "deleted text" },
    { type: "text-end", id: "t" },
    { type: "finish" },
  ];
}

describe("a chat.agent whose chat is deleted", () => {
  it.each(["chat", "tenant"])("in mid-answer, with its %s, stores nothing more", async (what) => {
    const [{ chatId }, { chatId: tenant }] = [newScope(), newScope()];
    const storage = bucket.storage({ tenant: () => tenant });
    const chats = bucket.storage().store.tenant(tenant);
    const options = pausing(
      () => chats.exists(chatId),
      () => (what === "chat" ? chats.delete(chatId) : chats.deleteAll()),
    );
    await inRun(storage, chatId, { ...options, refusals: [DELETED] }, (run) => run.ask("u1"));
    expect([await chats.exists(chatId), (await chats.recent()).chats]).toEqual([false, []]);
  });

  it.each([false, true])(
    "(in mid-answer: %s) replays nothing in a later run",
    async (midAnswer) => {
      const [storage, scope] = [bucket.storage(), newScope()];
      const erase = () => bucket.storage().delete(scope);
      let streamEnd: string | undefined;
      const watched: typeof storage = {
        ...storage,
        save(context, changeset) {
          streamEnd = changeset.cursors?.lastOutEventId;
          return storage.save(context, changeset);
        },
      };
      const options = midAnswer
        ? { ...pausing(() => storage.store.exists(scope.chatId), erase), refusals: [DELETED] }
        : {};
      await inRun(watched, scope.chatId, options, (run) => run.ask("u1"));
      if (!midAnswer) await erase();

      // The harness replays whatever tail it is given, so the stream's part is played here.
      const resumesAt = (await storage.load(scope, {})).cursors?.lastOutEventId;
      expect(streamEnd).toBeDefined();
      const tail = resumesAt === streamEnd ? [] : answer("a1");
      const prompts = await inRun(bucket.storage(), scope.chatId, { continuation, tail }, (run) =>
        run.ask("u2"),
      );
      expect(prompts[0]).not.toContain("deleted text");
      expect(await bucket.ids(scope.chatId)).toBe("u2 a2");
    },
  );

  it.each([undefined, { lastOutEventId: "1" }])(
    "after its run was killed at %o stores the next run's turns, and not the replayed answer",
    async (cursors) => {
      const [storage, scope] = [bucket.storage(), newScope()];
      await runOf(storage, scope)("u1", { cursors });
      await storage.delete(scope);
      const compaction = { shouldCompact: () => true, summarize: async () => "deleted text" };
      const options = { continuation, tail: answer("a1"), compaction };
      await inRun(storage, scope.chatId, options, (run) => run.ask("u2 u3"));
      const stored = await storage.load(scope);
      expect(idsOf(stored)).toBe("u2 a2 u3 a3");
      expect(JSON.stringify(stored)).not.toContain("deleted text");
    },
  );

  it("in mid-answer is refused although a hook trims its history", async () => {
    const [storage, scope] = [bucket.storage(), newScope()];
    async function onTurnComplete({ turn, uiMessages }: { turn: number; uiMessages: UIMessage[] }) {
      if (turn === 1) await storage.delete(scope).then(() => refusals.push(DELETED));
      chat.history.set(uiMessages.slice(-2));
    }
    const refusals: string[] = [];
    await inRun(storage, scope.chatId, { onTurnComplete, refusals }, (run) => run.ask("u1 u2"));
    expect(await bucket.ids(scope.chatId)).toBe("");
  });

  it("by an action that also clears the history goes on saving", async () => {
    const [storage, scope] = [bucket.storage(), newScope()];
    const compaction = { shouldCompact: () => true, summarize: async () => "summary" };
    await inRun(storage, scope.chatId, { compaction }, async (run) => {
      await run.ask("u1 u2");
      await storage.delete(scope);
      await run.act("clear");
      await run.ask("u3");
    });
    expect(await bucket.ids(scope.chatId)).toBe("u3 a3");
  });

  it.each([
    ["onTurnStart", "u3 a3"],
    ["a tool", "a2 u3 a3"],
  ])("by %s that also clears the history goes on saving", async (who, expected) => {
    const [storage, scope] = [bucket.storage(), newScope()];
    const asked = async () => idsOf(await storage.load(scope, {})).endsWith("u2");
    const reset = () => storage.delete(scope).then(() => chat.history.set([]));
    const { script, work } = pausing(asked, reset);
    async function onTurnStart({ turn }: { turn: number }) {
      if (turn !== 1) return;
      await vi.waitUntil(asked, { timeout: 30_000 });
      await reset();
    }
    const options =
      who === "a tool"
        ? { script: [[...says("a1"), finish("stop")], ...script], work }
        : { onTurnStart };
    await inRun(storage, scope.chatId, options, (run) => run.ask("u1 u2 u3"));
    expect(await bucket.ids(scope.chatId)).toBe(expected);
  });
});
