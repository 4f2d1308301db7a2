"""Usage: check.py ENGINE ARGUMENT...

Requires an engine to read the values that produce.py wrote, and each filtered query to return
the rows that pass the filter in a full scan. Prints every difference.
"""

import operator
import struct
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import drivers
from drivers import Engine, Filter
from tables import TABLES, Row, Table


def like(want: Any, got: Any, fills_nulls: bool) -> Any:
    """Puts got in want's Python type, where engines only differ in how they hand a value over."""
    match want, got:
        case None, dict() if fills_nulls and all(like(None, v, True) is None for v in got.values()):
            return None
        case None, [] if fills_nulls:
            return None
        case dict(), list() | dict():
            pairs = ((k.decode() if isinstance(k, bytes) else k, v) for k, v in dict(got).items())
            return {k: like(want.get(k), v, fills_nulls) for k, v in pairs}
        case list(), list() if len(want) == len(got):
            return [like(w, g, fills_nulls) for w, g in zip(want, got, strict=True)]
        case str(), bytes():
            return got.decode()
        case UUID(), str():
            return UUID(got)
        case UUID(), bytes():
            return UUID(bytes=got)
        case datetime(), datetime() if got.tzinfo:
            return got.astimezone(UTC).replace(tzinfo=want.tzinfo)
        case datetime(), datetime():  # every engine runs in UTC
            return got.replace(tzinfo=want.tzinfo)
        case float(), float() if abs(got) < 1e38 and struct.unpack("f", struct.pack("f", got)) == (want,):
            return want  # a 32-bit float that travelled as decimal text
    return got


def lookup(row: Row | None, column: str) -> Any:
    for name in column.split("."):
        row = None if row is None else row[name]
    return row


def filters(table: Table, column: str) -> Iterator[Filter]:
    values = sorted({lookup(row, column) for row in table.rows} - {None})
    yield Filter(column, "IS NULL")
    yield from (Filter(column, "=", value) for value in {values[0], values[len(values) // 2], values[-1]})
    if not isinstance(values[0], bool | UUID):  # engines disagree on the order of UUIDs
        yield Filter(column, "<", values[1])
        yield Filter(column, ">=", values[len(values) // 2])


def passes(row: Row, f: Filter) -> bool:
    value = lookup(row, f.column)
    if value is None or f.op == "IS NULL":
        return value is None and f.op == "IS NULL"
    return {"=": operator.eq, "<": operator.lt, ">=": operator.ge}[f.op](value, f.value)


def differences(engine: Engine, table: Table) -> Iterator[str]:
    scanned = sorted(engine.scan(table.name), key=lambda row: row["n"])
    if len(scanned) != len(table.rows):
        yield f"a full scan gives {len(scanned)} rows, not {len(table.rows)}"
        return
    for want, got in zip(table.rows, scanned, strict=True):
        position = {"partition": want["n"] % 2, "offset": want["n"] // 2}
        if {name: got["_kafka"][name] for name in position} != position:
            yield f"row {want['n']} is at {got['_kafka']}, not {position}"
        for column, value in want.items():
            if like(value, got[column], engine.fills_nulls) != value:
                yield f"row {want['n']} has {column} = {got[column]!r}, not {value!r}"

    tried = [f for column in table.filtered for f in filters(table, column)]
    tried = [f for f in tried if not engine.cannot_filter(table.name, f)]
    for f, found in zip(tried, engine.select(table.name, tried), strict=True):
        if sorted(found) != (expected := [row["n"] for row in table.rows if passes(row, f)]):
            yield f"{f} gives the rows {sorted(found)}, not {expected}"
    print(f"{table.name}: {len(scanned)} rows, {len(tried)} filters")


def main() -> None:
    engine: Engine = getattr(drivers, sys.argv[1])(*sys.argv[2:])
    problems = []
    for table in TABLES:
        print(f"checking {table.name}.")
        if table.name in engine.cannot_read:
            continue
        try:
            problems += [f"{table.name}: {problem}" for problem in differences(engine, table)]
        except Exception as error:  # the other tables still tell something
            problems.append(f"{table.name}: {type(error).__name__}: {error!s:.2000}")
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
