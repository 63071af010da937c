import * as grpc from "@grpc/grpc-js";

import type { Delivery, Handler } from "./delivery.js";
import { CallError, KancaError } from "./errors.js";
import {
  ConsumerServiceClient,
  type FetchResourceResponse,
  type ReadPayloadRequest,
  type ReadPayloadResponse,
} from "./gen/kanca/v1/consumer.js";
import { OperatorServiceClient } from "./gen/kanca/v1/operator.js";
import { maxReconnectMs, minReconnectMs, type ReceiveOptions, Receiver } from "./receiver.js";
import { Stream } from "./stream.js";

const eventLimit = 10_000;
const callTimeoutMs = 120_000;
const channelOptions: grpc.ChannelOptions = {
  // A provider's answer to FetchResource can pass gRPC's default of 4 MiB.
  "grpc.max_receive_message_length": 32 << 20,
  "grpc.keepalive_time_ms": 15_000,
  "grpc.keepalive_timeout_ms": 10_000,
  "grpc.initial_reconnect_backoff_ms": minReconnectMs,
  "grpc.max_reconnect_backoff_ms": maxReconnectMs,
};

/** The contents of PEM files. With none, the server is checked against Node's default roots. */
export interface TlsOptions {
  ca?: Buffer;
  /** With `key`, a client certificate. */
  cert?: Buffer;
  key?: Buffer;
}

/** How to reach a server. The default is plain text with no token. */
export interface ClientOptions {
  /** Turns TLS on. */
  tls?: TlsOptions;
  /** Sent with every call. Without TLS, anyone on the path can read it. */
  token?: string;
}

/** A connection to a Kanca server. It connects on first use, and again whenever it is lost. */
export class Client {
  /** The generated consumer stub, on this connection. */
  readonly consumer: ConsumerServiceClient;
  /** The generated operator stub, on this connection. */
  readonly operator: OperatorServiceClient;
  private readonly closed = new AbortController();

  /** @param target A HOST:PORT, or any gRPC target. */
  constructor(target: string, { tls, token = "" }: ClientOptions = {}) {
    if (!target) throw new TypeError("the server's address is empty");
    if (!/^[ -~]*$/.test(token.trim())) {
      throw new TypeError("the token must be one line of printable ASCII");
    }
    const credentials = tls
      ? grpc.credentials.createSsl(tls.ca, tls.key, tls.cert)
      : grpc.credentials.createInsecure();
    const options: grpc.ClientOptions = {
      channelOverride: new grpc.Channel(target, credentials, channelOptions),
      interceptors: token.trim() ? [bearer(token.trim())] : [],
    };
    this.consumer = new ConsumerServiceClient(target, credentials, options);
    this.operator = new OperatorServiceClient(target, credentials, options);
  }

  /** Ends the connection at once. To stop cleanly, first let each `receive` finish. */
  close(): void {
    this.closed.abort(new KancaError("the client is closed"));
    this.consumer.close();
  }

  /**
   * Calls `handler` for each event of the subscription until `options.signal` is aborted. It
   * extends leases for as long as handlers run, provided that they leave the event loop free, and
   * reconnects for as long as that can help. Handlers of one resource never overlap.
   *
   * Once aborted, it hands back the deliveries it has not started, lets running handlers finish,
   * and waits for the server to confirm them.
   *
   * @throws {CallError} If retrying cannot help, as with a bad token or an unknown subscription.
   * @throws {DrainIncompleteError} If a handler was cut short, or a settlement went unconfirmed.
   */
  async receive(
    subscription: string,
    handler: Handler,
    options: ReceiveOptions = {},
  ): Promise<void> {
    const { consumer = "", concurrency = 16, maxBytes = 0 } = options;
    const { maxEvents = Math.min(Math.max(100, 2 * concurrency), eventLimit) } = options;
    if (![concurrency, maxEvents].every((n) => Number.isInteger(n) && n >= 1 && n <= eventLimit)) {
      throw new RangeError(`concurrency and maxEvents must be from 1 to ${String(eventLimit)}`);
    }
    if (typeof handler !== "function") throw new TypeError("the handler must be a function");
    const open = { subscription, consumer, maxEvents, maxBytes: BigInt(maxBytes) };
    await new Receiver({
      ...options,
      concurrency,
      openStream: (onResponse) => {
        this.closed.signal.throwIfAborted();
        const stream = new Stream(this.consumer, open, onResponse);
        const unlink = cancelOn(this.closed.signal, stream);
        void stream.ended.finally(unlink);
        return stream;
      },
      handle: async ({ delivery, external }) => {
        if (external) delivery.event.payload = await this.readPayload(delivery);
        await handler(delivery);
      },
    }).run();
  }

  /** Has the server read the current state of the delivery's object from the provider's own API. */
  fetchResource(delivery: Delivery): Promise<FetchResourceResponse> {
    return new Promise((resolve, reject) => {
      const call = this.consumer.fetchResource(...callAbout(delivery), (failure, response) => {
        unlink();
        if (failure) reject(new CallError("fetch resource", failure));
        else resolve(response);
      });
      const unlink = cancelOn(delivery.signal, call);
    });
  }

  private async readPayload(delivery: Delivery): Promise<Buffer> {
    const call = this.consumer.readPayload(...callAbout(delivery));
    const unlink = cancelOn(delivery.signal, call);
    try {
      const chunks: Buffer[] = [];
      for await (const { chunk } of call as AsyncIterable<ReadPayloadResponse>) chunks.push(chunk);
      return Buffer.concat(chunks);
    } catch (failure) {
      throw new CallError("read payload", failure as grpc.ServiceError);
    } finally {
      unlink();
    }
  }
}

/** The arguments of a call that names a delivery's event. */
function callAbout(delivery: Delivery): [ReadPayloadRequest, grpc.Metadata, grpc.CallOptions] {
  const { event, subscription, offset } = delivery;
  return [
    { eventId: event.id, subscription, offset },
    new grpc.Metadata(),
    { deadline: Date.now() + callTimeoutMs },
  ];
}

/** Cancels a call when the signal aborts, until the returned function is called. */
function cancelOn(signal: AbortSignal, call: { cancel(): void }): () => void {
  const cancel = (): void => {
    call.cancel();
  };
  signal.addEventListener("abort", cancel);
  return () => {
    signal.removeEventListener("abort", cancel);
  };
}

/** Adds the token to every call. gRPC's call credentials would refuse plain text. */
function bearer(token: string): grpc.Interceptor {
  return (options, nextCall) =>
    new grpc.InterceptingCall(nextCall(options), {
      start(metadata, listener, next) {
        metadata.set("authorization", `Bearer ${token}`);
        next(metadata, listener);
      },
    });
}
