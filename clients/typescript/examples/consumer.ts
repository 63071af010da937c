import { Client, type Delivery } from "@kanca/client";

function handle({ event }: Delivery): void {
  console.log(event.type, event.resourceId);
}

const stop = new AbortController();
process.once("SIGTERM", () => {
  stop.abort();
});

const client = new Client(process.env.KANCA_SERVER ?? "");
await client.receive("billing", handle, { signal: stop.signal });
client.close();
