"""Prints how many rows pyiceberg finds in the table tarn.logins, or why none, with each set of properties.

Usage: catalog_log_in.py CATALOG_URL JSON...
"""

import json
import sys

from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import RESTError


def main(url: str, *logins: str) -> None:
    for login in logins:
        try:
            catalog = load_catalog("tarn", type="rest", uri=url, **json.loads(login))
            print(catalog.load_table("tarn.logins").scan().to_arrow().num_rows)
        except RESTError as error:
            print(type(error).__name__)


if __name__ == "__main__":
    main(*sys.argv[1:])
