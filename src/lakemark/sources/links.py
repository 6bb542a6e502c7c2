"""The rows of `kind: data_model`, whichever source they come from."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from lakemark.selection.relations import Column, Description, Relation

_TEXTS = ("table", "column", "referenced_table", "referenced_column", "constraint")
_SCHEMA = pa.schema([*((name, pa.string()) for name in _TEXTS), ("position", "int32"), ("depth", "int32")])
_KEY = ("table", "constraint", "position")


def describe_links(relation: Relation) -> Description:
    return Description(relation, tuple(Column(field.name, field.type) for field in _SCHEMA), _KEY)


def link_rows(links: Iterable[Sequence[object]]) -> pa.Table:
    """One row for each column of a foreign key, in key order."""
    rows = pa.Table.from_pylist([dict(zip(_SCHEMA.names, link, strict=True)) for link in links], _SCHEMA)
    return rows.sort_by([(name, "ascending") for name in _KEY])
