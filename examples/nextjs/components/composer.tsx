import { type ReactNode, useState } from "react";

type Props = {
  label: string;
  initial?: string;
  disabled: boolean;
  onSend: (text: string) => void;
  /** The buttons. */
  children: ReactNode;
};

/** A text box that sends at Enter, and begins a new line at Shift+Enter. */
export function Composer({ label, initial = "", disabled, onSend, children }: Props) {
  const [text, setText] = useState(initial);
  return (
    <form
      className="composer"
      onSubmit={(event) => {
        event.preventDefault();
        if (disabled || !text.trim()) return;
        onSend(text.trim());
        setText("");
      }}
    >
      <textarea
        aria-label={label}
        placeholder={label}
        rows={1}
        // biome-ignore lint/a11y/noAutofocus: typing is what the page is for.
        autoFocus
        value={text}
        onChange={(event) => setText(event.target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
          event.preventDefault();
          event.currentTarget.form?.requestSubmit();
        }}
      />
      {children}
    </form>
  );
}
