import os

import kanca


def handle(delivery: kanca.Delivery) -> None:
    print(delivery.event.type, delivery.event.resource_id)


with kanca.Client(os.environ["KANCA_SERVER"]) as client:
    client.receive("billing", handle)
