import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { status, type StatusObject } from "@grpc/grpc-js";

import { Duration } from "./gen/google/protobuf/duration.js";
import { ErrorReason } from "./gen/kanca/v1/errors.js";

/** Thrown by a handler when no retry can help: the event becomes a dead letter at once. */
export class PermanentError extends Error {
  override name = "PermanentError";
}

/** Thrown by a handler to retry after a delay of at most 24 hours, in place of the backoff. */
export class RetryError extends Error {
  override name = "RetryError";
  readonly delayMs: number;

  constructor(reason: string, options: ErrorOptions & { delayMs: number }) {
    super(reason, options);
    this.delayMs = options.delayMs;
  }
}

/** The base of the errors that the client throws. */
export class KancaError extends Error {
  override name = "KancaError";
}

/**
 * `receive` stopped with a handler cut short or a settlement unconfirmed. Nothing is lost, but
 * those events may come again.
 */
export class DrainIncompleteError extends KancaError {
  override name = "DrainIncompleteError";

  constructor() {
    super("the drain was incomplete, so some events may come again");
  }
}

/** A call to the server failed. */
export class CallError extends KancaError {
  override name = "CallError";
  readonly code: status;
  /** The server's reason, if it gave one. */
  readonly reason: ErrorReason = ErrorReason.UNSPECIFIED;
  /** The wait that it asked for. A handler that lets this error out honours it. */
  readonly retryAfterMs: number | undefined;

  constructor(
    call: string,
    failure: Pick<StatusObject, "code" | "details"> & Partial<StatusObject>,
  ) {
    super(`${call}: ${failure.details}`);
    this.code = failure.code;
    // A google.rpc.Status, whose field 3 lists details, each a type name and a message.
    const [rpcStatus] = failure.metadata?.get("grpc-status-details-bin") ?? [];
    for (const detail of Buffer.isBuffer(rpcStatus) ? fields(rpcStatus, 3) : []) {
      const type = text(detail, 1);
      const [message = Buffer.alloc(0)] = fields(detail, 2);
      if (type.endsWith("/google.rpc.ErrorInfo") && text(message, 2) === "kanca.dev") {
        const name = text(message, 1).replace("ERROR_REASON_", "");
        if (name in ErrorReason) this.reason = ErrorReason[name as keyof typeof ErrorReason];
      } else if (type.endsWith("/google.rpc.RetryInfo")) {
        this.retryAfterMs = fields(message, 1).map((d) => toMilliseconds(Duration.decode(d)))[0];
      }
    }
  }
}

/**
 * Opening the stream again would fail the same way. These are listed, and not the others, because
 * proxies report a lost connection under many codes.
 */
export const finalCodes: ReadonlySet<status> = new Set([
  status.FAILED_PRECONDITION,
  status.INVALID_ARGUMENT,
  status.NOT_FOUND,
  status.PERMISSION_DENIED,
  status.UNAUTHENTICATED,
  status.UNIMPLEMENTED,
]);

export function toMilliseconds(duration: Duration): number {
  return Number(duration.seconds) * 1000 + duration.nanos / 1e6;
}

/** The values of one string or message field. grpc-js has no decoder for error details. */
function fields(message: Uint8Array, wanted: number): Uint8Array[] {
  const reader = new BinaryReader(message);
  const values: Uint8Array[] = [];
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    if (number === wanted && type === WireType.LengthDelimited) values.push(reader.bytes());
    else reader.skip(type);
  }
  return values;
}

function text(message: Uint8Array, field: number): string {
  return new TextDecoder().decode(fields(message, field)[0]);
}
