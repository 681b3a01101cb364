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

  it("with no cursor to keep stores no replayed answer, and leaves one for the next run", async () => {
    const [storage, scope] = [bucket.storage(), newScope()];
    await runOf(storage, scope)("u1");
    await storage.delete(scope);
    const options = { continuation, tail: answer("a1"), refusals: [DELETED, DELETED] };
    await inRun(storage, scope.chatId, options, (run) => run.ask("u2"));
    expect(await storage.load(scope)).toMatchObject({ messages: [], cursors: expect.anything() });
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
    ["a hook that keeps the question", "u2 a2 u3 a3"],
    ["a tool", "a2 u3 a3"],
  ])("by %s that also clears the history goes on saving", async (who, expected) => {
    const [storage, scope] = [bucket.storage(), newScope()];
    const asked = async () => idsOf(await storage.load(scope, {})).endsWith("u2");
    const reset = (kept: UIMessage[]) => storage.delete(scope).then(() => chat.history.set(kept));
    const { script, work } = pausing(asked, () => reset([]));
    async function onTurnStart({ turn, uiMessages }: { turn: number; uiMessages: UIMessage[] }) {
      if (turn !== 1) return;
      await vi.waitUntil(asked, { timeout: 30_000 });
      await reset(who === "onTurnStart" ? [] : uiMessages.slice(-1));
    }
    const options =
      who === "a tool"
        ? { script: [[...says("a1"), finish("stop")], ...script], work }
        : { onTurnStart };
    await inRun(storage, scope.chatId, options, (run) => run.ask("u1 u2 u3"));
    expect(await bucket.ids(scope.chatId)).toBe(expected);
  });
});
