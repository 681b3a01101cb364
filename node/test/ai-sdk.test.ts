// The route of docs/ai-sdk.md, taken from the page and run under the AI SDK.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as ai from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { expect, it, vi } from "vitest";
import { z } from "zod";
import { chatStore } from "../lib/index.js";

const page = readFileSync(join(__dirname, "../../docs/ai-sdk.md"), "utf8");
const recipe = /```ts\n(const chat = await chats\.open.*?)```/s.exec(page)?.[1];

type Stream = Awaited<ReturnType<MockLanguageModelV3["doStream"]>>["stream"];
type Chunk = Stream extends ReadableStream<infer T> ? T : never;

const finish = (unified: "stop" | "tool-calls"): Chunk => ({
  type: "finish",
  finishReason: { unified, raw: undefined },
  usage: {
    inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
    outputTokens: { total: 0, text: 0, reasoning: 0 },
  },
});
const begin = (delta: string): Chunk[] => [
  { type: "text-start", id: "t" },
  { type: "text-delta", id: "t", delta },
];
const says = (text: string): Chunk[] => [
  ...begin(text),
  { type: "text-end", id: "t" },
  finish("stop"),
];
const user = (id: string, text = id): ai.UIMessage => ({
  id,
  role: "user",
  parts: [{ type: "text", text }],
});
const tools = {
  pay: ai.tool({ inputSchema: z.object({}), needsApproval: true, execute: () => "paid" }),
};

function newChat() {
  const [chats, id] = [chatStore<ai.UIMessage>({ url: "memory://" }), crypto.randomUUID()];
  const post = (
    message: ai.UIMessage,
    chunks: Chunk[],
    signal?: AbortSignal,
  ): Promise<Response> => {
    const stream = ai.simulateReadableStream({ chunks, chunkDelayInMs: 1 });
    const model = new MockLanguageModelV3({ doStream: { stream } });
    const streamText = (call: Parameters<typeof ai.streamText>[0]) =>
      ai.streamText({ ...call, tools, onError() {} });
    const scope = { ...ai, streamText, chats, id, message, model, request: { signal } };
    const route = new Function(...Object.keys(scope), `return (async () => { ${recipe} })()`);
    return route(...Object.values(scope));
  };
  const turn = async (message: ai.UIMessage, chunks: Chunk[]) =>
    (await post(message, chunks)).text();
  /** Such as `u1 a1?`, where `?` marks a partial answer. */
  const stored = async () => {
    const word = (part: ai.UIMessage["parts"][0]) =>
      part.type === "text" ? [part.text] : ai.isToolUIPart(part) ? [part.state] : [];
    const { entries } = await chats.open(id);
    return entries
      .map((e) => e.message.parts.flatMap(word).join("+") + (e.final ? "" : "?"))
      .join(" ");
  };
  return { chats, id, post, turn, stored };
}

it("serves a new message, a regenerate and an edit", async () => {
  const { turn, stored } = newChat();
  await turn(user("u1"), says("a1"));
  await turn(user("u2"), says("a2"));
  await turn(user("u2"), says("b2"));
  expect(await stored()).toBe("u1 a1 u2 b2");
  await turn(user("u1", "v1"), says("b1"));
  expect(await stored()).toBe("v1 b1");
});

it("keeps what a failed model said, less its unanswered call", async () => {
  const { turn, stored } = newChat();
  const failure: Chunk = { type: "error", error: new Error("overloaded") };
  await turn(user("u1"), [failure]);
  await turn(user("u2"), [
    ...begin("a2"),
    { type: "tool-input-start", id: "c", toolName: "pay" },
    failure,
  ]);
  expect(await stored()).toBe("u1 u2 a2?");
});

it("saves the whole answer after a disconnect, when nothing aborts it", async () => {
  const { post, stored } = newChat();
  await (await post(user("u1"), says("a1"))).body?.cancel();
  await vi.waitFor(async () => expect(await stored()).toBe("u1 a1"), 30_000);
});

it("goes on in the same message after an approval", async () => {
  const { chats, id, turn, stored } = newChat();
  const call: Chunk = { type: "tool-call", toolCallId: "c", toolName: "pay", input: "{}" };
  await turn(user("u1"), [call, finish("tool-calls")]);
  expect(await stored()).toBe("u1 approval-requested");
  const asked = Object((await chats.open(id)).messages[1]);
  const part = asked.parts.find(ai.isToolUIPart);
  Object.assign(part, {
    state: "approval-responded",
    approval: { ...part.approval, approved: true },
  });
  await turn(asked, says("a1"));
  expect(await stored()).toBe("u1 output-available+a1");
});

it("stores values as the page's table says", async () => {
  const chat = await chatStore({ url: "memory://" }).open("values");
  chat.append([
    Uint8Array.of(1, 2),
    Buffer.of(1, 2),
    new ArrayBuffer(1),
    new Date(0),
    undefined,
    NaN,
  ]);
  expect(chat.messages).toEqual([
    [{ 0: 1, 1: 2 }, { type: "Buffer", data: [1, 2] }, {}, "1970-01-01T00:00:00.000Z", null, null],
  ]);
  expect(() => chat.append({ count: 1n })).toThrow(
    expect.objectContaining({ code: "CHATSNAP_INVALID" }),
  );
});
