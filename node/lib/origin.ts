// Remembers which load made a message object. A private field is invisible to the caller, like an
// entry in a WeakMap, and unlike one it costs the garbage collector nothing.

class Existing {
  constructor(object: object) {
    // biome-ignore lint/correctness/noConstructorReturn: it puts a subclass's fields on `object`.
    return object;
  }
}

class Marked extends Existing {
  readonly #origin: symbol;

  constructor(object: object, origin: symbol) {
    super(object);
    this.#origin = origin;
  }

  static originOf(value: object): symbol | undefined {
    return #origin in value ? value.#origin : undefined;
  }
}

/** Marking every message of a long chat would take nearly as long as parsing them. */
const MOST_MARKED = 256;

/** Marks newly parsed messages, in a long chat only some spread from end to end. Returns the mark. */
export function markOrigin(messages: readonly unknown[]): symbol {
  const origin = Symbol("load");
  const stride = Math.ceil(messages.length / MOST_MARKED);
  messages.forEach((message, at) => {
    const isChosen = at % stride === 0 || at === messages.length - 1;
    if (isChosen && isObject(message)) new Marked(message, origin);
  });
  return origin;
}

/** The mark of the load that made this very object. A copy has none. */
export function originOf(message: unknown): symbol | undefined {
  return isObject(message) ? Marked.originOf(message) : undefined;
}

export function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}
