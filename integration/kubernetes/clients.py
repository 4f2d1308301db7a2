"""The clients of test.sh: librdkafka and pyiceberg. Records are the numbers from 0.

clients.py load HOST:PORT TOPIC FOLDER
    produces and consumes until FOLDER/stop exists, counting in FOLDER/TOPIC.consumed
clients.py table CATALOG-URL TABLE COUNT
    requires the table to hold COUNT records, once each
clients.py login HOST:PORT CA-FILE PASSWORD-FILE FIRST END
    produces the records from FIRST to before END, and requires the topic to hold all from 0
clients.py peek HOST:PORT TOPIC
    requires a record of the topic
"""

import os
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from pyiceberg.catalog import load_catalog

PARTITIONS = 8
PATIENCE = 120
TABLE = {"tarn.table.mode": "raw", "tarn.table.freshness.ms": "2000", "tarn.table.hot.ms": "20000"}

Config = dict[str, Any]


def fail(reason: object) -> NoReturn:
    print(reason, file=sys.stderr, flush=True)
    os._exit(1)  # an exception would not get out of librdkafka's callbacks


def connection(server: str) -> Config:
    def on_error(error: KafkaError) -> None:
        if error.fatal() or error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
            fail(error.str())

    return {"bootstrap.servers": server, "log_level": 0, "error_cb": on_error}


def create(config: Config, topic: str, settings: dict[str, str]) -> None:
    admin = AdminClient(config)
    admin.create_topics([NewTopic(topic, PARTITIONS, config=settings)])[topic].result(PATIENCE)


class Sender:
    """An idempotent producer with default settings, for which one failed send ends the test."""

    def __init__(self, config: Config, topic: str, first: int = 0) -> None:
        self.producer = Producer({**config, "enable.idempotence": True, "on_delivery": self.delivered})
        self.topic = topic
        self.end = first
        self.slowest = 0.0

    def delivered(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            fail(f"a send to {self.topic} failed: {error}")
        self.slowest = max(self.slowest, message.latency() or 0)

    def send(self, count: int) -> None:
        for number in range(self.end, self.end + count):
            self.producer.produce(self.topic, str(number).encode(), partition=number % PARTITIONS)
        self.end += count
        self.producer.poll(0)

    def flush(self) -> None:
        if left := self.producer.flush(PATIENCE):
            fail(f"{left} sends to {self.topic} got no answer")


def poll(consumer: Consumer) -> list[int]:
    return [int(m.value() or b"") for m in consumer.consume(10_000, 0.1) if m.error() is None]


def require_each_once(config: Config, topic: str, count: int) -> None:
    consumer = Consumer({**config, "group.id": "replay", "enable.auto.commit": False})
    partitions = [TopicPartition(topic, index, OFFSET_BEGINNING) for index in range(PARTITIONS)]
    consumer.assign(partitions)
    seen: list[int] = []
    deadline = time.monotonic() + PATIENCE
    while len(seen) < count and time.monotonic() < deadline:
        seen += poll(consumer)
    offsets = sum(consumer.get_watermark_offsets(p, PATIENCE)[1] for p in partitions)
    consumer.close()
    if sorted(seen) != list(range(count)) or offsets != count:
        fail(f"{topic} has {offsets} offsets and {len(set(seen))} distinct records; {count} were sent")


def load(server: str, topic: str, folder: Path) -> None:
    config = connection(server)
    create(config, topic, TABLE)
    create(config, f"{topic}-idle", {})
    # The idle producer sleeps while every pod that it knows is replaced.
    busy, idle = Sender(config, topic), Sender(config, f"{topic}-idle")
    idle.send(PARTITIONS)
    idle.flush()
    consumer = Consumer({**config, "group.id": topic, "auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    # A set, because a group may see a record again after a rebalance.
    seen: set[int] = set()

    def consume() -> None:
        seen.update(poll(consumer))
        draft = folder / f"{topic}.draft"
        draft.write_text(str(len(seen)))
        draft.replace(folder / f"{topic}.consumed")

    while not (folder / "stop").exists():
        busy.send(10)
        consume()
    busy.flush()
    deadline = time.monotonic() + PATIENCE
    while len(seen) < busy.end and time.monotonic() < deadline:
        consume()
    consumer.close()
    if seen != set(range(busy.end)):
        fail(f"the consumer of {topic} saw {len(seen)} records of {busy.end}")
    idle.send(PARTITIONS)
    idle.flush()
    for sender in (busy, idle):
        require_each_once(config, sender.topic, sender.end)
    print(f"{topic}: {busy.end} records sent and consumed; the slowest send took {busy.slowest:.1f} s")


def table(url: str, name: str, count: int) -> None:
    keys = {
        "s3.region": os.environ.get("AWS_REGION", "us-east-1"),
        "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
    }
    rows = load_catalog("tarn", uri=url, **keys).load_table(name).scan(selected_fields=("value",)).to_arrow()
    values = [int(value) for value in rows["value"].to_pylist()]
    if sorted(values) != list(range(count)):
        fail(f"{name} has {len(values)} rows, {len(set(values))} of them distinct; {count} were sent")


def login(server: str, ca: str, password: Path, first: int, end: int) -> None:
    config = {
        **connection(server),
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": ca,
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": "admin",
        "sasl.password": password.read_text().strip(),
    }
    if first == 0:
        create(config, "private", TABLE)
    sender = Sender(config, "private", first)
    sender.send(end - first)
    sender.flush()
    require_each_once(config, "private", end)


def peek(server: str, topic: str) -> None:
    consumer = Consumer({**connection(server), "group.id": "peek", "auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    message = consumer.poll(PATIENCE)
    if message is None or message.error() is not None:
        fail(f"no record in {topic}")
    consumer.close()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["load", server, topic, folder]:
            load(server, topic, Path(folder))
        case ["table", url, name, count]:
            table(url, name, int(count))
        case ["login", server, ca, password, first, end]:
            login(server, ca, Path(password), int(first), int(end))
        case ["peek", server, topic]:
            peek(server, topic)
        case _:
            sys.exit(__doc__)
