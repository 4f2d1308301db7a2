"""Keeps tables of its own in the catalog at URL, beside that of the topic `events`."""

import sys

import pyarrow as pa
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import BadRequestError, ForbiddenError
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.sorting import SortField, SortOrder
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import LongType, NestedField, StringType

catalog = load_catalog("tarn", uri=sys.argv[1])
catalog.create_namespace("lab", {"owner": "me"})
assert catalog.update_namespace_properties("lab", {"owner"}, {"team": "us"}).removed == ["owner"]
assert catalog.load_namespace_properties("lab") == {"team": "us"}

rows = pa.table({"id": [1, 2, 3], "kind": ["a", "a", "b"]})
table = catalog.create_table(
    "lab.things",
    Schema(NestedField(7, "id", LongType()), NestedField(9, "kind", StringType())),
    partition_spec=PartitionSpec(PartitionField(9, 1000, IdentityTransform(), "kind")),
    sort_order=SortOrder(SortField(7, IdentityTransform())),
)
table.append(rows)
table.delete("id = 2")
with table.update_schema() as change:
    change.add_column("note", StringType())
catalog.rename_table("lab.things", "lab.kept")
assert catalog.load_table("lab.kept").scan(row_filter="kind = 'a'").to_arrow().to_pylist() == [
    {"id": 1, "kind": "a", "note": None}
]

with catalog.create_table_transaction("lab.staged", rows.schema) as staged:
    staged.append(rows)
    assert not catalog.table_exists("lab.staged")
file = catalog.load_table("lab.staged").metadata_location
catalog.drop_table("lab.staged")
assert catalog.register_table("lab.back", file).scan().to_arrow().num_rows == 3
catalog.purge_table("lab.back")
assert catalog.list_tables("lab") == [("lab", "kept")]

events = catalog.load_table("tarn.events")
events.transaction().set_properties(comment="mine").commit_transaction()
try:
    events.update_schema().delete_column("value").commit()
    sys.exit("a topic's column was dropped")
except BadRequestError as refusal:
    assert "column value" in str(refusal)
try:
    catalog.drop_table("tarn.events")
    sys.exit("a topic's table was dropped")
except ForbiddenError as refusal:
    assert "delete the topic first" in str(refusal)
