import { runTranscriptStorageTests } from "@trigger.dev/sdk/ai/test";
import { describe, expect, it } from "vitest";
import { SERVERS, useBucket } from "./support/bucket.js";

describe.each(SERVERS)("on %s", (server) => {
  const bucket = useBucket(server);
  const api = { describe, it, expect };

  runTranscriptStorageTests(() => bucket.storage(), { api });

  describe("with a tenant", () => {
    runTranscriptStorageTests(() => bucket.storage<{ org: string }>({ tenant: ({ org }) => org }), {
      api,
      clientData: { org: "acme" },
    });
  });
});
