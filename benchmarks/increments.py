"""A 1% change through each increment kind, against the same change through a plain field.

python -m benchmarks.increments

It needs `tpchgen-cli` on the PATH, for TPC-H's orders and line items. It also prints how PostgreSQL runs each read.
"""

import json
import re
import subprocess

from benchmarks.harness import LAKEMARK, arguments, assert_equal, postgres, project, repeated, scratch, settle
from tests.servers import connect, execute

# Line items carry their order's stamp in every spelling, so that each kind selects the same rows.
TABLES = """
create table raw_orders (orderkey bigint, custkey bigint, status text, total numeric(15,2), orderdate date,
  priority text, clerk text, shippriority int, comment text);
create table raw_items (orderkey bigint, partkey bigint, suppkey bigint, linenumber int, quantity numeric(15,2),
  price numeric(15,2), discount numeric(15,2), tax numeric(15,2), returnflag text, linestatus text, shipdate date,
  commitdate date, receiptdate date, instructions text, shipmode text, comment text)"""
SHAPING = """
create table orders as select lpad(orderkey::text, 10, '0')::varchar(10) as vbeln, custkey, total, comment,
  orderdate + (orderkey % 86400) * interval '1 second' as stamp from raw_orders order by orderkey;
create table items as select vbeln, lpad(linenumber::text, 6, '0')::varchar(6) as posnr, partkey, quantity, price,
  discount, shipdate, shipmode, i.comment, stamp, stamp as created, null::timestamp as changed,
  to_char(stamp, 'YYYYMMDD')::varchar(8) as day, to_char(stamp, 'HH24MISS')::varchar(6) as time
  from raw_items i join orders on vbeln = lpad(orderkey::text, 10, '0') order by 1, 2;
drop table raw_orders, raw_items;
create table cdhdr as select 'ORDER'::varchar(15) as objectclas, vbeln::varchar(90) as objectid,
  vbeln as changenr, day as udate, time as utime from items where posnr = '000001';
create table cdpos as select objectclas, objectid, changenr, 'ITEMS'::varchar(30) as tabname,
  (objectid || '000001')::varchar(70) as tabkey from cdhdr;
alter table orders add primary key (vbeln); alter table items add primary key (vbeln, posnr);
create index on orders (stamp); create index on items (stamp); create index on items (created);
create index on items (changed); create index on items (day, time); create index on items (coalesce(changed, created));
create index on cdhdr (udate, utime); create index on cdpos (objectclas, objectid, changenr); create index on cdpos (changenr)"""
CHANGE = """
update orders set stamp = localtimestamp where random() < 0.01;
update items set price = price + 1, stamp = o.stamp, changed = o.stamp, day = to_char(o.stamp, 'YYYYMMDD'),
  time = to_char(o.stamp, 'HH24MISS') from orders o where o.vbeln = items.vbeln and o.stamp > '2020-01-01';
insert into cdhdr select 'ORDER', vbeln, (1000000000 + row_number() over ())::text, to_char(stamp, 'YYYYMMDD'),
  to_char(stamp, 'HH24MISS') from orders where stamp > '2020-01-01';
insert into cdpos select objectclas, objectid, changenr, 'ITEMS', vbeln || posnr
  from cdhdr join items on vbeln = objectid where udate > '20200101'"""
DOCUMENTS = {"type": "change_documents", "object_class": "ORDER"}
KINDS = {
    "field": "stamp",
    "any": {"type": "any", "fields": ["created", "changed"]},
    "concat": {"type": "concat", "fields": ["day", "time"]},
    "expression": {"type": "expression", "sql": "coalesce(changed, created)"},
    "twin": {"type": "twin", "table": "orders", "mapping": "ITEMS-VBELN=ORDERS-VBELN", "fields": ["stamp"]},
    "change documents": DOCUMENTS,
    "CDPOS alone": DOCUMENTS | {"via": "cdpos"},
}


def fill(url, folder, rows):
    generate = ["tpchgen-cli", "csv", "--scale-factor", str(rows / 6e6), "--tables", "orders,lineitem"]
    subprocess.run([*generate, "--output-dir", folder], check=True)
    execute(url, TABLES)
    for table, name in (("raw_orders", "orders"), ("raw_items", "lineitem")):
        with (folder / f"{name}.csv").open() as file:
            connect(url).cursor().copy_expert(f"copy {table} from stdin (format csv, header)", file)
    execute(url, SHAPING)
    settle(url, "")


def scans(url, folder):
    [plan] = json.loads(subprocess.check_output([*LAKEMARK, "plan", "--json"], cwd=folder))
    if plan["queries"][0].endswith("..."):
        return "by lists of keys"
    steps = "\n".join(line for (line,) in execute(url, f"explain {plan['queries'][0]}"))
    return ", ".join(dict.fromkeys(re.findall(r"(?:Index Scan (?:using|on)|Seq Scan on) \w+", steps)))


def main(options):
    with postgres() as url, scratch() as folder:
        fill(url, folder, options.rows)
        folders = {
            kind: project(folder / kind, url, items={"object": "items", "incremental": how})
            for kind, how in KINDS.items()
        }
        first = {kind: repeated([*LAKEMARK, "run"], path, 1) for kind, path in folders.items()}
        execute(url, "select setseed(0.5)", CHANGE)
        settle(url, "")
        print(f"{execute(url, 'select count(*) from items')[0][0]:,} line items; first load {first['field']}")
        timings = {}
        for kind, path in folders.items():
            how = scans(url, path)
            timings[kind] = repeated([*LAKEMARK, "run"], path, options.repeat)
            print(
                f"  {kind:18} {timings[kind]} {timings[kind].seconds / timings['field'].seconds:5.2f}x  {how}",
                flush=True,
            )
        assert_equal(url, "items", *(path / "lake/items" for path in folders.values()))


if __name__ == "__main__":
    main(arguments(__doc__).parse_args())
