"use client";

import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, type UIMessage } from "ai";
import { useRouter } from "next/navigation";
import { useEffect, useRef, useState } from "react";
import { pageOfMessages } from "@/app/actions";
import { Composer } from "./composer";
import { Message } from "./message";

const transport = new DefaultChatTransport({
  prepareSendMessagesRequest: ({ id, messages, body }) => ({
    body: { id, message: messages.at(-1), ...body },
  }),
});

type Props = {
  id: string;
  /** The newest page. It comes again with each `router.refresh()`. */
  stored: { messages: UIMessage[]; nextCursor: string | undefined };
  modelLabel: string;
};

export function Chat({ id, stored, modelLabel }: Props) {
  const router = useRouter();
  const [cursor, setCursor] = useState(stored.nextCursor);
  const isNewChat = useRef(true);
  const isUntouched = useRef(true);
  const looksLeft = useRef(5);
  // Gone from the screen, and still stored until a request gets through.
  const dropped = useRef<string[]>([]);
  const scroller = useRef<HTMLDivElement>(null);
  const { messages, setMessages, sendMessage, regenerate, stop, status, error } = useChat({
    id,
    messages: stored.messages,
    transport,
    onFinish: ({ isAbort, isDisconnect }) => isAbort || isDisconnect || router.refresh(),
  });
  const isBusy = status === "submitted" || status === "streaming";

  useEffect(() => {
    if (stored.messages.length > 0 || status === "streaming") isNewChat.current = false;
  }, [stored, status]);

  // The question is saved by now, so the sidebar has its title.
  useEffect(() => {
    if (status !== "streaming") return;
    dropped.current = [];
    router.refresh();
  }, [status, router]);

  // Leaving the chat stops its answer.
  useEffect(() => () => void stop(), [stop]);

  // A reload in mid-answer reads the chat just before what there is of the answer is saved.
  useEffect(() => {
    if (!isUntouched.current) return;
    setMessages(stored.messages);
    setCursor(stored.nextCursor);
    if (stored.messages.at(-1)?.role !== "user" || looksLeft.current-- <= 0) return;
    const timer = setTimeout(() => router.refresh(), 2000);
    return () => clearTimeout(timer);
  }, [stored, setMessages, router]);

  /** The rest of a `Turn`, for a request that takes the place of the messages from `at` on. */
  function replacing(at: number) {
    isUntouched.current = false;
    dropped.current.push(...messages.slice(at).map((message) => message.id));
    scroller.current?.scrollTo({ top: 0 });
    return { body: { isNewChat: isNewChat.current, replaces: dropped.current } };
  }

  async function showOlder() {
    isUntouched.current = false;
    setCursor(undefined);
    const older = await pageOfMessages(id, cursor).catch(() => ({
      messages: [],
      nextCursor: cursor,
    }));
    setMessages((newer) => [...older.messages, ...newer]);
    setCursor(older.nextCursor);
  }

  return (
    <main>
      <div className="scroller" ref={scroller}>
        <div className="thread" role="log" aria-busy={isBusy}>
          {cursor && (
            <button type="button" className="quiet" onClick={showOlder}>
              Older messages
            </button>
          )}
          {messages.length === 0 && (
            <div className="welcome">
              <h1>What is on your mind?</h1>
              <p>Try “Count to 300”, then stop it, reload, or delete the chat from another tab.</p>
            </div>
          )}
          {messages.map((message, at) => (
            <Message
              key={message.id}
              message={message}
              isBusy={isBusy}
              isLast={at === messages.length - 1}
              onEdit={(text) => sendMessage({ text, messageId: message.id }, replacing(at))}
              onRegenerate={() => regenerate(replacing(at))}
            />
          ))}
          {error && (
            <p role="alert">
              {error instanceof TypeError ? "The connection was lost." : error.message}
            </p>
          )}
        </div>
      </div>
      <Composer
        label="Send a message"
        disabled={isBusy}
        onSend={(text) => sendMessage({ text }, replacing(messages.length))}
      >
        {isBusy ? (
          <button key="stop" type="button" onClick={stop}>
            Stop
          </button>
        ) : (
          <button type="submit">Send</button>
        )}
      </Composer>
      <p className="note">{modelLabel}</p>
    </main>
  );
}
