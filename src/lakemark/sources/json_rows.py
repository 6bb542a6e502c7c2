"""Turning parsed JSON rows into columns of text."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa


def text_column(values: Sequence[Any]) -> pa.Array:
    """Values from `Reply.json`, in which numbers already are text. Booleans and lists become their JSON."""
    try:
        return pa.array(values, pa.string())
    except pa.ArrowTypeError:
        return pa.array([_text(value) for value in values], pa.string())


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
