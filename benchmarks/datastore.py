"""The DataStore alone, fed from Parquet: activation against delta-rs `merge`, rollback, and a delta onward.

python -m benchmarks.datastore
"""

import sys

from benchmarks.harness import LAKEMARK, arguments, measure, project, repeated, scratch

GENERATE = """
import sys, duckdb
rows, where, add, path = sys.argv[1:]
duckdb.sql(f'''set enable_progress_bar = false; copy (
  select i as id, lpad((i // 5)::text, 10, '0') as vbeln, lpad(((i % 5 + 1) * 10)::text, 6, '0') as posnr,
    'MAT-' || lpad((hash(i) % 50000)::text, 8, '0') as matnr, (1000 * (1 + hash(i + 1) % 4))::text as werks,
    left(md5(i::text), 8 + i % 24) as arktx, (hash(i + 2) % 10000000 / 100 + {add})::decimal(15, 2) as netwr,
    (hash(i + 3) % 100000 / 1000)::decimal(15, 3) as kwmeng, ['EUR', 'USD', 'JPY'][1 + (hash(i + 4) % 3)::int] as waerk,
    (hash(i + 5) % 1000)::int as prio, date '2020-01-01' + (i // 2000)::int as erdat,
    timestamp '2020-01-01' + to_microseconds(i * 31000123) as updated_at
  from range(1, {rows} + 1) t(i) where {where}) to '{path}' ''')
"""
DELTA_LOAD = """
import pyarrow.dataset as ds, deltalake
deltalake.write_deltalake("table", ds.dataset("../in/0.parquet").scanner().to_reader(), target_file_size=8 * 2**20,
                          configuration={"delta.enableChangeDataFeed": "true"})
"""
# Its best settings: small files, and no streaming, which would turn off the pruning of files.
DELTA_MERGE = """
import pyarrow.parquet as pq, deltalake
deltalake.DeltaTable("table").merge(pq.read_table("../in/1.parquet"), "t.id = s.id", "s", "t", streamed_exec=False
    ).when_matched_update_all().when_not_matched_insert_all().execute()
"""


def main(options):
    with scratch() as folder:
        (folder / "in").mkdir()
        items = {"object": "*.parquet", "key": "id", "measures": {"netwr": "overwrite"}, "activate": "manual"}
        mart = {"source": "lake", "object": "items", "key": "werks", "measures": {"netwr": "sum"}}
        ours = project(folder / "lakemark", {"type": "files", "path": "../in"}, items=items, mart=mart)

        def load(number, where):
            measure(
                [
                    sys.executable,
                    "-c",
                    GENERATE,
                    str(options.rows),
                    where,
                    str(number),
                    f"in/{number}.parquet",
                ],
                folder,
            )
            return measure([*LAKEMARK, "run", "items"], ours)

        def report(job, *command, times=options.repeat):
            timing = repeated([*LAKEMARK, *command], ours, times)
            print(f"  {job:44} {timing}", flush=True)
            return timing

        print(f"{options.rows:,} rows\n  {'first load into the inbound table':44} {load(0, 'true')}")
        report("its activation", "activate", "items", times=1)
        report("first load of a mart", "run", "mart", times=1)
        load(1, "hash(i, 1) % 100 = 0")
        activation = report("activation of 1% scattered changes", "activate", "items")
        if not options.alone:
            (theirs := folder / "delta").mkdir()
            measure([sys.executable, "-c", DELTA_LOAD], theirs)
            merge = repeated([sys.executable, "-c", DELTA_MERGE], theirs, options.repeat)
            print(
                f"  {'delta-rs merge with its change feed':44} {merge}  {merge.seconds / activation.seconds:.1f}x"
            )
        report("that delta onward to the mart", "run", "mart")
        report("its rollback", "rollback", "items", "4", "--yes")
        measure([*LAKEMARK, "run", "mart"], ours)
        (folder / "in/1.parquet").unlink()
        load(2, f"i - {options.rows // 2} between 1 and 100")
        report("activation of 100 neighbouring keys", "activate", "items")
        report("that delta onward to the mart", "run", "mart")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--alone", action="store_true", help="leave out delta-rs")
    main(parser.parse_args())
