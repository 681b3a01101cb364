// The app's storage.

import type { UIMessage } from "ai";
import { chatStore } from "chatsnap";
import { Refusal, type Turn } from "./turn";
import { currentUserId } from "./user";

const url = process.env.CHATSNAP_URL ?? ".chatsnap";
const store = chatStore<UIMessage, { title: string }>({ url });

/** The signed-in user's chats. No chat id from a browser reaches another user's. */
export const myChats = async () => store.tenant(await currentUserId());

/** Stores a question, which is new, edited or asked again. The chat then ends with it. */
export async function saveQuestion({ id, message, isNewChat, replaces }: Turn) {
  const chat = await (await myChats()).open(id);
  if (chat.messages.length === 0 && !isNewChat) throw new Refusal("deleted");

  const at = chat.messages.findIndex((old) => old.id === message.id);
  if (at === -1) {
    chat.append(message);
  } else {
    const removed = chat.messages.slice(at + 1);
    if (!removed.every((old) => replaces.includes(old.id))) throw new Refusal("stale");
    chat.edit(message);
    chat.truncateAfter(message.id);
  }
  if (!chat.metadata.title)
    chat.setMetadata({ title: message.parts[0].text.slice(0, 80).toWellFormed() });
  await chat.save();
  return chat;
}
