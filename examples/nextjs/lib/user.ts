import { connection } from "next/server";

/** Everyone is the same user here. Before you deploy, return the id from your own sign-in. */
export async function currentUserId(): Promise<string> {
  // Like reading a cookie, this keeps a page from being rendered at build time.
  await connection();
  return "demo";
}
