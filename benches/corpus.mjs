// Conversations to measure with: a folder of JSON Lines, or a seeded generator.

import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";

/** A map from each kind's name to its chats, each an array of messages. */
export function loadCorpus(folder) {
  if (!folder) return generate();
  const files = readdirSync(folder).filter((name) => name.endsWith(".jsonl"));
  if (files.length === 0) throw new Error(`CHATSNAP_CORPUS has no .jsonl file: ${folder}`);
  const chats = (name) =>
    new TextDecoder()
      .decode(readFileSync(join(folder, name)))
      .split("\n")
      .filter((line) => line.trim())
      .map((line) => JSON.parse(line).messages);
  return new Map(files.sort().map((name) => [basename(name, ".jsonl"), chats(name)]));
}

/** Numbers in [0, 1) from a linear congruential generator. */
export function seeded(seed) {
  return () => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return seed / 2 ** 32;
  };
}

export function randomId(random) {
  const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  return Array.from({ length: 16 }, () => letters[Math.floor(random() * letters.length)]).join("");
}

function generate() {
  const random = seeded(1);
  const below = (n) => Math.floor(random() * n);
  const syllable = () => "bcdfghlmnprstv"[below(14)] + "aeiou"[below(5)];
  const times = (n, make) => Array.from({ length: n }, make);
  const words = times(6000, () => times(1 + below(4), syllable).join(""));
  // Ranks that follow Zipf's law, as words in prose do.
  const prose = (n) => times(n, () => words[Math.floor(words.length ** random()) - 1]).join(" ");
  const text = (n) => ({ type: "text", text: prose(n) });
  const tool = () => ({
    type: "tool-search",
    toolCallId: randomId(random),
    state: "output-available",
    input: { query: prose(4) },
    output: times(1 + below(20), () => ({
      title: prose(4),
      line: below(999),
      text: prose(20),
    })),
  });
  const chats = (count, answer) =>
    times(count, () =>
      times(1 + below(5), () => [
        { id: randomId(random), role: "user", parts: [text(5 + below(40))] },
        {
          id: randomId(random),
          role: "assistant",
          parts: [{ type: "step-start" }, ...answer()],
        },
      ]).flat(),
    );
  return new Map([
    ["prose", chats(2500, () => [text(20 + below(200))])],
    ["tools", chats(200, () => [...times(1 + below(10), tool), text(80)])],
  ]);
}
