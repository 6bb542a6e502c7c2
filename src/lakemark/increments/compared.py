"""What a query compares `%loadstartpoint%` with, which decides how a window by the clock has to spell it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from lakemark.errors import ConfigError, PassingFault, SourceError
from lakemark.increments.fields import Fields
from lakemark.increments.scales import Scale, is_time_as_text
from lakemark.increments.window import Situation
from lakemark.selection.relations import Column, Description, Relation
from lakemark.selection.variables import START_MARK, outline

_PART = r"""(?:[^\W\d][\w$#]*+|"[^"]++"|`[^`]++`|\[[^\]]++\])"""
_NAME = rf"(?:{_PART}\.)*+(?P<last>{_PART})(?!\s*\()"
_KEYWORD = re.compile(
    r"""(?<![\w."`\[])(select|from|join|on|where|and|or|having|when|then|group|order|limit|union)(?![\w"`\]])""",
    re.IGNORECASE,
)
_DIRECT = (
    re.compile(rf"[\s(]*+{_NAME}\s*(>=?|between)\s*{START_MARK}\s*(\)|;|\Z)", re.IGNORECASE),
    re.compile(rf"[\s(]*+{START_MARK}\s*<=?\s*{_NAME}\s*(\)|;|\Z)"),
)
_STRICT = re.compile(rf"(?<![<>-])>(?!=).*{START_MARK}|{START_MARK}.*<(?![=>])", re.DOTALL)
_CUTS_TO_DAYS = re.compile(r"(?i)(?<![a-z])date(?![a-z])|trunc|day|char|str|left|format|convert|extract")
#: Infor's function is no column, and gives an instant.
_ARRIVAL = re.compile(r"infor\.lastmodified\s*(\([^()]*\))?", re.IGNORECASE)
_ARRIVED = "lakemark_arrived"


def clock_form(situation: Situation) -> str:
    """A time of day hides the rest of that day from a date, so it is given only to what surely is a time."""
    forms, descriptions = set(), [situation.description, *_tables(situation)]
    for condition in _conditions(situation):
        direct = next(filter(None, (pattern.match(condition) for pattern in _DIRECT)), None)
        found = [direct] if direct else re.finditer(_NAME, condition)
        names = {name["last"].strip('"`[]').casefold() for name in found}
        own: set[str | None] = {"instant"} if _ARRIVED in names else set()
        for description in descriptions:
            own |= {
                _form(situation, description, c) for c in description.columns if c.name.casefold() in names
            }
        if direct and None in own:
            raise ConfigError(
                f"Without `fields`, `%loadstartpoint%` is the source's time, and the query compares it with "
                f"{direct['last']}, which holds neither times nor ISO dates.",
                "Let the query return that column, and name it in the window's `fields`.",
            )
        if not own or (not direct and _CUTS_TO_DAYS.search(condition)):
            own.add("date")
        forms |= {form or "date" for form in own}
    if forms == {"instant"}:
        return "instant"
    if forms <= {"instant", "wall"}:
        return "wall"
    return "iso_date" if forms <= {"iso", "iso_date"} else "date"


def leaves_start_out(situation: Situation) -> bool:
    return any(map(_STRICT.search, _conditions(situation)))


def _form(situation: Situation, description: Description, column: Column) -> str | None:
    if is_time_as_text(column):
        return "wall"
    if column.native_type.upper() == "DATE":
        # Oracle's is a timestamp, yet often holds whole days.
        return "date"
    if re.match(r"(?i)time\b|interval", column.native_type):
        return None
    scale = Fields(replace(situation, description=description, position={}), ()).scale_for((column,))
    if scale is None:
        # The column has no value yet, so the next run looks again.
        return "iso_date"
    form = scale.form if isinstance(scale, Scale) else None
    return form if form in ("instant", "wall", "date", "iso", "iso_date") else None


def _clauses(situation: Situation) -> Iterator[tuple[str, str]]:
    """Each keyword, and the text up to the next."""
    pieces = _KEYWORD.split(_ARRIVAL.sub(f"{_ARRIVED} ", outline(situation.description.relation.query or "")))
    return zip(["", *map(str.lower, pieces[1::2])], pieces[::2], strict=True)


def _conditions(situation: Situation) -> list[str]:
    """A start point that is only returned selects nothing, so it counts only if there is no other."""
    uses = [(keyword, text) for keyword, text in _clauses(situation) if START_MARK in text]
    return [text for keyword, text in uses if keyword != "select"] or [text for _, text in uses]


def _tables(situation: Situation) -> Iterator[Description]:
    """The query need not return the column, and may return another one under its name."""
    lists = (text for keyword, text in _clauses(situation) if keyword in ("from", "join"))
    names = {name[0] for text in lists for item in text.split(",") if (name := re.match(_NAME, item.strip()))}
    # A query service would run a job for each.
    for table in sorted(names) if situation.session.can_join else ():
        try:
            yield situation.session.describe(Relation(table))
        except PassingFault:
            raise
        except SourceError:
            # A name that the query itself has defined.
            continue
