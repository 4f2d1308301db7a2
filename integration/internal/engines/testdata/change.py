"""Changes a table as an engine's users do. Each line of input is a command, and gets a line of output."""

import json
import os
import sys
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Any

# What an engine's error says when another commit came first.
CONFLICTS = ("CommitFailedException", "ValidationException")


class Engine(ABC):
    """The table has the columns n and note."""

    @abstractmethod
    def scan(self, low: int, high: int) -> list[int]: ...

    @abstractmethod
    def delete(self, n: int) -> None:
        """Deletes a row by writing its file anew."""

    def hide(self, n: int) -> None:
        """Deletes a row with a delete file, if the engine can."""
        self.delete(n)

    @abstractmethod
    def rewrite(self) -> None: ...

    @abstractmethod
    def roll_back(self, snapshot: int) -> None: ...

    @abstractmethod
    def expire(self) -> None:
        """Turns gc.enabled on, and expires all that the engine will."""


class PyIceberg(Engine):
    def __init__(self, name: str, catalog: str) -> None:
        from pyiceberg.catalog import load_catalog

        self.name, self.catalog = name, load_catalog("tarn", type="rest", uri=catalog)

    def table(self) -> Any:
        return self.catalog.load_table(self.name)

    def scan(self, low: int, high: int) -> list[int]:
        return self.table().scan(f"n >= {low} and n < {high}").to_arrow()["n"].to_pylist()

    def delete(self, n: int) -> None:
        self.table().delete(f"n == {n}")

    def rewrite(self) -> None:
        table = self.table()
        table.overwrite(table.scan().to_arrow())

    def roll_back(self, snapshot: int) -> None:
        self.table().manage_snapshots().rollback_to_snapshot(snapshot).commit()

    def expire(self) -> None:
        self.table().transaction().set_properties({"gc.enabled": "true"}).commit_transaction()
        self.table().maintenance.expire_snapshots().older_than(datetime.now(UTC)).commit()


class Spark(Engine):
    def __init__(self, name: str, catalog: str, jars: str) -> None:
        from pyspark.sql import SparkSession

        settings = {
            "spark.master": "local[2]",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraClassPath": f"{jars}/*",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
            "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.lake.type": "rest",
            "spark.sql.catalog.lake.uri": catalog,
            "spark.sql.catalog.lake.cache-enabled": "false",
        }
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        self.name, self.sql = name, SparkSession.builder.config(map=settings).getOrCreate().sql

    def set(self, key: str, value: str) -> None:
        self.sql(f"ALTER TABLE lake.{self.name} SET TBLPROPERTIES ('{key}' = '{value}')")

    def call(self, procedure: str, *args: str) -> None:
        self.sql(f"CALL lake.system.{procedure}({', '.join([f'table => {self.name!r}', *args])})").collect()

    def scan(self, low: int, high: int) -> list[int]:
        rows = self.sql(f"SELECT n FROM lake.{self.name} WHERE n >= {low} AND n < {high}").collect()
        return [row.n for row in rows]

    def delete(self, n: int, mode: str = "copy-on-write") -> None:
        self.set("write.delete.mode", mode)
        self.sql(f"DELETE FROM lake.{self.name} WHERE n = {n}")

    def hide(self, n: int) -> None:
        self.delete(n, "merge-on-read")

    def rewrite(self) -> None:
        self.call("rewrite_data_files", "options => map('rewrite-all', 'true')")
        self.call("rewrite_manifests")

    def roll_back(self, snapshot: int) -> None:
        self.call("rollback_to_snapshot", f"snapshot_id => {snapshot}")

    def expire(self) -> None:
        self.set("gc.enabled", "true")
        self.call("expire_snapshots", f"older_than => TIMESTAMP '{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}'")


def obey(engine: Engine, command: str, args: list[int]) -> Any:
    """Tries again when Tarn's upkeep has committed in between, as a user would."""
    for _ in range(5):
        try:
            return getattr(engine, command)(*args)
        except Exception as error:
            if not any(word in f"{type(error).__name__} {error}" for word in CONFLICTS):
                raise
            print(f"{command} met another commit: {error}", file=sys.stderr)
    return getattr(engine, command)(*args)


def main() -> None:
    engine = globals()[sys.argv[1]](*sys.argv[2:])
    for line in sys.stdin:
        number, command, *args = line.split()
        print(f"\nanswer {number}: {json.dumps(obey(engine, command, [int(arg) for arg in args]))};")


if __name__ == "__main__":
    main()
