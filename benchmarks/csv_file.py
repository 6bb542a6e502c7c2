"""A CSV file into a keyed Delta table: Lakemark against dlt, as whole processes, side by side.

python benchmarks/csv_file.py --rows 5000000 --dlt-python /path/to/env/with/dlt/bin/python
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GENERATE = """
import sys, duckdb
duckdb.sql('set enable_progress_bar = false')
duckdb.sql(f'''
copy (
  select i as id, lpad((i // 5)::text, 10, '0') as vbeln, lpad(((i % 5 + 1) * 10)::text, 6, '0') as posnr,
    'MAT-' || lpad((hash(i) % 50000)::text, 8, '0') as matnr, 1000 * (1 + hash(i + 1) % 4) as werks,
    left(md5(i::text), 8 + i % 24) as arktx, (hash(i + 2) % 10000000 / 100)::decimal(15, 2) as netwr,
    (hash(i + 3) % 100000 / 1000)::decimal(15, 3) as kwmeng,
    ['EUR', 'USD', 'JPY'][1 + (hash(i + 4) % 3)::int] as waerk, hash(i + 5) % 1000 as prio,
    date '2020-01-01' + (i // 2000)::int as erdat,
    timestamp '2020-01-01' + to_microseconds(i * 31000123) as updated_at
  from range(1, {sys.argv[1]} + 1) t(i) order by {sys.argv[2]}
) to 'incoming/items.csv'
''')
"""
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
COUNT = "import sys, deltalake; print(deltalake.DeltaTable(sys.argv[1]).to_pyarrow_dataset().count_rows())"


def measure(command, folder):
    """Seconds, CPU seconds and peak megabytes of a first load."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    environment = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false", "RUNTIME__LOG_LEVEL": "ERROR"}
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed.")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeat", type=int, default=3, help="the best run counts")
    parser.add_argument("--shuffled", action="store_true", help="the file is not in key order")
    parser.add_argument("--dlt-python", help="a Python with dlt[deltalake]; without it Lakemark runs alone")
    options = parser.parse_args()
    ways = {"lakemark": ([sys.executable, "-m", "lakemark", "run"], "out/items")}
    for way in ("streamed", "whole") if options.dlt_python else ():
        ways[f"dlt, {way}"] = ([options.dlt_python, "-c", DLT, way], "out/d/items")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "incoming").mkdir()
        (folder / "lakemark.yaml").write_text(CONFIG)
        order = "hash(i)" if options.shuffled else "i"
        subprocess.run([sys.executable, "-c", GENERATE, str(options.rows), order], cwd=folder, check=True)
        results = {}
        for way, (command, table) in ways.items():
            results[way] = min(measure(command, folder) for _ in range(options.repeat))
            rows = int(subprocess.check_output([sys.executable, "-c", COUNT, folder / table]))
            if rows != options.rows:
                sys.exit(f"{way} stored {rows:,} rows.")
            print("{:14} {:6.2f} s {:6.2f} CPU s {:6.0f} MB".format(way, *results[way]))
    ours = results.pop("lakemark")
    if results:
        print(
            f"Lakemark is {min(results.values())[0] / ours[0]:.2f}x as fast as dlt's fastest way (goal: 2x)."
        )


if __name__ == "__main__":
    main()
