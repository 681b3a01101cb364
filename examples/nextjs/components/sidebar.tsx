"use client";

import Link from "next/link";
import { useParams, useRouter } from "next/navigation";
import { useState, useTransition } from "react";
import { deleteChat, recentChats, renameChat } from "@/app/actions";

type Recent = Awaited<ReturnType<typeof recentChats>>;

export function Sidebar({ newest }: { newest: Recent }) {
  // Older pages hold only until the server sends a new first one.
  const [loaded, setLoaded] = useState({ ...newest, from: newest });
  const { chats, nextCursor } = loaded.from === newest ? loaded : newest;

  async function showOlder() {
    const older = await recentChats(nextCursor);
    setLoaded({ chats: [...chats, ...older.chats], nextCursor: older.nextCursor, from: newest });
  }

  return (
    <nav aria-label="Chats">
      <header>
        <strong>chatsnap</strong>
        <Link href="/" prefetch={false} className="button">
          New chat
        </Link>
      </header>
      <ul>
        {chats.map(({ chatId, metadata }) => (
          <Row key={chatId} id={chatId} title={metadata.title ?? "Untitled"} />
        ))}
      </ul>
      {chats.length === 0 && <p className="note">Your chats will be listed here.</p>}
      {nextCursor && (
        <button type="button" className="quiet" onClick={showOlder}>
          Older chats
        </button>
      )}
    </nav>
  );
}

function Row({ id, title }: { id: string; title: string }) {
  const [router, isOpen] = [useRouter(), useParams().id === id];
  const [isRenaming, setRenaming] = useState(false);
  const [hasFailed, setFailed] = useState(false);
  const [isBusy, startTransition] = useTransition();

  function attempt(change: () => Promise<void>) {
    setFailed(false);
    startTransition(() => change().catch(() => setFailed(true)));
  }

  function rename(form: FormData) {
    const typed = String(form.get("title")).trim();
    setRenaming(false);
    if (typed) attempt(() => renameChat(id, typed));
  }

  function remove() {
    if (!confirm(`Delete “${title}”?`)) return;
    attempt(async () => {
      await deleteChat(id);
      if (isOpen) router.replace("/");
    });
  }

  return (
    <li aria-current={isOpen ? "page" : undefined} aria-busy={isBusy}>
      {isRenaming ? (
        <form action={rename}>
          <input
            name="title"
            aria-label="Title"
            defaultValue={title}
            maxLength={80}
            // biome-ignore lint/a11y/noAutofocus: it takes the place of the button that was pressed.
            autoFocus
            onFocus={(event) => event.target.select()}
            onBlur={() => setRenaming(false)}
            onKeyDown={(event) => event.key === "Escape" && setRenaming(false)}
          />
        </form>
      ) : (
        <>
          <Link href={`/chat/${id}`} prefetch={false}>
            {title}
          </Link>
          {hasFailed && <small role="alert">Failed</small>}
          <span className="actions">
            <button type="button" className="quiet" onClick={() => setRenaming(true)}>
              Rename
            </button>
            <button type="button" className="quiet" onClick={remove}>
              Delete
            </button>
          </span>
        </>
      )}
    </li>
  );
}
