import os
import sqlite3
from contextlib import closing

import kanca
from kanca.inbox import Inbox

inbox = Inbox(lambda: closing(sqlite3.connect("ledger.db", timeout=30)))
inbox.create_tables()


def record(db: sqlite3.Connection, delivery: kanca.Delivery) -> None:
    db.execute("CREATE TABLE IF NOT EXISTS ledger (type TEXT)")
    db.execute("INSERT INTO ledger VALUES (?)", [delivery.event.type])


with kanca.Client(os.environ["KANCA_SERVER"]) as client:
    client.receive("billing", lambda delivery: print(inbox.apply(delivery, record).value))
