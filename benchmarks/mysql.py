"""MariaDB into a keyed Delta table: Lakemark against dlt, as whole processes, side by side.

python -m benchmarks.mysql --dlt-python PEERS/bin/python
"""

import sys

from benchmarks.harness import LAKEMARK, arguments, repeated, scratch, totals
from tests.servers import execute, new_database, start_mariadb

CREATE = """
CREATE TABLE items (
  id bigint PRIMARY KEY, vbeln varchar(10), posnr varchar(6), matnr varchar(18), werks varchar(4),
  arktx varchar(40), netwr decimal(15,2), kwmeng decimal(15,3), waerk varchar(3), prio int, erdat date,
  updated_at datetime(6))"""
FILL = """
INSERT INTO items
SELECT seq, lpad(seq DIV 5, 10, '0'), lpad((seq % 5 + 1) * 10, 6, '0'),
  concat('MAT-', lpad(crc32(seq) % 50000, 8, '0')), elt(1 + crc32(seq + 1) % 4, 1000, 1100, 2000, 3000),
  left(md5(seq), 8 + seq % 24), crc32(seq + 2) % 10000000 / 100, crc32(seq + 3) % 100000 / 1000,
  elt(1 + crc32(seq + 4) % 3, 'EUR', 'USD', 'JPY'), crc32(seq + 5) % 1000,
  date '2020-01-01' + INTERVAL seq DIV 2000 DAY,
  timestamp '2020-01-01 00:00:00' + INTERVAL seq * 31.000123 SECOND
FROM seq_1_to_{rows}"""
CHANGE = "UPDATE items SET netwr = netwr + 1, updated_at = sysdate(6) WHERE rand(1) < 0.01"
CONFIG = """
lake: ./lake
sources: {{erp: "{url}"}}
syncs: {{items: {{source: erp, object: items, incremental: updated_at}}}}
"""
DLT = """
import sys, dlt
from dlt.sources.sql_database import sql_table
url, return_type = sys.argv[1:]
items = sql_table(url.replace("mysql", "mysql+pymysql", 1), "items", backend="connectorx",
                  backend_kwargs={"conn": url, "return_type": return_type},
                  incremental=dlt.sources.incremental("updated_at"))
items.apply_hints(primary_key="id", table_format="delta",
                  write_disposition={"disposition": "merge", "strategy": "upsert"})
destination = dlt.destinations.filesystem(return_type)
dlt.pipeline(return_type, "state", destination=destination, dataset_name="erp").run(items)
"""


def compare(job, url, folder, options):
    tools = {"lakemark": ([*LAKEMARK, "run"], "lake/items")}
    for return_type in ("arrow_stream", "arrow") if options.dlt_python else ():
        tools[return_type] = ([options.dlt_python, "-c", DLT, url, return_type], f"{return_type}/erp/items")
    expected = [str(total) for total in execute(url, "SELECT count(*), sum(netwr) FROM items")[0]]
    timings = {}
    for name, (command, table) in tools.items():
        (folder / name).mkdir(exist_ok=True)
        (folder / name / "lakemark.yaml").write_text(CONFIG.format(url=url))
        timings[name] = repeated(command, folder / name, options.repeat)
        found = totals(folder / name / table, "netwr")
        if found != expected:
            sys.exit(f"{name} holds {found}, and the source {expected}")
        print(f"{job:12} {name:14} {timings[name]}", flush=True)
    ours = timings.pop("lakemark")
    if timings:
        print(f"{job:12} {min(timings.values()).seconds / ours.seconds:.1f}x as fast as dlt at its fastest")


def main(options):
    with start_mariadb("innodb-buffer-pool-size=1536M") as server, scratch() as folder:
        url = new_database(server)
        execute(url, CREATE, FILL.format(rows=options.rows), "CREATE INDEX changed ON items (updated_at)")
        execute(url, "ANALYZE TABLE items")
        compare("first load", url, folder, options)
        execute(url, CHANGE)
        compare("1% changed", url, folder, options)


if __name__ == "__main__":
    main(arguments(__doc__).parse_args())
