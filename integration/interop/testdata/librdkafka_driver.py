"""The driver for librdkafka; see drivers_test.go. Further arguments are settings: KEY=VALUE."""

import sys
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)


def produce(settings: dict[str, str], topic: str) -> None:
    def delivered(error: Any, _message: Any) -> None:
        if error:
            raise KafkaException(error)

    producer = Producer(settings)
    for line in sys.stdin.buffer:
        value = line.removesuffix(b"\n")
        producer.produce(topic, key=value, value=value, on_delivery=delivered)
        producer.poll(0)
    producer.flush()


def consume(settings: dict[str, str], topic: str) -> None:
    consumer = Consumer(settings | {"group.id": topic, "auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    while True:
        message = consumer.poll()
        if message.error():
            raise KafkaException(message.error())
        sys.stdout.buffer.write(b"record " + message.value() + b"\n")


def admin(settings: dict[str, str], topic: str) -> None:
    client = AdminClient(settings)

    def result(futures: dict[Any, Any]) -> Any:
        return next(iter(futures.values())).result()

    for line in sys.stdin:
        match line.split():
            case ["create", count]:
                result(
                    client.create_topics([NewTopic(topic, int(count), config={"retention.ms": "3600000"})])
                )
            case ["describe"]:
                partitions = client.list_topics().topics[topic].partitions
                configs = result(client.describe_configs([ConfigResource("topic", topic)]))
                sys.stdout.write(f"described {len(partitions)} {configs['retention.ms'].value}\n")
            case ["alter", ms]:
                entry = ConfigEntry("retention.ms", ms, incremental_operation=AlterConfigOpType.SET)
                resource = ConfigResource("topic", topic, incremental_configs=[entry])
                result(client.incremental_alter_configs([resource]))
            case ["grow", count]:
                result(client.create_partitions([NewPartitions(topic, int(count))]))
            case ["delete"]:
                result(client.delete_topics([topic]))
        sys.stdout.write("done " + line)


def main(bootstrap: str, topic: str, role: str, *more: str) -> None:
    settings = {"bootstrap.servers": bootstrap} | dict(setting.split("=") for setting in more)
    {"produce": produce, "consume": consume, "admin": admin}[role](settings, topic)


if __name__ == "__main__":
    main(*sys.argv[1:])
