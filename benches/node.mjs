// The Node half of the benchmark. It plays a workload file and prints the samples as JSON.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { chatsnap, createBucket, peer, postgres } from "./node-sides.mjs";

const [mode, file, endpoint] = process.argv.slice(2);
const steps = JSON.parse(readFileSync(file, "utf8"));
const bucket = await createBucket(endpoint);
const samples = {};
const add = (name, value) => {
  samples[name] ??= [];
  samples[name].push(value);
};

/** Also records the longest time for which the work kept the event loop from turning. */
async function stall(name, work) {
  let [longest, last, done] = [0, performance.now(), false];
  const turn = () => {
    longest = Math.max(longest, performance.now() - last);
    last = performance.now();
    if (!done) setImmediate(turn);
  };
  setImmediate(turn);
  await work();
  done = true;
  add(name, longest);
}

async function time(name, work) {
  const started = performance.now();
  await work();
  add(name, performance.now() - started);
}

/** The transcript and the changes, as `chat.agent` would hand them over. */
function apply(chat, { append, edit, state }) {
  if (edit) chat.messages[edit[0]] = edit[1];
  chat.messages.push(...append);
  const changes = [...(edit ? [edit[1]] : []), ...append].map((message) => ({
    op: "put",
    message,
  }));
  if (state) {
    const modelMessages = chat.state?.compaction.modelMessages ?? [];
    modelMessages.push(...state);
    chat.state = {
      v: 1,
      compaction: { modelMessages, throughId: append.at(-1)?.id ?? "" },
    };
    changes.push({ op: "state", value: chat.state });
  }
  const entries = chat.messages.map((message) => ({
    id: message.id,
    final: true,
    message,
  }));
  return {
    reason: "turn-complete",
    changes,
    transcript: { entries, state: chat.state },
    cursors: {},
  };
}

const newChat = () => ({
  id: randomUUID(),
  run: randomUUID(),
  messages: [],
  state: null,
});

async function play() {
  const [ours, other] = [chatsnap(bucket, endpoint), peer(bucket, endpoint)];
  const rows = mode === "rows" ? await postgres() : undefined;
  // Watching the event loop keeps it spinning, which would distort the times.
  const measure = mode === "stall" ? stall : time;
  let [chat, taken] = [newChat(), 0];
  await ours.save(chat, apply(chat, steps[0]));
  for (const step of steps) {
    if (step.fresh) chat = newChat();
    if (step.reload) {
      const { messages, state } = await ours.load(chat);
      Object.assign(chat, { messages, state, run: randomUUID() });
    }
    const changeset = apply(chat, step);
    if (!step.timed) {
      await Promise.all([ours.save(chat, changeset), rows?.save(chat, changeset)]);
      continue;
    }
    await other.presign(chat);
    await measure("save", () => ours.save(chat, changeset));
    // Repacking goes on after our save, and must not slow the other sides.
    await sleep(10);
    await other.ping();
    await measure("otherSave", () => other.save(chat, changeset));
    if (rows) await time("rowSave", () => rows.save(chat, changeset));
    if (taken++ % 4 === 0) {
      const loaded = [];
      await time("load", async () => loaded.push((await ours.load(chat)).messages));
      await time("otherLoad", async () => loaded.push(await other.load(chat)));
      if (rows) await time("rowLoad", async () => loaded.push(await rows.load(chat)));
      for (const messages of loaded) assert.equal(messages.length, chat.messages.length);
      await time("page", () => ours.load(chat, { limit: 50 }));
      if (rows) await time("rowPage", () => rows.load(chat, 50));
    }
    await other.ping();
  }
  await rows?.close();
}

/** What the storage holds for each writer, over the chat's own size. The chats themselves are not counted. */
async function memory() {
  // Few enough that none is evicted.
  const changesets = Array.from({ length: 64 }, () => {
    const chat = newChat();
    const append = structuredClone(steps.flatMap((step) => step.append));
    return [chat, apply(chat, { append })];
  });
  const ours = chatsnap(bucket, endpoint);
  const size = Buffer.byteLength(JSON.stringify(changesets[0][1].transcript));
  const used = () => {
    globalThis.gc();
    const { heapUsed, heapTotal, rss } = process.memoryUsage();
    return { heap: heapUsed, native: rss - heapTotal };
  };
  // The first saves also pay for the client and the allocator's own growth.
  for (const save of changesets.slice(0, 24)) await ours.save(...save);
  const before = used();
  for (const save of changesets.slice(24)) await ours.save(...save);
  const after = used();
  for (const name of ["heap", "native"]) add(name, (after[name] - before[name]) / 40 / size);
  await ours.load(changesets[0][0]);
}

await (mode === "memory" ? memory() : play());
console.log(JSON.stringify(samples));
