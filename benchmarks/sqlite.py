"""SQLite into a keyed Delta table: Lakemark against dlt, as whole processes, side by side.

python -m benchmarks.sqlite --dlt-python PEERS/bin/python
"""

import sqlite3
import sys
from contextlib import closing

from benchmarks.harness import LAKEMARK, arguments, project, repeated, scratch, totals

NUMBER, TEXT = "abs(random() % 1000000)", "hex(randomblob(4 + n % 12))"
MIXED = [("int", NUMBER), ("text", TEXT), ("real", f"{NUMBER} / 7.0"), ("date", "date(2458849.5 + n % 999)")]
#: The share of `--rows`, and each column's type and value.
SHAPES = {
    "usual": (1, [*[("varchar(40)", TEXT)] * 6, *[("decimal(15,2)", f"{NUMBER} / 100.0")] * 2, *MIXED[::3]]),
    "wide": (0.05, MIXED * 50),
    "mostly NULL": (0.05, [(kind, f"iif(random() % 20, NULL, {value})") for kind, value in MIXED * 50]),
    "long text": (0.05, [("text", "replace(hex(randomblob(n % 2000)), 'A', '\"é' || char(10))")]),
}
FILL = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {rows})
INSERT INTO items SELECT n, datetime(1577836800 + n * 31, 'unixepoch'), n % 1000, {values} FROM numbers"""
CHANGE = "UPDATE items SET amount = amount + 1, updated_at = datetime() WHERE id * 7919 % 100 = 0"
DLT = """
import sys, dlt
from dlt.sources.sql_database import sql_table
url, backend = sys.argv[1:]
items = sql_table(url, "items", backend=backend, incremental=dlt.sources.incremental("updated_at"))
items.apply_hints(primary_key="id", table_format="delta",
                  write_disposition={"disposition": "merge", "strategy": "upsert"})
dlt.pipeline(backend, "state", destination=dlt.destinations.filesystem("lake"), dataset_name="erp").run(items)
"""


def compare(job, database, folder, options):
    url = f"sqlite:///{folder}/erp.db"
    tools = {"lakemark": ([*LAKEMARK, "run"], "lake/items")}
    for backend in ("connectorx", "pyarrow") if options.dlt_python else ():
        tools[backend] = ([options.dlt_python, "-c", DLT, url, backend], "lake/erp/items")
    rows, total = database.execute("SELECT count(*), sum(amount) FROM items").fetchone()
    expected = [str(rows), f"{total:.2f}"]
    timings = {}
    for name, (command, table) in tools.items():
        place = project(folder / name, url, items={"object": "items", "incremental": "updated_at"})
        timings[name] = repeated(command, place, options.repeat)
        found = totals(place / table, "amount")
        if found != expected:
            sys.exit(f"{name} holds {found}, and the source {expected}")
        print(f"{job:24} {name:12} {timings[name]}", flush=True)
    ours = timings.pop("lakemark")
    if timings:
        print(f"{job:24} {min(timings.values()).seconds / ours.seconds:.1f}x as fast as dlt at its fastest")


def main(options):
    for shape in options.shapes:
        share, columns = SHAPES[shape]
        declared = ", ".join(f"c{at} {kind}" for at, (kind, _) in enumerate(columns))
        values = ", ".join(value for _, value in columns)
        with (
            scratch() as folder,
            closing(sqlite3.connect(folder / "erp.db", isolation_level=None)) as database,
        ):
            database.execute(
                f"CREATE TABLE items (id integer PRIMARY KEY, updated_at datetime, amount int, {declared})"
            )
            database.execute(FILL.format(rows=int(options.rows * share), values=values))
            database.execute("CREATE INDEX changed ON items (updated_at)")
            compare(f"{shape}, first load", database, folder, options)
            database.execute(CHANGE)
            compare(f"{shape}, 1% changed", database, folder, options)


if __name__ == "__main__":
    parser = arguments(__doc__, rows=2_000_000)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    main(parser.parse_args())
