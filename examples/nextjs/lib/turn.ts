// What the browser sends for one turn, and what it is told when that fails.

import { ChatsnapError } from "chatsnap";
import { z } from "zod";

const Id = z.string().regex(/^[\w-]{1,64}$/);

export const Turn = z.object({
  id: Id,
  /** Only the newest message. The history comes from the store, so no tab can send back an old one. */
  message: z.object({
    id: Id,
    role: z.literal("user"),
    parts: z.tuple([z.object({ type: z.literal("text"), text: z.string().min(1).max(100_000) })]),
  }),
  /** False once the tab has seen the chat stored. An empty chat has then been deleted. */
  isNewChat: z.boolean(),
  /** For an edit or a regenerate, the messages that the tab showed after this one. */
  replaces: z.array(Id),
});
export type Turn = z.infer<typeof Turn>;

const REFUSALS = {
  invalid: { status: 400, text: "This message cannot be sent. It may be too long." },
  stale: { status: 409, text: "This chat has changed in another tab. Reload to see it." },
  deleted: { status: 410, text: "This chat was deleted, so nothing more is saved." },
};

export class Refusal extends Error {
  constructor(readonly reason: keyof typeof REFUSALS) {
    super(reason);
  }
}

/** The details of a failure go to the log, and not to the browser. */
export function explain(error: unknown): { status: number; text: string } {
  if (error instanceof Refusal) return REFUSALS[error.reason];
  if (error instanceof ChatsnapError && error.code === "CHATSNAP_DELETED") {
    console.info(error.code, error.message);
    return REFUSALS.deleted;
  }
  console.error(error);
  return { status: 500, text: "Something went wrong, and this turn may not be saved." };
}
