import { type Action, actionFor, type Delivery, type Outcome } from "./delivery.js";
import {
  type CallError,
  DrainIncompleteError,
  finalCodes,
  PermanentError,
  RetryError,
} from "./errors.js";
import { StreamState, type StreamStatus, type SubscribeResponse } from "./gen/kanca/v1/consumer.js";
import type { Lease, Stream } from "./stream.js";

export const minReconnectMs = 100;
export const maxReconnectMs = 5000;
/** How long a handler has to return once the drain has aborted its signal. */
const abortGraceMs = 2000;
const confirmTimeoutMs = 15_000;

/** Tunes `Client.receive`. A hook that throws stops it, and it rejects with that error. */
export interface ReceiveOptions {
  /** Abort it to drain and stop. */
  signal?: AbortSignal;
  /** Names this process in status. Default: its address. */
  consumer?: string;
  /** How many handlers run at once, each on a different resource. Default 16. */
  concurrency?: number;
  /**
   * Bounds the deliveries held, running or waiting. Default 100, or twice `concurrency` if that is
   * more; at most 10,000.
   */
  maxEvents?: number;
  /** Bounds their total size. Default 32 MiB, at most 256 MiB. */
  maxBytes?: number;
  /** How long running handlers may go on once `signal` is aborted. Default 20,000. */
  drainTimeoutMs?: number;
  /** Is told of lost connections and handlers' errors. Default: `console`. */
  logger?: Pick<Console, "warn" | "error">;
  /** Called once for each delivery, when its fate is known. */
  onOutcome?: (delivery: Delivery, outcome: Outcome) => void;
  /** Called when a stream opens and whenever its status changes. */
  onStatus?: (status: StreamStatus) => void;
  /** Called when a stream ends or cannot be opened, before the next try. */
  onDisconnect?: (error: CallError) => void;
}

/** What one `receive` call was asked to do. */
interface Job extends ReceiveOptions {
  concurrency: number;
  openStream(onResponse: (response: SubscribeResponse) => void): Stream;
  handle(lease: Lease): Promise<void>;
}

/** Something that happens once, and can be waited for. */
class Latch {
  isOpen = false;
  private readonly waiters = new Set<() => void>();

  readonly open = (): void => {
    this.isOpen = true;
    for (const wake of this.waiters) wake();
  };

  /** Resolves to whether it opened in time. */
  wait(timeoutMs = Infinity): Promise<boolean> {
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.waiters.delete(wake);
        resolve(this.isOpen);
      };
      const timer = Number.isFinite(timeoutMs) ? setTimeout(wake, timeoutMs) : undefined;
      this.waiters.add(wake);
      if (this.isOpen) wake();
    });
  }
}

/**
 * The state of one `receive` call. It outlives each stream, so that a handler left over from a
 * broken one still counts and still holds its resource.
 */
export class Receiver {
  private readonly stopping = new Latch();
  private readonly idle = new Latch();
  private readonly disconnected = new Latch();
  private readonly running = new Map<string, Lease>();
  private readonly logger;
  private waiting: Lease[] = [];
  private stream: Stream | undefined;
  private failure: { error: unknown } | undefined;
  private incomplete = false;

  constructor(private readonly job: Job) {
    this.logger = job.logger ?? console;
  }

  async run(): Promise<void> {
    const { signal } = this.job;
    if (signal?.aborted) return;
    signal?.addEventListener("abort", this.stopping.open);
    const connection = this.stayConnected().catch(this.fail).finally(this.disconnected.open);
    await this.stopping.wait();
    signal?.removeEventListener("abort", this.stopping.open);
    await this.drain();
    if (!(await this.disconnected.wait(confirmTimeoutMs))) this.stream?.cancel();
    await connection;
    if (this.failure) throw this.failure.error;
    if (this.incomplete) throw new DrainIncompleteError();
  }

  private readonly fail = (error: unknown): void => {
    this.failure ??= { error };
    this.stopping.open();
  };

  private async stayConnected(): Promise<void> {
    for (let delayMs = minReconnectMs; ; delayMs = Math.min(2 * delayMs, maxReconnectMs)) {
      const opened = performance.now();
      const stream: Stream = this.job.openStream((response) => {
        this.received(stream, response);
      });
      this.stream = stream;
      const error = await stream.ended;
      this.stream = undefined;
      this.report(stream.close());
      if (finalCodes.has(error.code)) throw error;
      if (this.stopping.isOpen) return;
      if (performance.now() - opened > maxReconnectMs) delayMs = minReconnectMs;
      this.logger.warn(`kanca: no stream; connecting again: ${error.message}`);
      this.job.onDisconnect?.(error);
      if (await this.stopping.wait((delayMs * (1 + Math.random())) / 2)) return;
    }
  }

  private async drain(): Promise<void> {
    this.handBack();
    if (this.running.size === 0 || (await this.idle.wait(this.job.drainTimeoutMs ?? 20_000)))
      return;
    this.incomplete = true;
    for (const lease of this.running.values()) lease.controller.abort(new DrainIncompleteError());
    await this.idle.wait(abortGraceMs);
    for (const lease of this.running.values()) lease.settle({ release: {} });
  }

  /** Drains the stream, and releases the deliveries that have not started. */
  private handBack(): void {
    this.stream?.drain();
    for (const lease of this.waiting.splice(0)) lease.settle({ release: {} });
  }

  private received(stream: Stream, { confirmations, deliveries, status }: SubscribeResponse): void {
    this.report(stream.confirm(confirmations));
    if (status) this.notify(() => this.job.onStatus?.(status));
    for (const message of deliveries) this.waiting.push(stream.accept(message));
    if (stream.draining || status?.state === StreamState.DRAINING) this.handBack();
    this.startHandlers();
  }

  private report(closed: Lease[]): void {
    const lost = closed.filter((lease) => lease.delivery.signal.aborted);
    if (lost.length > 0) this.waiting = this.waiting.filter((lease) => !lease.outcome);
    this.incomplete ||= this.stopping.isOpen && lost.some((lease) => lease.started);
    for (const { delivery, outcome } of closed) {
      if (outcome) this.notify(() => this.job.onOutcome?.(delivery, outcome));
    }
  }

  private notify(hook: () => void): void {
    try {
      hook();
    } catch (error) {
      this.fail(error);
    }
  }

  private startHandlers(): void {
    while (!this.stopping.isOpen && this.running.size < this.job.concurrency) {
      const index = this.waiting.findIndex((lease) => !this.running.has(lease.resource));
      if (index < 0) return;
      const [lease] = this.waiting.splice(index, 1);
      lease.started = true;
      this.running.set(lease.resource, lease);
      this.work(lease).catch(this.fail);
    }
  }

  private async work(lease: Lease): Promise<void> {
    try {
      await this.job.handle(lease);
      lease.settle({ ack: {} });
    } catch (error) {
      lease.settle(this.failed(lease.delivery, error));
    } finally {
      this.running.delete(lease.resource);
      if (this.stopping.isOpen && this.running.size === 0) this.idle.open();
      this.startHandlers();
    }
  }

  private failed(delivery: Delivery, error: unknown): Action {
    if (delivery.signal.aborted) return { release: {} }; // The shutdown failed it, not the event.
    if (!(error instanceof PermanentError || error instanceof RetryError)) {
      this.logger.error(`kanca: the handler failed on event ${delivery.event.id}:`, error);
    }
    return actionFor(error);
  }
}
