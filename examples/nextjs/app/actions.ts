"use server";

import { refresh } from "next/cache";
import { myChats } from "@/lib/chats";

export async function recentChats(cursor?: string) {
  return (await myChats()).recent({ limit: 30, cursor });
}

export async function pageOfMessages(id: string, before?: string) {
  return (await myChats()).page(id, { limit: 20, before });
}

export async function renameChat(id: string, title: string) {
  await (await myChats()).update(id, { title: String(title) });
  refresh();
}

export async function deleteChat(id: string) {
  await (await myChats()).delete(id);
  refresh();
}
