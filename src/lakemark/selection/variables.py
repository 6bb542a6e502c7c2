"""`%Name%` in a query: found outside quotes and comments, and replaced by a literal."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from lakemark.errors import ConfigError
from lakemark.names import suggestion

if TYPE_CHECKING:
    from lakemark.selection.tree import Value

LOAD_START_POINT = "loadstartpoint"
#: Stands for it in an `outline`.
START_MARK = "\0"
_PREFIX = "scv_config_"

_ESCAPED_TEXT = r"'(?:[^'\\]|\\.|'')*+'"
_PLAIN_TEXT = r"'(?:[^']|'')*+'"
# Infor pastes values in as text, so its queries often put quotes round these two forms. No LIKE pattern
# is spelt that way.
_TOKENS = r"""
      '%(?P<quoted>loadstartpoint|scv_config_\w+)%'(?!')
    | (?<!\w)%(?P<bare>[^\W\d]\w*+)%(?!\w)
    | (?<!\w)E{escaped} | {text} | (?P<unclosed>'.*)
    | "[^"]*+"? | `[^`]*+`?
    | (?<![\w$])\$(?P<tag>(?:[^\W\d]\w*+)?)\$.*?(?:\$(?P=tag)\$|\Z)
    | --[^\n]* | /\*.*?(?:\*/|\Z)
"""


@lru_cache
def names_in(query: str) -> frozenset[str]:
    """The variables of a query, in lower case and without `scv_config_`."""
    return frozenset(_name(found["bare"] or found["quoted"]) for found in _variables(query))


def bind(query: str, values: Mapping[str, "Value"], literal: Callable[["Value"], str]) -> str:
    """Replace each variable by its value, as `literal` writes it in the source's language."""
    by_name = {_name(name): value for name, value in values.items()}
    pieces, end = [], 0
    for found in _variables(query):
        written = found["bare"] or found["quoted"]
        if (name := _name(written)) not in by_name:
            raise ConfigError(
                f"The query uses `%{written}%`, which has no value.",
                "Add `incremental: {type: window}` to the sync."
                if name == LOAD_START_POINT
                else f"Set it under `parameters` or with `--param`. {suggestion(name, values)}".strip(),
            )
        before = query[end : found.start()]
        # Without the blank, `5-` and `-1` would begin a comment, and two texts would run together.
        gap = " " if query[found.start() - 1 : found.start()] in ("-", "'", "%") else ""
        pieces += [before, gap, literal(by_name[name])]
        end = found.end()
    return "".join([*pieces, query[end:]])


def outline(query: str) -> str:
    """The query without comments, with every text and variable blank, and `START_MARK` for the start point."""
    pieces, end = [], 0
    for token in _tokens(query):
        if _name(token["bare"] or token["quoted"] or "") == LOAD_START_POINT:
            shown = START_MARK
        elif token[0][0] in '"`':
            shown = token[0]
        else:
            shown = " " if token[0][0] in "-/" else "''"
        pieces += [query[end : token.start()], shown]
        end = token.end()
    return "".join([*pieces, query[end:]])


def _name(written: str) -> str:
    return written.casefold().removeprefix(_PREFIX)


def _variables(query: str) -> Iterator[re.Match[str]]:
    return (token for token in _tokens(query) if token["bare"] or token["quoted"])


def _tokens(query: str) -> list[re.Match[str]]:
    # Only some databases let a backslash escape a quote. The right reading closes every quote.
    for text in (_PLAIN_TEXT, _ESCAPED_TEXT):
        pattern = _TOKENS.format(escaped=_ESCAPED_TEXT, text=text)
        tokens = list(re.finditer(pattern, query, re.VERBOSE | re.DOTALL | re.IGNORECASE))
        if not (tokens and tokens[-1]["unclosed"]):
            break
    return tokens
