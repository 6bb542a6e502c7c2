"""A nested value as JSON text. `json.dumps` cannot write a decimal without rounding or quoting it."""

import json
from collections.abc import Callable
from decimal import Decimal

MAX_NESTING = 100


class Number(str):
    """A JSON number as it was spelled, so that it is not rounded."""

    __slots__ = ()


def json_text(value: object, too_deep: Callable[[], Exception], depth: int = 1) -> str:
    if depth > MAX_NESTING:
        raise too_deep()
    match value:
        case dict():
            pairs = (
                f"{json_text(key, too_deep)}:{json_text(item, too_deep, depth + 1)}"
                for key, item in value.items()
            )
            return f"{{{','.join(pairs)}}}"
        case list() | tuple():
            return f"[{','.join(json_text(item, too_deep, depth + 1) for item in value)}]"
        case Decimal() | Number():
            return str(value)
        case bytes():
            return f'"{value.hex()}"'
    return json.dumps(value, ensure_ascii=False, default=str)
