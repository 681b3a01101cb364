import { anthropic } from "@ai-sdk/anthropic";
import { chat } from "@trigger.dev/sdk/ai";
import { clientDataSchema, storage } from "../storage";

export const myChat = chat.agent({
  id: "my-chat",
  clientDataSchema,
  storage,
  run: async ({ messages, signal, streamText }) =>
    streamText({ model: anthropic("claude-sonnet-4-5"), messages, abortSignal: signal }),
});
