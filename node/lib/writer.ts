import type { TranscriptState } from "@trigger.dev/sdk/ai";
import { capture, EMPTY_MIRROR, type Mirror } from "./mirror.js";
import { binary, type Handle, type TranscriptPatch } from "./native.js";

/** A slot of a tape, with its share of the objects around it. */
const SLOT_BYTES = 16;
/** The records that keep track of a writer, however little it holds. */
const FIXED_BYTES = 1024;

/** What one run has seen of one chat: a native handle, its mirror, and its queue of saves. */
export class Writer {
  readonly handle: Handle = new (binary().Handle)();
  mirror: Mirror = EMPTY_MIRROR;
  #queue: Promise<unknown> = Promise.resolve();
  #pending = 0;

  get isIdle(): boolean {
    return this.#pending === 0;
  }

  /** Roughly the bytes held on both sides. Only while idle. */
  measure(): number {
    const native = this.handle.memoryLen();
    // The mirror keeps the messages' strings alive, which take about what their text does in Rust.
    const mirror = this.mirror.slots === 0 ? 0 : native + this.mirror.slots * SLOT_BYTES;
    return FIXED_BYTES + native + mirror;
  }

  /** Only while idle. From here on, its saves remove nothing that was stored before. */
  shrink(): void {
    this.handle.shrink();
    this.mirror = EMPTY_MIRROR;
  }

  /** Holds this writer's saves back until those of the one that it takes over from have settled. */
  follow(earlier: Writer): void {
    this.#queue = earlier.#queue;
  }

  /** Reads `transcript` now, throwing if it is not JSON, and sends it after the earlier saves. */
  save(
    transcript: TranscriptState,
    send: (patch: TranscriptPatch) => Promise<void>,
  ): Promise<void> {
    const { mirror, patch } = capture(transcript, this.mirror);
    this.mirror = mirror;
    this.#pending++;
    const saved = this.#queue
      .then(() => send(patch))
      .finally(() => {
        this.#pending--;
      });
    this.#queue = saved.catch(() => {
      // The native side may not have read the patch, so the next one must not build on it.
      this.mirror = EMPTY_MIRROR;
    });
    return saved;
  }
}
