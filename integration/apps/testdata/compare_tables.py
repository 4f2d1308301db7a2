"""Waits until Tarn's tables equal PostgreSQL's.

Arguments: pyiceberg or spark; read, or rewrite to have Spark also rewrite the files;
the catalog; a folder with each of PostgreSQL's tables as JSON; a folder of jars.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import Any
from uuid import UUID

Row = dict[str, Any]

KEYS = {"items": ("id",), "lines": ("order_id", "line"), "pages": ("id",)}
# The connector with no schemas leaves these out.
TYPED_ONLY = ("exact", "seen_ms")


def same(got: Any, want: Any) -> bool:
    """Compares an engine's value with what PostgreSQL makes of it in JSON."""
    match got:
        case _ if got is None or want is None:
            return got is want
        case datetime():
            return got.replace(tzinfo=None) == datetime.fromisoformat(want.removesuffix("+00:00"))
        case date() | UUID():
            return str(got) == want
        case bytes() | bytearray():
            return "\\x" + got.hex() == want
        case float():
            return got == float(want)
        case str() if not isinstance(want, str):
            return Decimal(got) == want
    return got == want


def difference(got: list[Row], want: list[Row], key: tuple[str, ...], skip: tuple[str, ...]) -> str:
    found = {tuple(row.get(name) for name in key): row for row in got}
    if not len(got) == len(found) == len(want):
        return f"it has {len(got)} rows with {len(found)} keys, not {len(want)}"
    for expected in want:
        identity = tuple(expected[name] for name in key)
        row = found.get(identity, {})
        if overflow := row.get("_kafka_overflow"):
            return f"row {identity} has the overflow {overflow:.200}"
        for name, value in expected.items():
            if name not in skip and not same(row.get(name), value):
                return f"{name} of row {identity} is {row.get(name)!r:.80}, not {value!r:.80}"
    return ""


def pyiceberg_reader(catalog: str) -> Callable[[str], list[Row]]:
    from pyiceberg.catalog import load_catalog
    from pyiceberg.exceptions import NoSuchTableError

    lake = load_catalog("tarn", type="rest", uri=catalog)

    def read(table: str) -> list[Row]:
        try:
            return lake.load_table(table).scan().to_arrow().to_pylist()
        except NoSuchTableError:
            return []

    return read


def spark_reader(catalog: str, jars: str, rewrite: bool) -> Callable[[str], list[Row]]:
    from py4j.protocol import Py4JJavaError
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.master": "local[2]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraClassPath": f"{jars}/*",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "rest",
        "spark.sql.catalog.lake.uri": catalog,
        "spark.sql.catalog.lake.cache-enabled": "false",
    }
    spark = SparkSession.builder.config(map=settings).getOrCreate()

    def rewrote(table: str) -> bool:
        options = "map('rewrite-all', 'true')"
        try:
            result = spark.sql(f"CALL lake.system.rewrite_data_files(table=>'{table}', options=>{options})")
        except Py4JJavaError as e:
            if "ValidationException" not in str(e):
                raise
            return False  # Tarn merged the same files first
        assert result.collect()[0]["added_data_files_count"] > 0
        return True

    def read(table: str) -> list[Row]:
        while rewrite and table.startswith("tarn.typed") and not rewrote(table):
            print(f"{table}: rewriting again")
        return [row.asDict() for row in spark.sql(f"SELECT * FROM lake.{table}").collect()]

    return read


def main(engine: str, step: str, catalog: str, folder: str, jars: str) -> None:
    read = spark_reader(catalog, jars, step == "rewrite") if engine == "spark" else pyiceberg_reader(catalog)
    for i, (connector, (name, key)) in enumerate(product(("typed", "plain"), KEYS.items())):
        table, skip = f"tarn.{connector}_public_{name}", TYPED_ONLY if connector == "plain" else ()
        want = json.loads(Path(folder, f"{name}.json").read_text(), parse_float=Decimal)
        reported = ""
        while wrong := difference(read(table), want, key, skip):
            if wrong != reported:
                print(f"{table}: {(reported := wrong)}")
            time.sleep(1)
        print(f"table {i} is equal: {table}, {len(want)} rows")


if __name__ == "__main__":
    main(*sys.argv[1:])
