"""Reads the filter language. It knows no column types, so a file can be checked without its sources."""

import re
from datetime import date
from functools import lru_cache
from typing import NoReturn

from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.names import suggestion
from lakemark.selection import dates

MAX_LENGTH = 200_000
MAX_NESTING = 20
MAX_WILDCARDS = 100

_NAME = r"""'(?:[^']|'')++'|"(?:[^"]|"")++"|[^=!<>;,'"\[\]]++"""
_OPERATOR = r"!=|<>|>=|<=|=|>|<"
_HEAD = re.compile(rf"\s*+(?P<name>{_NAME})?\s*+(?P<operator>{_OPERATOR})")
_QUOTED = re.compile(r"'((?:[^']|'')*+)'")
# The colons of an ISO time do not mean "between".
_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?(?!\d))?(?:Z|[+-]\d\d:\d\d)?"
_BARE = re.compile(rf"{_TIME}|(?:[^;,:*'\[\]=<>!]|!(?!=))++")
_BRACKETED_LIST = re.compile(r"\([^();,:]*+[,:][^();]*+\)\s*+(?:[;,]|\Z)")
_ARGUMENT = re.compile(r"[\w+-]+")
_BLANKS = re.compile(r"\s*")
_WORD_OPERATOR = re.compile(r"\s(and|or)\s", re.IGNORECASE)
_QUOTE_IT = "Put a value that holds this sign in single quotes."


@frozen
class Operand:
    #: The text between wildcards: one part where there is none.
    parts: tuple[str, ...]
    at: int
    #: It depends on today's date.
    moves: bool


@frozen
class Condition:
    column: str
    at: int
    operator: str
    #: Each is one value, or the two ends of a range.
    choices: list[tuple[Operand, ...]]


@frozen
class Clause:
    """What stands between two semicolons: conditions of which one has to hold."""

    text: str
    conditions: list[Condition]

    @property
    def depends_on_today(self) -> bool:
        return any(end.moves for each in self.conditions for choice in each.choices for end in choice)


def read_clauses(text: str, today: date) -> list[Clause]:
    if len(text) > MAX_LENGTH:
        raise ConfigError(
            f"The filter has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.",
            "Use ranges or wildcards, or join a table that holds the values.",
        )
    return _Reader(text, today).clauses()


@lru_cache
def check_filter(text: str) -> None:
    """Raise a ConfigError that points at the first syntax error."""
    read_clauses(text, date.today())


def without_moving_parts(text: str) -> str | None:
    """The filter less every `;` clause that depends on today's date, or None if nothing is left."""
    clauses = read_clauses(text, date.today())
    return ";".join(clause.text for clause in clauses if not clause.depends_on_today) or None


def error_at(text: str, at: int, problem: str, advice: str) -> ConfigError:
    start = max(0, at - 50)
    shown = re.sub(r"\s", " ", text[start : at + 25])
    pointer = f"\n    {shown}\n    {' ' * (at - start)}^"
    return ConfigError(f"The filter is wrong at character {at + 1}: {problem}", advice + pointer)


class _Reader:
    def __init__(self, text: str, today: date) -> None:
        self.text = text
        self.today = today
        self.at = 0
        self.used_today = False

    def clauses(self) -> list[Clause]:
        clauses = []
        while self._next():
            if self._take(";"):
                continue
            start = self.at
            conditions = self._conditions()
            clauses.append(Clause(self.text[start : self.at].strip(), conditions))
            if self._next() not in ("", ";"):
                self._fail(f"`{self._next()}` is not expected here.", _QUOTE_IT)
        return clauses

    def _conditions(self) -> list[Condition]:
        conditions: list[Condition] = []
        while not conditions or self._take(","):
            self._next()
            head = _HEAD.match(self.text, self.at)
            if head and (head["name"] or conditions):
                name = _unquoted(head["name"].strip()) if head["name"] else conditions[-1].column
                conditions.append(Condition(name, self.at, head["operator"].replace("<>", "!="), []))
                self.at = head.end()
            elif not conditions:
                name_only = re.compile(_NAME).match(self.text, self.at)
                self.at = name_only.end() if name_only else self.at
                self._fail(
                    f"{'an operator' if name_only else 'a column name'} is missing.",
                    "A condition is a column, one of = != > >= < <=, and a value.",
                )
            conditions[-1].choices.append(self._choice(conditions[-1]))
        return conditions

    def _choice(self, condition: Condition) -> tuple[Operand, ...]:
        ordering = condition.operator not in ("=", "!=")
        if ordering and condition.choices:
            self._fail(f"`{condition.operator}` takes one value.", "Write decimals with a point.")
        ends = [self._operand()]
        if self._next() == ":" and ordering:
            self._fail("a range needs `=` or `!=`.", _QUOTE_IT)
        if self._take(":"):
            ends.append(self._operand())
        for end in ends:
            if len(end.parts) > 1 and (ordering or len(ends) > 1):
                self._fail("a wildcard needs `=` or `!=`, and cannot end a range.", _QUOTE_IT, end.at)
        return tuple(ends)

    def _operand(self) -> Operand:
        if self._next() in ('"', "‘", "’", "“", "”"):
            self._fail("these quotes would be part of the value.", "Use plain single quotes: 'value'.")
        if _BRACKETED_LIST.match(self.text, self.at):
            self._fail("a list or a range takes no brackets.", f"Write A,B or A:B. {_QUOTE_IT}")
        start, parts, self.used_today = self.at, [""], False
        while self.at < len(self.text):
            sign = self.text[self.at]
            if sign == "*":
                if len(parts) > MAX_WILDCARDS:
                    self._fail(f"a value has more than {MAX_WILDCARDS} wildcards.", _QUOTE_IT)
                self.at += 1
                parts.append("")
            elif sign == "[":
                parts[-1] += self._call(1)
            elif sign == "'":
                if not (quoted := _QUOTED.match(self.text, self.at)):
                    self._fail("this quote is never closed.", "Write a quote in a value twice: 'O''Brien'.")
                self.at = quoted.end()
                parts[-1] += quoted[1].replace("''", "'")
            elif bare := _BARE.match(self.text, self.at):
                self.at = bare.end()
                following = self.text[self.at : self.at + 1]
                if following in ("=", "<", ">", "!") and (word := _WORD_OPERATOR.search(bare[0])):
                    advice = "Write `;` for and, and `,` for or."
                    self._fail(f"`{word[1]}` is no operator.", advice, bare.start() + word.start(1))
                parts[-1] += bare[0].rstrip() if following in ("", ";", ",", ":") else bare[0]
            else:
                break
        if self.at == start:
            self._fail("a value is missing.", "Write '' for a blank value.")
        return Operand(tuple(parts), start, self.used_today)

    def _call(self, depth: int) -> str:
        start = self.at
        if depth > MAX_NESTING:
            self._fail(f"date functions nest deeper than {MAX_NESTING}.", "Simplify the expression.")
        self._take("[")
        self._next()
        written = self._word()
        if (function := written.upper()) not in dates.PARAMETERS:
            self._fail(f"`{written}` is no date function.", suggestion(written, dates.PARAMETERS), start + 1)
        parameters = dates.PARAMETERS[function]
        usage = f"Write [{function}({', '.join(parameters)})]." if parameters else f"Write [{function}]."
        arguments = []
        for index in range(len(parameters)):
            self._expect("," if index else "(", usage)
            arguments.append(self._argument(depth, usage))
        if parameters or self._take("("):
            self._expect(")", usage)
        self._expect("]", usage)
        self.used_today |= not parameters
        try:
            return dates.call(function, arguments, self.today)
        except ValueError as reason:
            self._fail(f"{reason}.", usage, start)

    def _argument(self, depth: int, usage: str) -> str:
        argument = ""
        while piece := self._call(depth + 1) if self._next() == "[" else self._word():
            argument += piece
        if not argument:
            self._fail("a value is missing.", usage)
        return argument

    def _word(self) -> str:
        found = _ARGUMENT.match(self.text, self.at)
        self.at = found.end() if found else self.at
        return found[0] if found else ""

    def _next(self) -> str:
        """Skip blanks, and return the sign that follows without taking it."""
        if blanks := _BLANKS.match(self.text, self.at):
            self.at = blanks.end()
        return self.text[self.at : self.at + 1]

    def _take(self, sign: str) -> bool:
        found = self._next() == sign
        self.at += found
        return found

    def _expect(self, sign: str, advice: str) -> None:
        if not self._take(sign):
            self._fail(f"`{sign}` is missing.", advice)

    def _fail(self, problem: str, advice: str, at: int | None = None) -> NoReturn:
        raise error_at(self.text, self.at if at is None else at, problem, advice) from None


def _unquoted(name: str) -> str:
    return name[1:-1].replace(name[0] * 2, name[0]) if name[0] in "'\"" else name
