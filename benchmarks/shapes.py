"""The tables that the benchmarks sync. Each has `updated_at`, and `netwr` for a change to touch."""

import subprocess
import sys
from typing import NamedTuple

_STAMP = "timestamp '2020-01-01' + i * (interval '155000615 second' / {rows}) as updated_at"
_AMOUNT = "(abs(hashint4(i + 2)) % 10000000 / 100.0)::numeric(15, 2) as netwr"
_ITEM = f"""
    lpad((i / 5)::text, 10, '0') as vbeln, lpad(((i % 5 + 1) * 10)::text, 6, '0') as posnr,
    'MAT-' || lpad((abs(hashint4(i)) % 50000)::text, 8, '0') as matnr,
    (array['1000', '1100', '2000', '3000'])[1 + abs(hashint4(i + 1)) % 4] as werks,
    left(md5(i::text), 8 + i % 24) as arktx, {_AMOUNT},
    (abs(hashint4(i + 3)) % 100000 / 1000.0)::numeric(15, 3) as kwmeng,
    (array['EUR', 'USD', 'JPY'])[1 + abs(hashint4(i + 4)) % 3] as waerk, abs(hashint4(i + 5)) % 1000 as prio,
    date '2020-01-01' + (i::bigint * 2500 / {{rows}})::int as erdat, {_STAMP}"""
_KINDS = (
    "'C' || abs(hashint4(i + {n})) % 20",
    "left(md5((i + {n})::text), 10)",
    "(abs(hashint4(i + {n})) % 1000000 / 100.0)::numeric(13, 2)",
    "abs(hashint4(i + {n})) % 5000",
    "date '2020-01-01' + abs(hashint4(i + {n})) % 900",
)
_TEXT_KEY = "'100' as mandt, lpad((i / 5)::text, 10, '0') as belnr, lpad((i % 5)::text, 3, '0') as buzei"


def _filler(count, wrap="{}"):
    return ", ".join(f"{wrap.format(_KINDS[n % 5].format(n=n), n=n)} as c{n}" for n in range(count))


class Shape(NamedTuple):
    columns: str
    key: str | None
    #: Wide tables get fewer rows, so that all hold about as many bytes.
    share: float = 1

    def statements(self, rows):
        rows = int(rows * self.share)
        yield f"create table items as select {self.columns.replace('{rows}', str(rows))} from generate_series(1, {rows}) i"
        if self.key:
            yield f"alter table items add primary key ({self.key})"
        yield "create index on items (updated_at)"


SHAPES = {
    "items": Shape(f"i::bigint as id, {_ITEM}", "id"),
    "wide": Shape(f"{_TEXT_KEY}, {_filler(95)}, {_AMOUNT}, {_STAMP}", "mandt, belnr, buzei", 0.2),
    "uuid": Shape(f"md5(i::text)::uuid as id, {_ITEM}", "id"),
    "text": Shape(
        f"""i::bigint as id, repeat('He said "' || md5(i::text) || E'",\\n\\tand left. ', 1 + i % 20) as note, {_AMOUNT}, {_STAMP}""",
        "id",
        0.2,
    ),
    "sparse": Shape(
        f"i::bigint as id, {_filler(50, 'case when (i + {n}) % 20 = 0 then {} end')}, {_AMOUNT}, {_STAMP}",
        "id",
        0.4,
    ),
    "keyless": Shape(f"i::bigint as id, {_ITEM}", None),
    "400 columns": Shape(f"i::bigint as id, {_filler(397)}, {_AMOUNT}, {_STAMP}", "id", 0.04),
    "1 MB values": Shape(
        f"i::bigint as id, repeat(md5(i::text), 32768) as note, {_AMOUNT}, {_STAMP}", "id", 0.0004
    ),
}

_CHANGE = "update items set netwr = netwr + 1, updated_at = clock_timestamp() where "
SCATTERED = _CHANGE + "random() < 0.01"
#: A fifth of the newest twentieth.
RECENT = (
    _CHANGE
    + "updated_at > timestamp '2020-01-01' + interval '147250584 second' and updated_at < '2025-01-01' and random() < 0.2"
)
#: For a table without a key, to which rows can only be added.
ADDED = "insert into items select id, vbeln, posnr, matnr, werks, arktx, netwr, kwmeng, waerk, prio, erdat, clock_timestamp() from items where random() < 0.01"

_GENERATE = """
import sys, duckdb
rows, where, order, add, path = sys.argv[1:]
duckdb.sql(f'''set enable_progress_bar = false; copy (
  select i as id, lpad((i // 5)::text, 10, '0') as vbeln, lpad(((i % 5 + 1) * 10)::text, 6, '0') as posnr,
    'MAT-' || lpad((hash(i) % 50000)::text, 8, '0') as matnr, (1000 * (1 + hash(i + 1) % 4))::text as werks,
    left(md5(i::text), 8 + i % 24) as arktx, (hash(i + 2) % 10000000 / 100 + {add})::decimal(15, 2) as netwr,
    (hash(i + 3) % 100000 / 1000)::decimal(15, 3) as kwmeng, ['EUR', 'USD', 'JPY'][1 + (hash(i + 4) % 3)::int] as waerk,
    (hash(i + 5) % 1000)::int as prio, date '2020-01-01' + (i // 2000)::int as erdat,
    timestamp '2020-01-01' + to_microseconds(i * 31000123) as updated_at
  from range(1, {rows} + 1) t(i) where {where} order by {order}) to '{path}' ''')
"""


def generate(path, rows, where="true", order="i", add=0):
    """The order items as a CSV or Parquet file. A process of its own keeps the caller small."""
    subprocess.run([sys.executable, "-c", _GENERATE, str(rows), where, order, str(add), path], check=True)
