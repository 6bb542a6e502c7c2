"""Reads a lake with no Lakemark code, and compares values strictly."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from deltalake import DeltaTable

from lakemark.testing.backend import Row

#: Types that may arrive as text, and what all of their exact spellings have in common.
_MEANINGS: dict[str, Callable[[str], object]] = {
    "number": Decimal,
    "unsigned bigint": Decimal,
    "money": Decimal,
    "timestamp(7)": lambda text: (datetime.fromisoformat(text[:19]), Decimal(f"0{text[19:]}")),
    "time": lambda text: re.sub(r"\.0+$", "", text),
    "interval": lambda text: tuple(re.findall(r"(\d+) ?([a-z])", text.lower())),
    "uuid": str.lower,
    "json": lambda text: json.dumps(json.loads(text), sort_keys=True),
    "array": lambda text: text.lower().translate(str.maketrans("{}", "[]", " ")),
}


def read_delta(folder: Path) -> list[dict[str, Any]]:
    """No rows if there is no table."""
    if not any(folder.glob("_delta_log/*.json")):
        return []
    return list(
        map(
            dict,
            _read_delta(folder, frozenset((path, path.stat().st_mtime_ns) for path in folder.rglob("*"))),
        )
    )


@lru_cache(8)
def _read_delta(folder: Path, files: object) -> list[dict[str, Any]]:
    """Cases look at an unchanged table several times, which would take a third of their time."""
    if find_spec("polars"):
        return list(import_module("polars").read_delta(str(folder)).to_arrow().to_pylist())
    return list(DeltaTable(folder).to_pyarrow_table(engine="datafusion").to_pylist())


def exact(value: Any, kind: str = "") -> object:
    """A form in which NaN equals itself, and neither a float nor `true` equals a number."""
    if value is not None and kind in _MEANINGS and not isinstance(value, float | bool):
        value = _MEANINGS[kind](str(value))
    return (type(value).__name__, repr(value)) if isinstance(value, float | bool) or value != value else value


def tally(rows: Iterable[Row]) -> Counter[tuple[object, ...]]:
    return Counter(tuple((name, exact(row[name])) for name in sorted(row)) for row in rows)


def replayed(log: Iterable[Row], key: Sequence[str]) -> list[Row]:
    """The table that a change log describes. Each image has to fit the state before it."""
    rows: dict[tuple[object, ...], Row] = {}
    places = set()
    for image in sorted(log, key=lambda image: (image["_request"], image["_record"])):
        row = dict(image)
        place, mode = (row.pop("_request"), row.pop("_record")), row.pop("_mode")
        assert place not in places, f"two images are numbered {place}"
        places.add(place)
        identity = tuple(exact(row[name]) for name in key)
        if mode in ("X", "R"):
            assert identity in rows, f"{image} withdraws a row that is not there"
            assert tally([rows.pop(identity)]) == tally([row]), f"{image} is not the row as it was"
        else:
            assert mode in ("N", ""), f"{image} has an unknown mode"
            assert identity not in rows, f"{image} doubles a row"
            rows[identity] = row
    return list(rows.values())
