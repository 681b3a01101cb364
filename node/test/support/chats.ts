import { randomUUID } from "node:crypto";
import type {
  TranscriptChangeset,
  TranscriptStorage,
  TranscriptStorageContext,
} from "@trigger.dev/sdk/ai";
import type { UIMessage } from "ai";

/** Ids that begin with `a` are the assistant's. */
export function message(id: string, text = `text of ${id}`): UIMessage {
  return { id, role: id.startsWith("a") ? "assistant" : "user", parts: [{ type: "text", text }] };
}

/** The messages of a list such as `u1 a1`. */
export function messages(ids: string): UIMessage[] {
  return (ids.match(/\S+/g) ?? []).map((id) => message(id));
}

export function idsOf(chat: { messages: UIMessage[] }): string {
  return chat.messages.map(({ id }) => id).join(" ");
}

export function newScope(): { chatId: string; clientData: unknown } {
  return { chatId: randomUUID(), clientData: undefined };
}

type Details = Partial<Pick<TranscriptChangeset, "reason" | "cursors" | "changes">> & {
  state?: unknown;
  partial?: unknown[];
  turn?: number;
};

/** The `save` of one run, called by hand. Unless given, it has no `changes`. */
export function runOf<T>(
  storage: Pick<TranscriptStorage<T>, "save">,
  scope: { chatId: string; clientData: T },
  { runId = randomUUID() as string, attempt = 1 } = {},
) {
  const ctx = { attempt: { number: attempt } } as TranscriptStorageContext["ctx"];
  return (list: string | unknown[], details: Details = {}) => {
    const { reason = "turn-complete", cursors, state = null, partial = [], turn = 0 } = details;
    const entries = (typeof list === "string" ? messages(list) : (list as UIMessage[])).map(
      (message) => ({ id: message?.id, final: !partial.includes(message?.id), message }),
    );
    const trigger = reason === "action" ? "action" : "submit-message";
    return storage.save(
      { ...scope, turn, trigger, runId, ctx },
      {
        reason,
        changes: details.changes ?? [],
        transcript: { entries, state },
        cursors,
      },
    );
  };
}
