"""Prints how many rows pyiceberg finds in a table of Glue. Arguments: ENDPOINT TABLE."""

import sys

from pyiceberg.catalog import load_catalog

catalog = load_catalog("glue", **{"type": "glue", "glue.endpoint": sys.argv[1]})
print(sum(task.file.record_count for task in catalog.load_table(sys.argv[2]).scan().plan_files()))
