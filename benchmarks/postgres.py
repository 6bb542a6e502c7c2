"""PostgreSQL into Delta: Lakemark against dlt, as whole processes, side by side. Both results are checked.

python -m benchmarks.postgres --dlt-python PEERS/bin/python [--shape items --shape uuid ...]
"""

from benchmarks.harness import LAKEMARK, arguments, assert_equal, postgres, project, repeated, scratch, settle
from benchmarks.shapes import ADDED, RECENT, SCATTERED, SHAPES
from tests.servers import execute

DLT = """
import sys, dlt
from dlt.sources.sql_database import sql_table
url, key = sys.argv[1:]
items = sql_table(url.replace("postgresql", "postgresql+psycopg2", 1), "items", backend="connectorx",
                  backend_kwargs={"conn": url, "return_type": "arrow_stream"},
                  incremental=dlt.sources.incremental("updated_at"))
upsert = {"primary_key": key.split(", "), "write_disposition": {"disposition": "merge", "strategy": "upsert"}}
items.apply_hints(table_format="delta", **(upsert if key else {"write_disposition": "append"}))
dlt.pipeline("bench", "state", destination=dlt.destinations.filesystem("lake"), dataset_name="erp").run(items)
"""
MORE = {"run with a key comparison": ["run"], "verify": ["verify", "items"], "reload": ["run", "--full"]}


def compare(name, options):
    shape = SHAPES[name]
    changes = (
        [("1% scattered changes", SCATTERED), ("1% recent changes", RECENT)]
        if shape.key
        else [("1% added", ADDED)]
    )
    # The overlap makes Lakemark read each change again in the jobs that follow it.
    jobs = [("first load", None), ("idle run", None), *changes, ("idle run, just after those", None)]
    with postgres() as url, scratch() as folder:
        execute(url, "select setseed(0.5)", *shape.statements(options.rows))
        print(f"{name}: {execute(url, 'select count(*) from items')[0][0]:,} rows")
        ours = project(folder / "lakemark", url, items={"object": "items", "incremental": "updated_at"})
        (theirs := folder / "dlt").mkdir()
        for job, change in jobs:
            if change:
                execute(url, "select setseed(0.25)", change)
            settle(url, "items")
            line = f"  {job:28} Lakemark {(timing := repeated([*LAKEMARK, 'run'], ours, options.repeat))}"
            if options.dlt_python:
                peer = repeated([options.dlt_python, "-c", DLT, url, shape.key or ""], theirs, options.repeat)
                line += f" | dlt {peer} | {peer.seconds / timing.seconds:4.1f}x"
            print(line, flush=True)
        project(ours, url, items={"object": "items", "incremental": "updated_at", "deletes": "always"})
        for job, command in MORE.items() if options.more else ():
            print(f"  {job:28} Lakemark {repeated([*LAKEMARK, *command], ours, options.repeat)}", flush=True)
        assert_equal(
            url, "items", ours / "lake/items", *([theirs / "lake/erp/items"] if options.dlt_python else [])
        )


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--shape", action="append", choices=list(SHAPES), help="default: items")
    parser.add_argument("--more", action="store_true", help="also time a key comparison, verify and a reload")
    options = parser.parse_args()
    for name in options.shape or ["items"]:
        compare(name, options)
