"""A CSV file into a keyed Delta table: Lakemark against dlt, as whole processes, side by side.

python -m benchmarks.csv_file --dlt-python PEERS/bin/python
"""

import shutil
import sys

from benchmarks.harness import LAKEMARK, arguments, measure, scratch, totals
from benchmarks.shapes import generate

CONFIG = """
lake: ./out
sources: {drop: {type: files, path: ./incoming}}
syncs: {items: {source: drop, object: items.csv, key: [id]}}
"""
# dlt is fastest when it is handed Arrow data. It is told the types, which Lakemark has to work out.
DLT = """
import sys, dlt, pyarrow as pa, pyarrow.csv as csv
types = dict(vbeln=pa.string(), posnr=pa.string(), netwr=pa.decimal128(15, 2), kwmeng=pa.decimal128(15, 3),
             updated_at=pa.timestamp("us"))
options = dict(convert_options=csv.ConvertOptions(column_types=types))

@dlt.resource(primary_key="id", table_format="delta",
              write_disposition={"disposition": "merge", "strategy": "upsert"})
def items():
    if sys.argv[1] == "whole":
        yield csv.read_csv("incoming/items.csv", **options)
    else:
        yield from csv.open_csv("incoming/items.csv", csv.ReadOptions(block_size=2**24), **options)

dlt.pipeline("csv", "out/state", destination=dlt.destinations.filesystem("out"), dataset_name="d").run(items)
"""


def main(options):
    ways = {"lakemark": ([*LAKEMARK, "run"], "out/items")}
    for way in ("streamed", "whole") if options.dlt_python else ():
        ways[f"dlt, {way}"] = ([options.dlt_python, "-c", DLT, way], "out/d/items")
    with scratch() as folder:
        (folder / "incoming").mkdir()
        (folder / "lakemark.yaml").write_text(CONFIG)
        generate(folder / "incoming/items.csv", options.rows, order="hash(i)" if options.shuffled else "i")
        results = {}
        for way, (command, table) in ways.items():
            timings = []
            for _ in range(options.repeat):
                shutil.rmtree(folder / "out", ignore_errors=True)
                timings.append(measure(command, folder))
            results[way] = sorted(timings)[len(timings) // 2]
            rows = int(totals(folder / table, "netwr")[0])
            if rows != options.rows:
                sys.exit(f"{way} stored {rows:,} rows.")
            print(f"{way:14} {results[way]}", flush=True)
    ours = results.pop("lakemark")
    if results:
        print(f"{min(results.values()).seconds / ours.seconds:.1f}x as fast as dlt's fastest way")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--shuffled", action="store_true", help="the file is not in key order")
    main(parser.parse_args())
