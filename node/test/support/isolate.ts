// Keeps the tests away from the developer's AWS account and from Trigger.dev's cloud.

import { afterEach, expect } from "vitest";

for (const name of Object.keys(process.env)) {
  if (/^(AWS_|TRIGGER_|OTEL_|CHATSNAP_(URL|KEY_FILE)$)/.test(name)) delete process.env[name];
}
Object.assign(process.env, {
  AWS_CONFIG_FILE: "/dev/null",
  AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
  AWS_EC2_METADATA_DISABLED: "true",
});

const servers = [process.env.CHATSNAP_TEST_MINIO, process.env.CHATSNAP_TEST_LOCALSTACK];
const allowed = new Set(servers.map((url) => url && new URL(url).origin));
const refused: string[] = [];
const realFetch = globalThis.fetch;

globalThis.fetch = async (input, init) => {
  const { origin } = new URL(input instanceof Request ? input.url : input);
  if (allowed.has(origin)) return realFetch(input, init);
  refused.push(origin);
  throw new Error(`the tests may not fetch ${origin}`);
};

// The SDK swallows most errors, so the refusal alone would go unnoticed.
afterEach(() => {
  expect(refused.splice(0)).toEqual([]);
});
