// The consumer that clients/scenarios drives. Its README says what it must do.

import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import {
  CallError,
  Client,
  type Delivery,
  ErrorReason,
  PermanentError,
  RetryError,
} from "@kanca/client";

const env = process.env;
const [ca, cert, key] = [env.KANCA_CA, env.KANCA_CERT, env.KANCA_KEY].map((path) =>
  path ? readFileSync(path) : undefined,
);
const client = new Client(env.KANCA_SERVER ?? "", {
  token: env.KANCA_TOKEN,
  tls: ca && { ca, cert, key },
});

async function act(delivery: Delivery): Promise<void> {
  const { event, attempt, signal } = delivery;
  const fetched = event.type === "fetch" ? await client.fetchResource(delivery) : undefined;
  if (fetched) console.log("fetched", event.providerEventId, fetched.body.toString());
  if (event.type === "reject") throw new PermanentError("never");
  while (event.type === "slow" && !existsSync("gate")) await sleep(50);
  if (attempt > 1) return;
  if (event.type === "retry") throw new Error("not yet");
  if (event.type === "panic") throw new TypeError("\ud800é".repeat(3_000_000));
  if (event.type === "later") throw new RetryError("later", { delayMs: 3_600_000 });
  if (event.type === "hang") {
    await once(signal, "abort");
    await sleep(1000);
    signal.throwIfAborted();
  }
}

async function handle(delivery: Delivery): Promise<void> {
  const { providerEventId, payload } = delivery.event;
  const digest = createHash("sha256").update(payload).digest("hex");
  console.log("start", providerEventId, String(delivery.attempt), digest);
  try {
    await act(delivery);
  } finally {
    console.log("end", providerEventId);
  }
}

const stop = new AbortController();
process.once("SIGTERM", () => {
  stop.abort();
});
try {
  await client.receive(env.KANCA_SUBSCRIPTION ?? "", handle, {
    signal: stop.signal,
    concurrency: 4,
    drainTimeoutMs: 5000,
    onOutcome: ({ event }, outcome) => {
      console.log("outcome", event.providerEventId, outcome);
    },
  });
} catch (error) {
  console.log("failed", error instanceof CallError ? ErrorReason[error.reason] : String(error));
  process.exitCode = 1;
} finally {
  client.close();
}
