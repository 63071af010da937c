"""A delivery as a handler sees it, and the settlement that the handler's result earns."""

import enum
import inspect
import threading
from collections.abc import Callable
from typing import TypeAlias

from kanca._errors import CallError, PermanentError, RetryError
from kanca.v1 import consumer_pb2
from kanca.v1.consumer_pb2 import Settlement

_MAX_REASON_BYTES = 1024
_MAX_RETRY_DELAY = 24 * 3600.0


class Delivery:
    """One event, lent to a handler. Its payload is always filled in."""

    def __init__(self, subscription: str, message: consumer_pb2.Delivery) -> None:
        self.subscription = subscription
        self.event = message.event
        self.attempt = message.attempt
        """1, plus the number of refusals and expired leases so far."""
        self.freshness = message.freshness
        self.cause = message.cause
        self.possible_replay = message.possible_replay
        self.partition = message.partition
        self.offset = message.offset
        self.cancelled = threading.Event()
        """Set when the lease ends or the drain runs out of time. A long handler should stop."""


Handler: TypeAlias = Callable[[Delivery], object]
"""Returning acks the delivery. An exception retries it; see `PermanentError` and `RetryError`.

Operators see the exception's text, so keep secrets out of it.
"""


class Outcome(enum.Enum):
    """What became of a delivery. The first four are confirmed by the server."""

    ACKED = "acked"
    RETRIED = "retried"
    REJECTED = "rejected"
    RELEASED = "released"
    """Handed back at no cost in attempts."""
    LEASE_ENDED = "lease ended"
    """No settlement took effect: the event will come again."""
    UNKNOWN = "unknown"
    """The stream broke between a settlement and its confirmation: the event may come again."""


def require_finished(result: object) -> None:
    """Refuse a result that stands for work not yet done: acking it would lose the event."""
    if inspect.iscoroutine(result):
        result.close()
    if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise TypeError("a handler must finish its work before it returns; it cannot be async")


def settlement_for(error: BaseException) -> Settlement:
    """Turn a handler's exception into a settlement that lacks only its token."""
    chosen = isinstance(error, PermanentError | RetryError)
    text = str(error) if chosen else f"{type(error).__name__}: {error}"
    reason = text.encode(errors="replace")[:_MAX_REASON_BYTES].decode(errors="ignore")
    if isinstance(error, PermanentError):
        return Settlement(reject=Settlement.Reject(reason=reason))
    retry = Settlement.Retry(reason=reason)
    delay = error.delay if isinstance(error, RetryError) else None
    if isinstance(error, CallError):
        delay = error.retry_after
    if delay is not None:
        retry.delay.FromMilliseconds(int(1000 * min(max(0.0, delay), _MAX_RETRY_DELAY)))
    return Settlement(retry=retry)
