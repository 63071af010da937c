"""The consumer that clients/scenarios drives. Its README says what it must do."""

import hashlib
import os
import sys
import time

import kanca

ca, cert, key = (os.environ.get(f"KANCA_{name}") for name in ("CA", "CERT", "KEY"))
client = kanca.Client(
    os.environ["KANCA_SERVER"],
    token=os.environ.get("KANCA_TOKEN"),
    tls=kanca.TLS(ca_file=ca, cert_file=cert, key_file=key) if ca else None,
)


def say(*words: object) -> None:
    os.write(1, (" ".join(map(str, words)) + "\n").encode())  # One write, so threads do not mix.


def act(delivery: kanca.Delivery) -> None:
    match delivery.event.type, delivery.attempt:
        case "fetch", _:
            body = client.fetch_resource(delivery).body
            say("fetched", delivery.event.provider_event_id, body.decode())
        case "reject", _:
            raise kanca.PermanentError("never")
        case "slow", _:
            while not os.path.exists("gate"):
                time.sleep(0.05)
        case "retry", 1:
            raise RuntimeError("not yet")
        case "panic", 1:
            sys.exit("\ud800é" * 3_000_000)
        case "later", 1:
            raise kanca.RetryError("later", delay=3600)
        case "hang", 1:
            delivery.cancelled.wait()
            time.sleep(1)
            raise RuntimeError("cancelled")


def handle(delivery: kanca.Delivery) -> None:
    event = delivery.event
    digest = hashlib.sha256(event.payload).hexdigest()
    say("start", event.provider_event_id, delivery.attempt, digest)
    try:
        act(delivery)
    finally:
        say("end", event.provider_event_id)


try:
    with client:
        client.receive(
            os.environ["KANCA_SUBSCRIPTION"],
            handle,
            concurrency=4,
            drain_timeout=5,
            on_outcome=lambda d, outcome: say("outcome", d.event.provider_event_id, outcome.value),
        )
except kanca.KancaError as error:
    reason = kanca.ErrorReason.Name(error.reason) if isinstance(error, kanca.CallError) else ""
    say("failed", reason, error)
    sys.exit(1)
