import { generateId } from "ai";
import { redirect } from "next/navigation";
import { connection } from "next/server";

/** A new chat is only an id, until its first message is saved. */
export default async function NewChat() {
  await connection();
  redirect(`/chat/${generateId()}`);
}
