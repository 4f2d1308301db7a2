"""One driver for each engine. Each knows only the catalog's address and the bucket's credentials."""

import base64
import importlib.util
import json
import os
import urllib.request
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from tables import Row

ACCESS_KEY, SECRET_KEY = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]


@dataclass(frozen=True)
class Filter:
    column: str
    op: str  # =, <, >= or IS NULL
    value: Any = None


class Engine(ABC):
    # Whether a null struct, list or map reads as an empty one.
    fills_nulls = False
    # The tables that a fault of the engine's own hides from it.
    cannot_read: tuple[str, ...] = ()

    @abstractmethod
    def scan(self, table: str) -> list[Row]: ...

    @abstractmethod
    def select(self, table: str, filters: list[Filter]) -> list[list[int]]:
        """The column "n" of the rows that pass each filter."""

    def cannot_filter(self, table: str, f: Filter) -> bool:
        """Whether the filter meets a fault of the engine's own. docs/engines.md lists them."""
        return False


class PyIceberg(Engine):
    def __init__(self, catalog: str, endpoint: str) -> None:
        from pyiceberg.catalog import load_catalog

        keys = {"s3.endpoint": endpoint, "s3.access-key-id": ACCESS_KEY, "s3.secret-access-key": SECRET_KEY}
        self.catalog = load_catalog("tarn", type="rest", uri=catalog, **keys)

    def cannot_filter(self, table: str, f: Filter) -> bool:
        return f.op == "=" and (table, f.column) in (("flat_identity", "d"), ("flat_identity_id", "id"))

    def scan(self, table: str) -> list[Row]:
        return self.catalog.load_table(f"tarn.{table}").scan().to_arrow().to_pylist()

    def select(self, table: str, filters: list[Filter]) -> list[list[int]]:
        from pyiceberg.expressions import EqualTo, GreaterThanOrEqual, IsNull, LessThan

        loaded = self.catalog.load_table(f"tarn.{table}")
        ops = {
            "=": EqualTo,
            "<": LessThan,
            ">=": GreaterThanOrEqual,
            "IS NULL": lambda column, _: IsNull(column),
        }
        scans = (loaded.scan(ops[f.op](f.column, f.value), ("n",)) for f in filters)
        return [scan.to_arrow()["n"].to_pylist() for scan in scans]


class SQL(Engine):
    at_once = 1  # filters a statement; each still gets a scan of its own

    @abstractmethod
    def query(self, sql: str) -> list[Row]: ...

    def name(self, table: str) -> str:
        return f"lake.tarn.{table}"

    def literal(self, value: Any) -> str:
        match value:
            case str():
                return "'" + value.replace("'", "''") + "'"
            case bytes():
                return f"X'{value.hex()}'"
            case float():
                return f"{value:.17e}"
            case Decimal():
                return f"CAST('{value:f}' AS DECIMAL(38, {-int(value.as_tuple().exponent)}))"
            case datetime():
                return self.timestamp(
                    value.replace(tzinfo=None).isoformat(" ", "microseconds"), bool(value.tzinfo)
                )
            case date() | UUID():
                return f"{type(value).__name__.upper()} '{value}'"
        return str(value)

    def timestamp(self, text: str, utc: bool) -> str:
        return f"TIMESTAMP '{text}{' UTC' if utc else ''}'"

    def scan(self, table: str) -> list[Row]:
        return self.query(f"SELECT * FROM {self.name(table)}")

    def select(self, table: str, filters: list[Filter]) -> list[list[int]]:
        queries = [
            f"SELECT {i} AS i_, n FROM {self.name(table)} "
            f"WHERE {f.column} {f.op} {'' if f.value is None else self.literal(f.value)}"
            for i, f in enumerate(filters)
        ]
        found: list[list[int]] = [[] for _ in filters]
        for start in range(0, len(queries), self.at_once):
            for row in self.query(" UNION ALL ".join(queries[start : start + self.at_once])):
                found[row["i_"]].append(row["n"])
        return found


class ClickHouse(SQL):
    fills_nulls = True
    cannot_read = ("flat_identity_id", "flat_truncate_big")

    def __init__(self, catalog: str, endpoint: str, bucket: str) -> None:
        from chdb import session

        self.session = session.Session()
        self.session.query("SET allow_database_iceberg = 1, output_format_arrow_string_as_string = 0")
        self.session.query(
            f"""CREATE DATABASE lake ENGINE = DataLakeCatalog('{catalog}', '{ACCESS_KEY}', '{SECRET_KEY}')
            SETTINGS catalog_type = 'rest', warehouse = 'tarn', storage_endpoint = '{endpoint}/{bucket}'"""
        )

    def name(self, table: str) -> str:
        return f"lake.`tarn.{table}`"

    def literal(self, value: Any) -> str:
        if isinstance(value, UUID):
            return f"toUUID('{value}')"
        if type(value) is date:
            return f"toDate32('{value}')"
        return super().literal(value)

    def timestamp(self, text: str, utc: bool) -> str:
        return f"toDateTime64('{text}', 6, 'UTC')"

    def query(self, sql: str) -> list[Row]:
        import pyarrow

        data = self.session.query(sql, "Arrow").bytes()
        return pyarrow.ipc.open_file(data).read_all().to_pylist() if data else []


class DuckDB(SQL):
    def __init__(self, catalog: str, endpoint: str) -> None:
        import duckdb

        self.db = duckdb.connect(config={"autoinstall_known_extensions": False})
        for name in ("httpfs", "avro", "iceberg"):
            package = importlib.util.find_spec(f"duckdb_extension_{name}")
            assert package and package.origin
            self.db.execute(f"LOAD '{next(Path(package.origin).parent.rglob('*.duckdb_extension'))}'")
        self.db.execute(
            f"""CREATE SECRET (TYPE s3, KEY_ID '{ACCESS_KEY}', SECRET '{SECRET_KEY}',
                ENDPOINT '{endpoint.removeprefix("http://")}', URL_STYLE 'path', USE_SSL false);
            ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{catalog}', AUTHORIZATION_TYPE 'none',
                ACCESS_DELEGATION_MODE 'none')"""
        )

    def cannot_filter(self, table: str, f: Filter) -> bool:
        match f.value:
            case datetime():
                return table in ("protobuf", "flat_month", "flat_day") and f.value.year < 1970
            case UUID():
                return table == "flat_bucket"
            case Decimal():
                return table.startswith("flat_truncate") and f.value < 0
        return False

    def literal(self, value: Any) -> str:
        return f"from_hex('{value.hex()}')" if isinstance(value, bytes) else super().literal(value)

    def timestamp(self, text: str, utc: bool) -> str:
        return f"TIMESTAMPTZ '{text}+00'" if utc else f"TIMESTAMP '{text}'"

    def query(self, sql: str) -> list[Row]:
        result = self.db.execute(sql)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


class Spark(SQL):
    at_once = 20
    cannot_read = ("flat_identity_fx",)

    def __init__(self, catalog: str, jars: str) -> None:
        from pyspark.sql import SparkSession

        settings = {
            "spark.master": "local[2]",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraClassPath": f"{jars}/*",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.lake.type": "rest",
            "spark.sql.catalog.lake.uri": catalog,
        }
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        self.spark = SparkSession.builder.config(map=settings).getOrCreate()

    def cannot_filter(self, table: str, f: Filter) -> bool:
        return table == "flat_identity_id" and f.op == "="

    def literal(self, value: Any) -> str:
        if isinstance(value, str | UUID):
            return "'" + str(value).replace("'", "\\'") + "'"
        return super().literal(value)

    def timestamp(self, text: str, utc: bool) -> str:
        return f"TIMESTAMP '{text}Z'" if utc else f"TIMESTAMP_NTZ '{text}'"

    def query(self, sql: str) -> list[Row]:
        return [row.asDict(recursive=True) for row in self.spark.sql(sql).collect()]


class Trino(SQL):
    """Speaks Trino's HTTP protocol to a server that has the catalog "lake"."""

    cannot_read = ("flat_identity_fx",)

    def __init__(self, server: str) -> None:
        self.server = server

    def query(self, sql: str) -> list[Row]:
        headers = {"X-Trino-User": "test", "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME"}
        url, body, rows = f"{self.server}/v1/statement", sql.encode(), []
        while url:
            with urllib.request.urlopen(urllib.request.Request(url, body or None, headers)) as response:
                reply = json.load(response)
            if "error" in reply:
                raise RuntimeError(f"{sql}: {reply['error']['message']}")
            for row in reply.get("data", []):
                pairs = zip(reply["columns"], row, strict=True)
                rows.append({c["name"]: self.value(c["typeSignature"], v) for c, v in pairs})
            url, body = reply.get("nextUri"), b""
        return rows

    def value(self, signature: Row, v: Any) -> Any:
        inner = [argument["value"] for argument in signature["arguments"]]
        if v is None:
            return None
        match signature["rawType"]:
            case "array":
                return [self.value(inner[0], item) for item in v]
            case "map":
                return {self.value(inner[0], k): self.value(inner[1], item) for k, item in v.items()}
            case "row":
                pairs = zip(inner, v, strict=True)
                return {f["fieldName"]["name"]: self.value(f["typeSignature"], item) for f, item in pairs}
            case "timestamp with time zone":
                return datetime.fromisoformat(v.removesuffix(" UTC")).replace(tzinfo=UTC)
        parsers: dict[str, Any] = {
            "bigint": int,
            "varbinary": base64.b64decode,
            "decimal": Decimal,
            "uuid": UUID,
            "date": date.fromisoformat,
            "timestamp": datetime.fromisoformat,
        }
        return parsers.get(signature["rawType"], lambda same: same)(v)
