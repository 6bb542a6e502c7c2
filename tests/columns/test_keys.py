import random
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from xxhash import xxh3_128_digest

from lakemark.columns.hashes import hash_rows
from lakemark.columns.keys import differing, key_at, positions_in, sort_by_key

DRAWS = {
    "integer": lambda chance: chance.choice(
        [-(2**63), 2**63 - 1, *(chance.randrange(-3000, 3000) for _ in range(8))]
    ),
    "short text": lambda chance: "".join(chance.choices("a\0Zß😀", k=chance.randrange(8))),
    "text with a shared start": lambda chance: (
        f"DOC-{chance.randrange(4000):x}{'-' * chance.randrange(9)}{chance.randrange(3)}"
    ),
    "text with a very long shared start": lambda chance: f"{'/' * 90}{chance.randrange(4000)}",
    "decimal": lambda chance: Decimal(chance.randrange(-900, 900)).scaleb(-2),
    "float": lambda chance: chance.choice([float("inf"), float("-inf"), chance.uniform(-9, 9), 5e-324]),
    "date": lambda chance: date.fromordinal(chance.randrange(1, 3_652_059)),
    "time": lambda chance: datetime(chance.randrange(1, 10_000), 1, 1, microsecond=chance.randrange(3)),
    "bytes": lambda chance: chance.randbytes(chance.randrange(3)),
}


@pytest.mark.parametrize("kind", DRAWS)
def test_rows_sort_stably_and_in_the_order_of_their_saved_keys(kind):
    chance = random.Random(3)
    records = [{"a.b": DRAWS[kind](chance), "c": chance.randrange(2), "n": n} for n in range(3000)]
    whole = pa.Table.from_pylist(records)
    rows = sort_by_key(pa.concat_tables([whole[:1234], whole[1234:]]), ["a.b", "c"])
    assert rows.to_pylist() == sorted(records, key=lambda record: (record["a.b"], record["c"]))
    keys = [key_at(rows, ["a.b", "c"], index) for index in range(len(rows))]
    assert keys == sorted(keys)


def test_composite_keys_match_column_by_column():
    rows = pa.table({"a": ["4", "45", "4", "9"], "b": ["56", "6", "6", "56"]})
    assert positions_in(rows, pa.table({"a": ["45", "4"], "b": ["6", "56"]}), ["a", "b"]).tolist() == [
        1,
        0,
        -1,
        -1,
    ]


def test_null_equals_null_and_nan_equals_nan():
    one, other = (
        pa.table({"v": [None, float("nan"), None, 1.0]}),
        pa.table({"v": [None, float("nan"), 0.0, float("nan")]}),
    )
    assert differing(one, other, ["v"]).tolist() == [False, False, True, True]


def test_hashes_tell_apart_what_joins_to_the_same_text_and_never_change():
    rows = pa.table({"a": ["4", "45", "4,5", "-", None, ""], "b": ["56", "6", "6", None, "-", ""]})
    hashes = hash_rows(rows, ["a", "b"]).to_pylist()
    assert len(set(hashes)) == 6
    assert hashes[0] == xxh3_128_digest(b"1,4,2,56")
