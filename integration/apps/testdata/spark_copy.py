"""Copies a topic with Spark Structured Streaming. Arguments: brokers, a folder of jars, a checkpoint."""

import sys

from pyspark.sql import SparkSession


def main(brokers: str, jars: str, checkpoint: str) -> None:
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.extraClassPath", f"{jars}/*")
        .config("spark.ui.enabled", "false")
        .getOrCreate()
    )
    query = (
        spark.readStream.format("kafka")
        .options(subscribe="numbers", startingOffsets="earliest")
        .option("kafka.bootstrap.servers", brokers)
        .load()
        .select("key", "value", "partition")
        .writeStream.format("kafka")
        .options(topic="copies", checkpointLocation=checkpoint)
        .option("kafka.bootstrap.servers", brokers)
        .start()
    )
    while not query.awaitTermination(1):
        copied = sum(batch["numInputRows"] for batch in query.recentProgress)
        print(f"checkpointed {copied} records")


if __name__ == "__main__":
    main(*sys.argv[1:])
