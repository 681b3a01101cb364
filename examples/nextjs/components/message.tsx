import type { UIMessage } from "ai";
import { useState } from "react";
import { Composer } from "./composer";

type Props = {
  message: UIMessage;
  /** An answer is on its way. */
  isBusy: boolean;
  isLast: boolean;
  onEdit: (text: string) => void;
  onRegenerate: () => void;
};

export function Message({ message, isBusy, isLast, onEdit, onRegenerate }: Props) {
  const [isEditing, setEditing] = useState(false);
  const texts = message.parts.filter((part) => part.type === "text");
  const text = texts.map((part) => part.text).join("\n\n");
  const isCutShort = texts.at(-1)?.state === "streaming" && !(isBusy && isLast);
  const isQuestion = message.role === "user";

  if (isEditing) {
    const send = (edited: string) => {
      setEditing(false);
      onEdit(edited);
    };
    return (
      <Composer label="Edit the message" initial={text} disabled={isBusy} onSend={send}>
        <button type="button" className="quiet" onClick={() => setEditing(false)}>
          Cancel
        </button>
        <button type="submit">Save</button>
      </Composer>
    );
  }

  return (
    <article className={message.role} aria-label={isQuestion ? "You" : "Assistant"}>
      <p>{text}</p>
      <footer>
        {isCutShort && <span className="badge">Stopped</span>}
        <span className="actions">
          {isQuestion && (
            <button
              type="button"
              className="quiet"
              disabled={isBusy}
              onClick={() => setEditing(true)}
            >
              Edit
            </button>
          )}
          {isLast && !isBusy && (
            <button type="button" className="quiet" onClick={onRegenerate}>
              {isQuestion ? "Answer" : "Regenerate"}
            </button>
          )}
        </span>
      </footer>
    </article>
  );
}
