"""The DataStore alone, fed from Parquet: activation against delta-rs `merge`, rollback, and a delta onward.

python -m benchmarks.datastore
"""

import sys

from benchmarks.harness import LAKEMARK, arguments, measure, project, repeated, scratch
from benchmarks.shapes import generate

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
            generate(folder / f"in/{number}.parquet", options.rows, where, add=number)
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
