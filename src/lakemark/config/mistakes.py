"""Turns pydantic's findings into messages that say where a setting is wrong and what to write."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from lakemark.errors import ConfigError
from lakemark.names import suggestion

#: The keys and list positions that lead to a value.
Place = tuple[str | int, ...]

_MOST_SHOWN = 10
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "string": "one value, not a list or mapping",
    "tuple": "a list, such as [a, b]",
    "dict": "a mapping of `key: value` pairs",
    "model": "a mapping of `key: value` pairs",
}


class Mistake(ValueError):
    """Raised by a validator about the value at `place`, counted from what it validates."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place

    @classmethod
    def first_of(cls, error: ValidationError, *place: str | int) -> "Mistake":
        inner, message = _explain(error.errors()[0])
        return cls(message, *place, *inner)


@contextmanager
def blaming(*place: str | int) -> Iterator[None]:
    """Report a parser's ConfigError as a mistake at `place`."""
    try:
        yield
    except ConfigError as error:
        raise Mistake(str(error), *place) from None


def config_error(
    error: ValidationError, locate: Callable[[Place], tuple[str, Place]] | None = None
) -> ConfigError:
    """One line for each finding. `locate` gives a place's line, and its keys as the file spells them."""
    lines: dict[str, None] = {}
    for details in error.errors(include_url=False):
        place, message = _explain(details)
        line, place = locate(place) if locate else ("", place)
        lines[": ".join(filter(None, [line, ".".join(map(str, place)), message]))] = None
    shown = list(lines)[:_MOST_SHOWN]
    if len(lines) > len(shown):
        shown.append(f"There are {len(lines) - len(shown)} more mistakes.")
    return ConfigError("\n".join(shown))


def _explain(details: ErrorDetails) -> tuple[Place, str]:
    """The wrong value is quoted only where it was to be one of a few words: any other could be a secret."""
    place, kind, context = details["loc"], details["type"], details.get("ctx", {})
    if kind == "value_error":
        return (*place, *getattr(context["error"], "place", ())), str(context["error"])
    if kind == "missing":
        return place[:-1], f"The key `{place[-1]}` is missing."
    if kind == "literal_error":
        written = str(details["input"])[:60]
        choices = re.findall(r"'(\w+)'", context["expected"])
        return place, f"`{written}` is not allowed here. {suggestion(written, choices)}"
    if kind == "greater_than_equal":
        return place, f"Write a number of at least {context['ge']}."
    expected = _EXPECTED.get(kind.partition("_")[0])
    return place, f"Write {expected}." if expected else f"{details['msg']}."
