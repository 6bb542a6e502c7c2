"""Checks that Delta tables equal a PostgreSQL table cell by cell, with no Lakemark code.

python -m benchmarks.equality URL TABLE DELTA_TABLE...
"""

import sys
import tempfile
from contextlib import closing

import polars as pl

from tests.servers import connect


def digest(frame):
    """Equal for equal rows in any order."""
    return (
        frame.select(pl.len(), (pl.struct(pl.all()).hash() // 2**32).sum().alias("hash"))
        .collect(engine="streaming")
        .row(0)
    )


def differences(url, table, paths):
    with tempfile.NamedTemporaryFile(suffix=".csv") as dump, closing(connect(url)) as connection:
        connection.cursor().copy_expert(f"copy (select * from {table}) to stdout (format csv, header)", dump)
        dump.flush()
        names = pl.scan_csv(dump.name).collect_schema().names()
        for path in paths:
            stored = pl.scan_delta(str(path)).select(names)
            if digest(pl.scan_csv(dump.name, schema=stored.collect_schema())) != digest(stored):
                yield f"{path} differs from {table}."


if __name__ == "__main__":
    sys.exit("\n".join(differences(sys.argv[1], sys.argv[2], sys.argv[3:])) or None)
