"""Finding what a user meant by a name."""

from collections.abc import Iterable
from difflib import get_close_matches

from lakemark.errors import ConfigError

#: The level that `log: trace` names, for a line on each page.
TRACE = 5


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that proposes the nearest choice, or lists the choices."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean `{by_folded[nearest[0]]}`?"
    if not by_folded:
        return ""
    shown = list(by_folded.values())
    return f"Choose from: {', '.join(shown[:20])}{', ...' if len(shown) > 20 else '.'}"


def find_name(name: str, choices: Iterable[str]) -> str | None:
    """The exact match, or the only one that differs just in case."""
    choices, folded = list(choices), name.casefold()
    if name in choices:
        return name
    fits = [choice for choice in choices if choice.casefold() == folded]
    return fits[0] if len(fits) == 1 else None


def match_name(name: str, choices: Iterable[str], what: str) -> str:
    """Like `find_name`, but a miss is an error. `what` reads like "column in orders"."""
    choices = list(choices)
    if (found := find_name(name, choices)) is None:
        raise ConfigError(f"There is no {what} named `{name}`.", suggestion(name, choices))
    return found
