"""The driver for kafka-python; see drivers_test.go."""

import sys

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import ConfigResource
from kafka.errors import NodeNotReadyError, UnknownBrokerIdError


def produce(servers: list[str], topic: str) -> None:
    producer = KafkaProducer(bootstrap_servers=servers)
    values = (line.removesuffix(b"\n") for line in sys.stdin.buffer)
    for sent in [producer.send(topic, key=value, value=value) for value in values]:
        sent.get()
    producer.close()


def consume(servers: list[str], topic: str) -> None:
    consumer = KafkaConsumer(topic, bootstrap_servers=servers, group_id=topic, auto_offset_reset="earliest")
    for message in consumer:
        sys.stdout.buffer.write(b"record " + message.value + b"\n")


def administer(client: KafkaAdminClient, topic: str, line: str) -> None:
    match line.split():
        case ["create", count]:
            client.create_topics(
                {topic: {"num_partitions": int(count), "configs": {"retention.ms": "3600000"}}}
            )
        case ["describe"]:
            partitions = client.describe_topics([topic])[0]["partitions"]
            configs = client.describe_configs([ConfigResource("topic", topic)])["topic"][topic]
            sys.stdout.write(f"described {len(partitions)} {configs['retention.ms']['value']}\n")
        case ["alter", ms]:
            client.alter_configs([ConfigResource("topic", topic, {"retention.ms": ms})])
        case ["grow", count]:
            client.create_partitions({topic: int(count)})
        case ["delete"]:
            client.delete_topics([topic])


def admin(servers: list[str], topic: str) -> None:
    client = KafkaAdminClient(bootstrap_servers=servers)
    for line in sys.stdin:
        try:
            administer(client, topic, line)
        except (NodeNotReadyError, UnknownBrokerIdError):
            # It last looked while a broker was away, and gives up without sending anything.
            client = KafkaAdminClient(bootstrap_servers=servers)
            administer(client, topic, line)
        sys.stdout.write("done " + line)


def main(bootstrap: str, topic: str, role: str) -> None:
    {"produce": produce, "consume": consume, "admin": admin}[role](bootstrap.split(","), topic)


if __name__ == "__main__":
    main(*sys.argv[1:])
