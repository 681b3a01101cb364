import { chat } from "@trigger.dev/sdk/ai";
import type { UIMessageChunk } from "ai";
import { describe, expect, it } from "vitest";
import { finish, inRun, type Part } from "./support/agent.js";
import { useBucket } from "./support/bucket.js";
import { idsOf, newScope, runOf } from "./support/chats.js";

const bucket = useBucket("MINIO");
const continuation = true;
const DELETED = "CHATSNAP_DELETED";

/** The model calls the tool `work`, and so gives a test a moment in mid-answer. */
function pausing(work: () => Promise<unknown>) {
  const call: Part = { type: "tool-call", toolCallId: "c1", toolName: "work", input: "{}" };
  return { script: [[call, finish("tool-calls")]], work: async () => void (await work()) };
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
    const options = pausing(() => (what === "chat" ? chats.delete(chatId) : chats.deleteAll()));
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
      const options = midAnswer ? { ...pausing(erase), refusals: [DELETED] } : {};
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
    [[], "a2 u3 a3"],
    [[-1], "u2 a2 u3 a3"],
  ])("by a hook that also clears the history goes on saving: %j", async (kept, expected) => {
    const [storage, scope] = [bucket.storage(), newScope()];
    await inRun(
      storage,
      scope.chatId,
      {
        async onTurnStart({ turn, uiMessages }) {
          if (turn !== 1) return;
          await storage.delete(scope);
          chat.history.set(kept.flatMap((at) => uiMessages.slice(at)));
        },
      },
      (run) => run.ask("u1 u2 u3"),
    );
    expect(idsOf(await storage.load(scope))).toBe(expected);
  });
});
