"""The loop behind `Client.receive`."""

import contextlib
import logging
import math
import queue
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from kanca._delivery import Delivery, Outcome, settlement_for
from kanca._errors import (
    FINAL_CODES,
    CallError,
    DrainIncompleteError,
    KancaError,
    PermanentError,
    RetryError,
)
from kanca._stream import Lease, Stream
from kanca.v1 import consumer_pb2
from kanca.v1.consumer_pb2 import Settlement, StreamStatus, SubscribeResponse

MIN_RECONNECT = 0.1
MAX_RECONNECT = 5.0
# How long a handler has to return once the drain has cancelled it.
_CANCEL_GRACE = 2.0
_CONFIRM_TIMEOUT = 15.0
# How often the loop looks at `should_stop` when nothing else wakes it.
_POLL = 0.05

_log = logging.getLogger("kanca")


@dataclass(frozen=True)
class Job:
    """What one `receive` call was asked to do."""

    open_stream: Callable[[], Stream]
    handle: Callable[[Lease], None]
    should_stop: Callable[[], bool]
    concurrency: int
    drain_timeout: float
    on_outcome: Callable[[Delivery, Outcome], object] | None
    on_status: Callable[[StreamStatus], object] | None
    on_disconnect: Callable[[CallError], object] | None


class Receiver:
    """The thread that calls `run` owns all state. Readers and workers post their news to it.

    It outlives each stream, so that a handler left over from a broken one still counts and still
    holds its resource.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._news: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._work: queue.SimpleQueue[Lease | None] = queue.SimpleQueue()
        self._workers = 0
        self._stream: Stream | None = None
        self._waiting: list[Lease] = []
        self._running: dict[tuple[str, ...], Lease] = {}
        self._backoff = MIN_RECONNECT
        self._connect_at = 0.0
        self._stopping = False
        self._incomplete = False
        self._failure: KancaError | None = None

    def run(self) -> None:
        try:
            self._serve(lambda: self._stopping or self._job.should_stop(), math.inf)
            self._drain()
        finally:
            if self._stream:
                self._stream.cancel()
                self._stream.close()
            for _ in range(self._workers):
                self._work.put(None)
        if self._failure:
            raise self._failure
        if self._incomplete:
            raise DrainIncompleteError("the drain was incomplete, so some events may come again")

    def _serve(self, done: Callable[[], bool], timeout: float) -> bool:
        """Run the loop until `done`, and say whether that came in time."""
        deadline = time.monotonic() + timeout
        while not done():
            if time.monotonic() > deadline:
                return False
            if not (self._stream or self._stopping) and time.monotonic() >= self._connect_at:
                self._connect()
            self._start_handlers()
            wait = min(_POLL, self._stream.flush()) if self._stream else _POLL
            with contextlib.suppress(queue.Empty):
                self._news.get(timeout=wait)()
            # Taking all that has gathered lets one message carry many settlements.
            for _ in range(self._news.qsize()):
                self._news.get()()
        return True

    def _drain(self) -> None:
        self._stopping = True
        self._hand_back()
        if not self._serve(lambda: not self._running, self._job.drain_timeout):
            self._incomplete = True
            for lease in self._running.values():
                lease.delivery.cancelled.set()
            self._serve(lambda: not self._running, _CANCEL_GRACE)
            for lease in self._running.values():
                lease.release()
        if not self._serve(lambda: not self._stream, _CONFIRM_TIMEOUT) and self._stream:
            self._report(self._stream.close())

    def _hand_back(self) -> None:
        """Drain the stream, and release the deliveries that have not started."""
        if self._stream:
            self._stream.drain()
        for lease in self._waiting:
            lease.release()
        self._waiting.clear()

    def _connect(self) -> None:
        try:
            stream = self._stream = self._job.open_stream()
        except KancaError as error:
            self._failure, self._stopping = error, True
            return

        def read() -> None:
            error = stream.read(lambda r: self._news.put(partial(self._received, stream, r)))
            self._news.put(partial(self._ended, stream, error))

        threading.Thread(target=read, name="kanca-stream", daemon=True).start()

    def _received(self, stream: Stream, response: SubscribeResponse) -> None:
        self._report(stream.confirm(response))
        if response.HasField("status") and self._job.on_status:
            self._job.on_status(response.status)
        self._waiting.extend(map(stream.accept, response.deliveries))
        if stream.draining or response.status.state == consumer_pb2.STREAM_STATE_DRAINING:
            self._hand_back()

    def _ended(self, stream: Stream, error: CallError) -> None:
        self._stream = None
        self._report(stream.close())
        if error.code in FINAL_CODES:
            self._failure, self._stopping = error, True
        if self._stopping:
            return
        _log.warning("no stream; connecting again: %s", error)
        if self._job.on_disconnect:
            self._job.on_disconnect(error)
        now = time.monotonic()
        if now - stream.opened > MAX_RECONNECT:
            self._backoff = MIN_RECONNECT
        self._connect_at = now + self._backoff * random.uniform(0.5, 1)
        self._backoff = min(2 * self._backoff, MAX_RECONNECT)

    def _report(self, closed: list[Lease]) -> None:
        lost = [lease for lease in closed if lease.delivery.cancelled.is_set()]
        if lost:
            self._waiting = [lease for lease in self._waiting if lease.outcome is None]
            self._incomplete |= self._stopping and any(lease.started for lease in lost)
        for lease in closed:
            if self._job.on_outcome and lease.outcome:
                self._job.on_outcome(lease.delivery, lease.outcome)

    def _start_handlers(self) -> None:
        while len(self._running) < self._job.concurrency:
            lease = next((w for w in self._waiting if w.resource not in self._running), None)
            if lease is None:
                return
            self._waiting.remove(lease)
            self._running[lease.resource] = lease
            lease.started = True
            self._work.put(lease)
            if self._workers < len(self._running):
                self._workers += 1
                # Not an executor, whose threads would keep the process alive past the drain.
                threading.Thread(target=self._worker, name="kanca-handler", daemon=True).start()

    def _worker(self) -> None:
        for lease in iter(self._work.get, None):
            try:
                self._job.handle(lease)
                settlement = Settlement(ack=Settlement.Ack())
            except BaseException as error:  # Even SystemExit must not strand the lease.
                if not isinstance(error, PermanentError | RetryError):
                    _log.exception("the handler failed on event %s", lease.delivery.event.id)
                settlement = settlement_for(error)
            self._news.put(partial(self._finished, lease, settlement))

    def _finished(self, lease: Lease, settlement: Settlement) -> None:
        del self._running[lease.resource]
        if lease.delivery.cancelled.is_set() and not settlement.HasField("ack"):
            lease.release()  # The shutdown failed it, not the event.
        else:
            lease.settle(settlement)
