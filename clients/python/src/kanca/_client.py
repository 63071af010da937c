"""The connection to a server, and the calls that a consumer makes on it."""

import contextlib
import inspect
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import grpc

from kanca._delivery import Delivery, Handler, Outcome, require_finished
from kanca._errors import CallError, KancaError, call_failed
from kanca._receiver import MAX_RECONNECT, MIN_RECONNECT, Job, Receiver
from kanca._stream import Lease, Stream
from kanca.v1 import consumer_pb2
from kanca.v1.consumer_pb2_grpc import ConsumerServiceStub
from kanca.v1.operator_pb2_grpc import OperatorServiceStub

_MAX_EVENTS = 10_000
_CALL_TIMEOUT = 120.0
_CHANNEL_OPTIONS = (
    # A provider's answer to FetchResource can pass gRPC's default of 4 MiB.
    ("grpc.max_receive_message_length", 32 << 20),
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", int(1000 * MIN_RECONNECT)),
    ("grpc.max_reconnect_backoff_ms", int(1000 * MAX_RECONNECT)),
)


@dataclass(frozen=True, kw_only=True)
class TLS:
    """Paths of PEM files. With none, the server is checked against gRPC's default roots."""

    ca_file: str | PathLike[str] | None = None
    cert_file: str | PathLike[str] | None = None
    """With `key_file`, a client certificate."""
    key_file: str | PathLike[str] | None = None


class Client:
    """A connection to a Kanca server, safe to share between threads.

    It connects on first use, and again whenever the connection is lost. `target` is a HOST:PORT or
    any gRPC target. `token` is sent with every call; without `tls`, anyone on the path can read it.
    """

    def __init__(self, target: str, *, token: str | None = None, tls: TLS | None = None) -> None:
        if not target:
            raise ValueError("the server's address is empty")
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token must be one line of printable ASCII")
        self._closing = threading.Lock()
        self._closed = False
        self._channel = _open_channel(target, tls)
        if token:
            self._channel = grpc.intercept_channel(self._channel, _Bearer(token))
        self.consumer = ConsumerServiceStub(self._channel)
        """The generated consumer stub, on this connection."""
        self.operator = OperatorServiceStub(self._channel)
        """The generated operator stub, on this connection."""

    def close(self) -> None:
        """End the connection at once. To stop cleanly, first let each `receive` return."""
        with self._closing:
            self._closed = True
            self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def receive(
        self,
        subscription: str,
        handler: Handler,
        *,
        stop: threading.Event | None = None,
        consumer: str = "",
        concurrency: int = 16,
        max_events: int | None = None,
        max_bytes: int = 32 << 20,
        drain_timeout: float = 20.0,
        on_outcome: Callable[[Delivery, Outcome], object] | None = None,
        on_status: Callable[[consumer_pb2.StreamStatus], object] | None = None,
        on_disconnect: Callable[[CallError], object] | None = None,
    ) -> None:
        """Call `handler`, on worker threads, for each event of the subscription until stopped.

        It extends leases for as long as handlers run, and reconnects for as long as that can help.
        Handlers of one resource never overlap. Once stopped, it hands back the deliveries it has
        not started, lets running handlers finish, and waits for the server to confirm them.

        Args:
            stop: Set it to stop. Without one, on the main thread, SIGINT and SIGTERM do.
            consumer: Names this process in status. Default: its address.
            concurrency: How many handlers run at once, each on a different resource.
            max_events: Bounds the deliveries held, running or waiting. Default: 100, or twice
                `concurrency` if that is more. At most 10,000.
            max_bytes: Bounds their total size. At most 256 MiB.
            drain_timeout: How many seconds running handlers may go on once stopped.
            on_outcome: Called once for each delivery, when its fate is known.
            on_status: Called when a stream opens and whenever its status changes.
            on_disconnect: Called when a stream ends or cannot be opened, before the next try.
                The three hooks run on the calling thread and hold up the stream: keep them quick.

        Raises:
            CallError: Retrying cannot help, as with a bad token or an unknown subscription.
            DrainIncompleteError: A handler was cut short, or a settlement went unconfirmed.
        """
        if inspect.iscoroutinefunction(handler):
            raise TypeError("the handler runs on a thread, so it cannot be async")
        if max_events is None:
            max_events = min(max(100, 2 * concurrency), _MAX_EVENTS)
        if not (1 <= concurrency <= _MAX_EVENTS and 1 <= max_events <= _MAX_EVENTS):
            raise ValueError(f"concurrency and max_events must be from 1 to {_MAX_EVENTS}")
        opening = consumer_pb2.SubscribeRequest.Open(
            subscription=subscription, consumer=consumer, max_events=max_events, max_bytes=max_bytes
        )

        def handle(lease: Lease) -> None:
            if lease.external:
                self._load_payload(lease.delivery)
            require_finished(handler(lease.delivery))

        with contextlib.nullcontext(stop.is_set) if stop else _signalled() as should_stop:
            job = Job(
                open_stream=lambda: self._open_stream(opening),
                handle=handle,
                should_stop=should_stop,
                concurrency=concurrency,
                drain_timeout=drain_timeout,
                on_outcome=on_outcome,
                on_status=on_status,
                on_disconnect=on_disconnect,
            )
            Receiver(job).run()

    def fetch_resource(self, delivery: Delivery) -> consumer_pb2.FetchResourceResponse:
        """Have the server read the current state of the delivery's object from the provider."""
        request = consumer_pb2.FetchResourceRequest(
            event_id=delivery.event.id, subscription=delivery.subscription, offset=delivery.offset
        )
        try:
            return self.consumer.FetchResource(request, timeout=_CALL_TIMEOUT)
        except grpc.RpcError as cause:
            raise call_failed("fetch resource", cause) from cause

    def _open_stream(self, opening: consumer_pb2.SubscribeRequest.Open) -> Stream:
        with self._closing:
            if self._closed:
                raise KancaError("the client is closed")
            return Stream(self.consumer, opening)

    def _load_payload(self, delivery: Delivery) -> None:
        request = consumer_pb2.ReadPayloadRequest(
            event_id=delivery.event.id, subscription=delivery.subscription, offset=delivery.offset
        )
        try:
            responses = self.consumer.ReadPayload(request, timeout=_CALL_TIMEOUT)
            delivery.event.payload = b"".join(response.chunk for response in responses)
        except grpc.RpcError as cause:
            raise call_failed("read payload", cause) from cause


def _open_channel(target: str, tls: TLS | None) -> grpc.Channel:
    if tls is None:
        return grpc.insecure_channel(target, _CHANNEL_OPTIONS)
    if bool(tls.cert_file) != bool(tls.key_file):
        raise ValueError("cert_file and key_file go together")
    ca, key, cert = (
        Path(path).read_bytes() if path else None
        for path in (tls.ca_file, tls.key_file, tls.cert_file)
    )
    credentials = grpc.ssl_channel_credentials(ca, key, cert)
    return grpc.secure_channel(target, credentials, _CHANNEL_OPTIONS)


@contextlib.contextmanager
def _signalled() -> Iterator[Callable[[], bool]]:
    """Catch the first SIGINT or SIGTERM. A second has its usual effect."""
    signals = [signal.SIGINT, signal.SIGTERM]
    on_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in signals if on_main}
    caught = False

    def restore(*_: object) -> None:
        nonlocal caught
        caught = True
        for number, action in before.items():
            signal.signal(number, signal.SIG_DFL if action is None else action)

    for number in before:
        signal.signal(number, restore)
    try:
        yield lambda: caught
    finally:
        restore()


class _Bearer(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    """Adds the token to every call. gRPC's call credentials would refuse plain text."""

    def __init__(self, token: str) -> None:
        self._header = ("authorization", f"Bearer {token}")

    # One body serves three kinds of call, and gRPC's call details have no public type.
    def _intercept(self, proceed: Callable[..., Any], details: Any, request: Any) -> Any:  # noqa: ANN401
        metadata = (*(details.metadata or ()), self._header)
        return proceed(details._replace(metadata=metadata), request)

    intercept_unary_unary: Callable[..., Any] = _intercept
    intercept_unary_stream: Callable[..., Any] = _intercept
    intercept_stream_stream: Callable[..., Any] = _intercept
