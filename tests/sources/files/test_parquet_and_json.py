import gzip
import io
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakemark.sources.files.formats import blocks, json_lines
from lakemark.sources.files.formats import parquet as parquet_format


def parquet(**columns):
    pq.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def test_parquet_keeps_its_types_or_becomes_exact_text(drop):
    columns = {
        "code": ([" 815"], " 815"),
        "digits": (["815"], "815"),
        "ratio": ([0.1], 0.1),
        "unsigned": (pa.array([2**64 - 1], pa.uint64()), Decimal(2**64 - 1)),
        "label": (pa.array(["a"]).dictionary_encode(), "a"),
        "zoned": (pa.array([0], pa.timestamp("ns", "Asia/Tokyo")), datetime(1970, 1, 1, tzinfo=UTC)),
        "fine": (pa.array([1], pa.timestamp("ns")), "1970-01-01 00:00:00.000000001"),
        "clock": ([time(8, 30)], "08:30:00.000000"),
        "nested": ([{"a": [Decimal("1.10"), None]}], '{"a":[1.10,null]}'),
    }
    drop.load("a.parquet", parquet(**{name: values for name, (values, _) in columns.items()}))
    assert drop.rows(*columns) == [tuple(expected for _, expected in columns.values())]


def test_types_widen_across_formats(drop):
    drop.load("a.parquet", parquet(id=pa.array([1], pa.int8()), v=[Decimal("1.5")]))
    drop.load("b.parquet", parquet(id=[1000], v=[Decimal("100.25")]))
    drop.load("c.csv", "id;v\n2000;1.000,125\n")
    assert drop.values("v") == [Decimal("1.5"), Decimal("100.25"), Decimal("1000.125")]


def test_a_cut_off_parquet_file_is_refused(drop):
    assert "a.parquet cannot be read" in drop.refuse("a.parquet", parquet(id=[1])[:-10])


def test_a_long_text_that_parquet_stores_once_comes_in_small_blocks(monkeypatch):
    monkeypatch.setattr(parquet_format, "BLOCK_BYTES", 10_000)
    blocks = list(parquet_format.parquet_blocks(pa.BufferReader(parquet(v=["x" * 1000] * 500))))
    assert sum(len(block.lines) for block in blocks) == 500
    assert max(block.size for block in blocks) < 50_000


def test_a_parquet_file_that_unpacks_too_far_is_refused(drop, monkeypatch):
    monkeypatch.setattr(blocks, "UNPACKED_BYTES", 1000)
    pq.write_table(pa.table({"v": ["x" * 10**6]}), content := io.BytesIO(), compression="zstd")
    assert "200 times its size" in drop.refuse("a.parquet", content.getvalue())


def test_json_values_arrive_exactly(drop):
    content = (
        '{"id": 1, "amount": 12345678901234567.891, "centre": "4711", "day": "2024-12-31", '
        '"tags": [1.10]}\n\n'
        '{"id": 2, "amount": 1e3, "centre": "", "note": " a\u2028b "}\n'
    )
    drop.load("a.jsonl.gz", gzip.compress(content.encode()))
    assert drop.rows("id", "amount", "centre", "day", "tags", "note") == [
        (1, Decimal("12345678901234567.891"), "4711", date(2024, 12, 31), "[1.10]", None),
        (2, Decimal(1000), "", None, None, " a\u2028b "),
    ]


@pytest.mark.parametrize("last", ["0", "-12345678901234567.891", "100.0", "1e-7", "0.1234567890123456"])
def test_large_json_files_are_as_exact(drop, monkeypatch, last):
    monkeypatch.setattr(json_lines, "_SAMPLE_BYTES", 64)
    amounts = ["1.234", "7"] * 20 + [last]
    drop.load("a.jsonl", "".join(f'{{"id": {n}, "v": {amount}}}\n' for n, amount in enumerate(amounts)))
    assert drop.values("v") == list(map(Decimal, amounts))


def test_a_late_json_key_becomes_a_column(drop, small_blocks):
    drop.load("a.jsonl", '{"id": 1}\n' * 200 + '{"id": 2, "late": true}\n')
    assert drop.values("late") == [None] * 200 + [True]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": 2, "v": "cu', "line 2"),
        ("[2]", "line 2: it is a JSON array"),
        ('[{"id": 2},\n{"id": 3}]', "it is a JSON array"),
        ('{"v":' + "[" * 10**5, "line 2: it nests deeper"),
    ],
    ids=["cut off", "array", "array of lines", "deep"],
)
def test_broken_json_is_refused(drop, line, message):
    assert message in drop.refuse("a.jsonl", '{"id": 1}\n' + line)
