import { isMainThread } from "node:worker_threads";

/**
 * Makes a native object that sees `process.env`. Rust does not see what a worker thread or Bun puts
 * there, so in those `make` is given a copy.
 */
export function withEnvironment<T extends object>(make: (env?: Record<string, string>) => T): T {
  if (isMainThread && !("bun" in process.versions)) return make();
  const withCopy = () => {
    const entries = Object.entries(process.env).filter(([, value]) => value !== undefined);
    return make(Object.fromEntries(entries.map(([name, value]) => [name, String(value)])));
  };
  // The first checks the options. The one that is used is made at the first call, since a `.env`
  // file is often loaded after the module that makes the storage.
  let used: T | undefined;
  return new Proxy(withCopy(), {
    get(_, name) {
      used ??= withCopy();
      const value: unknown = Reflect.get(used, name);
      return typeof value === "function" ? value.bind(used) : value;
    },
  });
}
