"""Prints the column `value` of a raw table as a JSON list, in offset order.

Usage: read_values.py CATALOG_URL TABLE
"""

import json
import sys

from pyiceberg.catalog import load_catalog


def main(url: str, name: str) -> None:
    table = load_catalog("tarn", type="rest", uri=url).load_table(name)
    # Without both, pyarrow would go looking for the bucket at AWS.
    if table.location().startswith("s3:") and not {"s3.endpoint", "s3.region"} <= table.io.properties.keys():
        sys.exit("the catalog does not name s3.endpoint and s3.region")
    rows = table.scan().to_arrow().to_pylist()
    rows.sort(key=lambda row: (row["_kafka"]["partition"], row["_kafka"]["offset"]))
    json.dump([row["value"].decode() for row in rows], sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
