"""A table after many small runs, against the same table freshly compacted.

python -m benchmarks.ageing
"""

import sqlite3
from contextlib import closing

from deltalake import DeltaTable

import lakemark
from benchmarks.harness import LAKEMARK, arguments, project, repeated, scratch


def state(folder, times):
    """Retained versions aside: the files that the table and its log consist of."""
    sizes = [
        size
        for name in ("items", "items__changelog")
        for size in DeltaTable(folder / "lake" / name).get_add_actions().column("size_bytes").to_pylist()
    ]
    return f"{len(sizes):3} files {sum(sizes) / 1e6:6.2f} MB, idle run {repeated([*LAKEMARK, 'run'], folder, times).seconds:.2f} s"


def main(options):
    with scratch() as folder, closing(sqlite3.connect(folder / "erp.db", isolation_level=None)) as database:
        database.executescript(
            f"""pragma synchronous = off; create table items (id integer primary key, note text, at timestamp);
            create index changed on items (at);
            with recursive n(i) as (select 1 union all select i + 1 from n where i < {options.rows})
            insert into items select i, hex(randomblob(8)), datetime('2020-01-01', i || ' seconds') from n"""
        )
        ours = project(
            folder / "lakemark", "sqlite:///../erp.db", items={"object": "items", "incremental": "at"}
        )
        opened = lakemark.Project.open(ours / "lakemark.yaml")
        for _ in range(options.runs):
            opened.run(check=True)
            keys = ", ".join(
                [f"(1 + abs(random()) % {2 * options.rows}, hex(randomblob(8)), datetime())"] * 10
            )
            database.execute(f"insert or replace into items values {keys}")
        opened.run(check=True)
        print(f"after {options.runs:,} runs of 10 rows: {state(ours, options.repeat)}")
        opened.maintain()
        print(f"freshly compacted:         {state(ours, options.repeat)}")
        assert opened.verify("items").equal


if __name__ == "__main__":
    parser = arguments(__doc__, rows=100_000)
    parser.add_argument("--runs", type=int, default=1000)
    main(parser.parse_args())
