import type { TranscriptStorage } from "@trigger.dev/sdk/ai";
import { ChatsnapError, snapshotStorage } from "chatsnap";
import { afterEach, describe, expect, it, vi } from "vitest";
import { CREDENTIALS, useBucket } from "./support/bucket.js";
import { idsOf, message, newScope, runOf } from "./support/chats.js";

const bucket = useBucket("MINIO");
const invalid = { code: "CHATSNAP_INVALID" };

describe("options", () => {
  afterEach(() => void vi.unstubAllEnvs());

  it("throw at once with no URL", () => {
    expect(() => snapshotStorage()).toThrow(ChatsnapError);
    expect(() => snapshotStorage()).toThrow(/CHATSNAP_URL/);
  });

  it.each([null, "s3://my-bucket"])("are an object, not %o", (options) => {
    expect(() => snapshotStorage(options as never)).toThrow(/takes an object/);
  });

  it.each([
    { url: "https://example.com/chats" },
    { url: 7 },
    { endpoint: "minio:9000" },
    { credentials: { accessKeyId: "id" } },
    { tenant: "acme" },
    { tenants: String },
    { kmsKeyID: "key" },
    { migrateFrom: {} },
    { kmsKeyId: "" },
    { memoryBudget: Number.NaN },
    { timeoutMs: 0 },
  ])("throw at once for %o", (options) => {
    const config = expect.objectContaining({ code: "CHATSNAP_CONFIG" });
    expect(() => bucket.storage(options as never)).toThrow(config);
  });

  it("come from the environment when they are not given", async () => {
    vi.stubEnv("CHATSNAP_URL", bucket.options.url);
    vi.stubEnv("AWS_ENDPOINT_URL", bucket.options.endpoint);
    vi.stubEnv("AWS_ACCESS_KEY_ID", CREDENTIALS.accessKeyId);
    vi.stubEnv("AWS_SECRET_ACCESS_KEY", CREDENTIALS.secretAccessKey);
    const scope = newScope();
    await runOf(snapshotStorage(), scope)("u1");
    expect(await bucket.ids(scope.chatId)).toBe("u1");
  });

  it("with wrong credentials give an error that names the chat and not them", async () => {
    const storage = bucket.storage({ credentials: { ...CREDENTIALS, secretAccessKey: "hunter2" } });
    const scope = newScope();
    const error = await storage.load(scope).catch((error) => error);
    expect(error).toBeInstanceOf(ChatsnapError);
    expect(error.code).toBe("CHATSNAP_DENIED");
    expect(error.message).toContain(scope.chatId);
    expect(error.message).not.toContain("hunter2");
  });

  it("limit the size of a chat", async () => {
    const save = runOf(bucket.storage({ sizeLimit: 1000 }), newScope());
    const saving = save([message("u1", "x".repeat(1000))]);
    await expect(saving).rejects.toMatchObject({ code: "CHATSNAP_TOO_LARGE" });
  });
});

describe("a tenant", () => {
  type ClientData = { org: string };
  const storage: TranscriptStorage<ClientData> = bucket.storage<ClientData>({
    tenant: ({ org }) => org,
  });

  it("keeps chats of one id, and one run id, apart", async () => {
    const { chatId } = newScope();
    const scopeOf = (org: string) => ({ chatId, clientData: { org } });
    await runOf(storage, scopeOf("a"), { runId: "r" })("u1");
    await runOf(storage, scopeOf("b"), { runId: "r" })("u2");
    const loaded = await Promise.all(["a", "b", "c"].map((org) => storage.load(scopeOf(org))));
    expect(loaded.map(idsOf)).toEqual(["u1", "u2", ""]);
    expect(await bucket.ids(chatId)).toBe("");
  });

  it.each([undefined, {}, { org: "" }, { org: null }, { org: 7 }, { org: "\ud83d" }])(
    "from %o is an error, never a shared space",
    async (clientData) => {
      const scope = { chatId: "chat", clientData: clientData as never };
      await expect(storage.load(scope)).rejects.toMatchObject(invalid);
      await expect(storage.load(scope, {})).rejects.toMatchObject(invalid);
      await expect(runOf(storage, scope)("u1")).rejects.toMatchObject(invalid);
    },
  );
});

describe("what browsers send", () => {
  const storage = bucket.storage();

  it.each(["", "\ud83d", "x".repeat(2000), 7, null, ["chat"]].map((id) => [id]))(
    "is refused as a chat id: %#",
    async (chatId) => {
      const scope = { chatId: chatId as string, clientData: undefined };
      await expect(storage.load(scope, {})).rejects.toMatchObject(invalid);
      await expect(runOf(storage, scope)("u1")).rejects.toMatchObject(invalid);
    },
  );

  it.each([
    [{}, "u1 \ufffd u3"],
    [null, "u1 \ufffd u3"],
    [{ limit: undefined, before: null }, "u1 \ufffd u3"],
    [{ limit: 0 }, "u1 \ufffd u3"],
    [{ limit: -1 }, "u1 \ufffd u3"],
    [{ limit: Number.NaN }, "u1 \ufffd u3"],
    [{ limit: 2 ** 32 + 1 }, "u1 \ufffd u3"],
    [{ limit: {} }, "u1 \ufffd u3"],
    [{ limit: 1.5 }, "\ufffd u3"],
    [{ limit: "1" }, "u3"],
    [{ before: "\ufffd" }, "u1"],
    [{ before: "\ud83d" }, ""],
    [{ before: "unknown" }, ""],
    [{ before: 7 }, ""],
  ])("as %o gives a page with no state", async (options, expected) => {
    const scope = newScope();
    await runOf(storage, scope)("u1 \ufffd u3", { state: "private" });
    const page = await storage.load(scope, options as never);
    expect([idsOf(page), page.state, page.nonFinalIds]).toEqual([expected, null, []]);
  });
});

describe("a malformed save", () => {
  const storage = bucket.storage();

  it.each([
    ["bare messages for entries", "run", [message("u1"), message("a1")]],
    ["entries that are not objects", "run", ["u1", 1]],
    ["no run id", undefined, []],
  ])("with %s is refused, and changes nothing", async (_, runId, entries) => {
    const scope = newScope();
    await runOf(storage, scope, { runId: "run" })("u1");
    const changeset = { transcript: { entries, state: null } };
    const saving = storage.save({ ...scope, runId } as never, changeset as never);
    await expect(saving).rejects.toMatchObject(invalid);
    expect(await bucket.ids(scope.chatId)).toBe("u1");
  });
});

describe("cursors", () => {
  const storage = bucket.storage();

  it("stay when a save has none, or only the other one", async () => {
    const scope = newScope();
    const save = runOf(storage, scope);
    await save("u1", { cursors: { lastOutEventId: "1", lastInEventId: "2" } });
    await save("u1 a1");
    await save("u1 a1", { cursors: { lastOutEventId: "3", lastInEventId: undefined } });
    expect((await storage.load(scope)).cursors).toEqual({
      lastOutEventId: "3",
      lastInEventId: "2",
    });
  });

  it("are refused rather than altered", async () => {
    const saving = runOf(storage, newScope())("u1", { cursors: { lastInEventId: "\ud83d" } });
    await expect(saving).rejects.toMatchObject(invalid);
  });
});
