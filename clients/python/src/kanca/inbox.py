"""Make a handler's SQL take effect exactly once, though events are delivered at least once.

The inbox records each event in the same transaction as the handler's work, and skips an event that
is already recorded. It works on PostgreSQL (psycopg) and SQLite (sqlite3), through DB-API.
"""

import contextlib
import enum
import sqlite3
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from importlib import resources
from typing import Any, Generic, Protocol, TypeVar

from kanca._delivery import Delivery, Handler, require_finished
from kanca.v1 import event_pb2

__all__ = ["Inbox", "Result"]

# A second insert of one key waits for the first one's transaction, so two consumers that hold the
# same event cannot both apply it.
_CLAIM_EVENT = """
INSERT INTO kanca_inbox (subscription, event_id, applied_at) VALUES (?, ?, ?)
ON CONFLICT DO NOTHING"""

# The comparison is the server's own: by version where both have one, otherwise by time.
_ADVANCE_VERSION = """
INSERT INTO kanca_versions (subscription, source, object_id, version, occurred_at)
VALUES (?, ?, ?, ?, ?)
ON CONFLICT (subscription, source, object_id) DO UPDATE SET
    version = COALESCE(excluded.version, kanca_versions.version),
    occurred_at = COALESCE(excluded.occurred_at, kanca_versions.occurred_at)
WHERE COALESCE(
    excluded.version >= kanca_versions.version,
    excluded.occurred_at >= kanca_versions.occurred_at,
    TRUE)"""


class _Connection(Protocol):
    def cursor(self) -> Any: ...  # noqa: ANN401 (each driver has its own)
    def commit(self) -> object: ...
    def rollback(self) -> object: ...


_C = TypeVar("_C", bound=_Connection)


class Result(enum.Enum):
    """What the inbox did with a delivery. Each is a reason to ack it."""

    APPLIED = "applied"
    """The work ran and is committed."""
    DUPLICATE = "duplicate"
    """The event was recorded before, so the work did not run."""
    OLDER = "older"
    """A newer event for the object was applied before, so the work did not run."""


class Inbox(Generic[_C]):
    """Keeps its record in the tables kanca_inbox and kanca_versions.

    Args:
        connect: Lends a connection for one transaction, as a context manager: a pool's
            `connection` method, or `lambda: psycopg.connect(url)`. Handlers run on several threads,
            so it must not lend one connection to two at once.
        skip_older: Skip an event if a newer one for the same source and object id has been
            applied. Ties are applied, as are events of unknown freshness.
    """

    def __init__(
        self,
        connect: Callable[[], contextlib.AbstractContextManager[_C]],
        *,
        skip_older: bool = False,
    ) -> None:
        self._connect = connect
        self._skip_older = skip_older

    def create_tables(self) -> None:
        """Create the inbox's tables where they are missing."""
        schema = resources.files("kanca").joinpath("schema.sql").read_text(encoding="utf-8")
        for statement in schema.strip().removesuffix(";").split(";"):
            try:
                self._run(statement)
            except Exception:
                # On PostgreSQL, the loser of a race to create a table fails once the winner
                # commits. Any other error comes again.
                self._run(statement)

    def handler(self, work: Callable[[_C, Delivery], object]) -> Handler:
        """Return a handler that applies `work` to each delivery. It also serves as a decorator."""
        return lambda delivery: self.apply(delivery, work)

    def apply(self, delivery: Delivery, work: Callable[[_C, Delivery], object]) -> Result:
        """Record the delivery's event and run `work`, in one transaction.

        `work` makes its changes through the connection it is given, and neither commits nor rolls
        back. If it raises, nothing takes effect. What it does elsewhere can happen more than once.
        """
        if not (delivery.subscription and delivery.event.id):
            raise ValueError("the delivery needs a subscription and an event id")
        with self._transaction() as connection:
            result = self._record(connection, delivery)
            if result is Result.APPLIED:
                require_finished(work(connection, delivery))
                # If work caught an SQL error, PostgreSQL would turn the commit into a silent
                # rollback, and the event would be acked with no effect. This raises instead.
                _execute(connection, "SELECT 1")
        return result

    def prune(self, age: timedelta) -> int:
        """Delete the records of events applied more than `age` ago, and return how many.

        Such an event would be applied again, so `age` must be longer than Kanca keeps events and
        dead letters. Objects' versions stay.
        """
        if age <= timedelta(0):
            raise ValueError(f"age must be positive, got {age}")
        before = _now() - age // timedelta(microseconds=1)
        return self._run("DELETE FROM kanca_inbox WHERE applied_at < ?", before)

    def forget(self, subscription: str, event_id: str) -> None:
        """Delete one event's record, so that a redelivery applies it once more."""
        statement = "DELETE FROM kanca_inbox WHERE subscription = ? AND event_id = ?"
        self._run(statement, subscription, event_id)

    def reset(self, subscription: str) -> None:
        """Delete a subscription's records and versions, so that a replay applies each event again.

        Stop its consumers first.
        """
        with self._transaction() as connection:
            _execute(connection, "DELETE FROM kanca_versions WHERE subscription = ?", subscription)
            _execute(connection, "DELETE FROM kanca_inbox WHERE subscription = ?", subscription)

    def _record(self, connection: _C, delivery: Delivery) -> Result:
        event = delivery.event
        if not _execute(connection, _CLAIM_EVENT, delivery.subscription, event.id, _now()):
            return Result.DUPLICATE
        # Unknown freshness covers a time far in the future, which would shut out every later event.
        comparable = event.object_id and delivery.freshness != event_pb2.FRESHNESS_UNKNOWN
        if not (self._skip_older and comparable):
            return Result.APPLIED
        version = event.version if event.HasField("version") else None
        occurred = event.occurred_at.ToMicroseconds() if event.HasField("occurred_at") else None
        key = (delivery.subscription, event.source, event.object_id)
        advanced = _execute(connection, _ADVANCE_VERSION, *key, version, occurred)
        return Result.APPLIED if advanced else Result.OLDER

    def _run(self, statement: str, *values: object) -> int:
        with self._transaction() as connection:
            return _execute(connection, statement, *values)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[_C]:
        with self._connect() as connection:
            # In autocommit the record would be stored apart from the work, so say where the
            # transaction starts and ends.
            explicit = getattr(connection, "autocommit", False) is True or (
                isinstance(connection, sqlite3.Connection) and connection.isolation_level is None
            )
            if explicit:
                _execute(connection, "BEGIN")
            try:
                yield connection
                _execute(connection, "COMMIT") if explicit else connection.commit()
            except BaseException:
                with contextlib.suppress(Exception):  # The first error is the one that matters.
                    _execute(connection, "ROLLBACK") if explicit else connection.rollback()
                raise


def _execute(connection: _Connection, statement: str, *values: object) -> int:
    """Run a statement written with ? placeholders, and return how many rows it changed."""
    if not isinstance(connection, sqlite3.Connection):
        statement = statement.replace("?", "%s")
    with contextlib.closing(connection.cursor()) as cursor:
        cursor.execute(statement, values)
        return int(cursor.rowcount)


def _now() -> int:
    return time.time_ns() // 1000
