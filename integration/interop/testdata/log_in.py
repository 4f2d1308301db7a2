"""With each file of librdkafka's settings, writes a record to the topic "logins" and reads it back.

Prints the file's name, and "in" or "refused".
"""

import sys
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition


def write(settings: dict[str, str], name: str) -> int | None:
    offsets: list[int] = []
    errors: list[int] = []
    producer = Producer({**settings, "error_cb": lambda error: errors.append(error.code())})
    producer.produce("logins", name, on_delivery=lambda _, message: offsets.append(message.offset()))
    while not offsets and KafkaError._AUTHENTICATION not in errors:
        producer.poll(0.1)
    return offsets[0] if offsets else None


def read(settings: dict[str, str], offset: int) -> str:
    consumer = Consumer({**settings, "group.id": "logins", "enable.auto.commit": False})
    consumer.assign([TopicPartition("logins", 0, offset)])
    value = consumer.poll(120).value().decode()
    consumer.close()
    return value


def main(files: list[str]) -> None:
    for file in map(Path, files):
        settings = dict(line.split("=", 1) for line in file.read_text().splitlines())
        offset = write(settings, file.name)
        print(*((file.name, "refused") if offset is None else (read(settings, offset), "in")))


if __name__ == "__main__":
    main(sys.argv[1:])
