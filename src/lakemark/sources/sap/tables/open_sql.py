"""The predicate tree as the WHERE lines of RFC_READ_TABLE."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Literal

from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.selection.tree import And, Compare, In, IsNull, Like, Not, Operator, Or, Predicate, Value
from lakemark.sources.sap.dictionary import Field, Form
from lakemark.sources.sap.literals import initial, stored

LINE_LENGTH = 72

#: The words of a condition, between which a line may break. True and False need not be asked.
Condition = tuple[str, ...] | bool

OPPOSITES: dict[Operator, Operator] = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_TESTS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_INITIAL_IS_NULL = (Form.DATE, Form.STAMP, Form.UTCLONG)


def both(*conditions: Condition) -> Condition:
    return _combined("AND", conditions)


def either(*conditions: Condition) -> Condition:
    return _combined("OR", conditions)


def _combined(word: Literal["AND", "OR"], conditions: Sequence[Condition]) -> Condition:
    decisive = word == "OR"
    if decisive in conditions:
        return decisive
    parts = [part for part in dict.fromkeys(conditions) if isinstance(part, tuple)]
    if len(parts) <= 1:
        return parts[0] if parts else not decisive
    words = tuple(each for part in parts for each in (word, *part))[1:]
    return ("(", *words, ")") if decisive else words


def quoted(text: str) -> str:
    return "'" + (text or " ").replace("'", "''") + "'"


def fits_a_line(word: str) -> bool:
    return len(word.encode("utf-16-le")) <= 2 * LINE_LENGTH and not re.search(r"[\x00-\x1f]", word)


def lines(condition: tuple[str, ...]) -> list[str]:
    """SAP cuts a longer line without a word, and a literal cannot span two."""
    wrapped: list[str] = []
    for word in condition:
        if not fits_a_line(word):
            raise ConfigError(
                f"SAP cannot be asked for {word[:90]!r}: a value in a condition takes at most "
                f"{LINE_LENGTH - 2} characters, and no control characters.",
                "Select by a shorter value or by a wildcard.",
            )
        if wrapped and fits_a_line(longer := f"{wrapped[-1]} {word}"):
            wrapped[-1] = longer
        else:
            wrapped.append(word)
    return wrapped


def past(key: Sequence[Field], point: Sequence[str], upwards: bool) -> Condition:
    """Keys after `point`, or else keys up to and including it, in a form that the primary index serves."""
    name, literal = key[0].name, quoted(point[0].strip() if key[0].form is not Form.TEXT else point[0])
    if literal.endswith("-'") and key[0].form is not Form.TEXT:
        literal = f"'-{literal[1:-2]}'"
    strict, loose = (">", ">=") if upwards else ("<", "<=")
    if len(key) == 1:
        return name, strict if upwards else loose, literal
    return both((name, loose, literal), either((name, strict, literal), past(key[1:], point[1:], upwards)))


@frozen
class Compiler:
    """Selects exactly the rows that the predicate would select after decoding."""

    fields: Mapping[str, Field]
    #: The client field and its value. SAP adds that condition itself, and refuses to be given one.
    client: tuple[str, str] | None = None

    def condition(self, predicate: Predicate, negated: bool = False) -> Condition:
        # Negation moves to the leaves, where an initial date can be left out as SQL leaves out NULL.
        match predicate:
            case And(terms) | Or(terms):
                combine = both if isinstance(predicate, And) != negated else either
                return combine(*(self.condition(term, negated) for term in terms))
            case Not(term):
                return self.condition(term, not negated)
            case IsNull(column):
                field = self.fields[column.name]
                if field.form not in _INITIAL_IS_NULL:
                    return negated
                return _is_set(field) if negated else _or_null(field, _words(field, "<=", initial(field)))
            case Compare(column, sign, value):
                return self._compare(self.fields[column.name], OPPOSITES[sign] if negated else sign, value)
            case Like(column, parts):
                return self._like(self.fields[column.name], parts, negated)
            case In(columns, rows):
                return self._among([self.fields[column.name] for column in columns], rows, negated)
        raise ConfigError("SAP cannot join tables in a condition.")

    def _client_in(self, field: Field) -> str | None:
        return self.client[1] if self.client and self.client[0] == field.name else None

    def _compare(self, field: Field, sign: Operator, value: Value) -> Condition:
        text, excess = stored(value, field)
        if excess:
            if sign in ("=", "!="):
                return sign == "!=" and (field.form not in _INITIAL_IS_NULL or _is_set(field))
            below = sign in ("<", "<=")
            sign = ("<=" if below else ">") if excess > 0 else ("<" if below else ">=")
        if client := self._client_in(field):
            return bool(_TESTS[sign](client, text))
        if field.form in _INITIAL_IS_NULL:
            return both(_words(field, sign, text), sign in ("=", ">", ">=") or _is_set(field))
        if field.form in (Form.TEXT, Form.BYTES):
            takes_initial = _TESTS[sign](initial(field), text)
        else:
            takes_initial = _TESTS[sign](0, Decimal(text))
        return _or_null(field, _words(field, sign, text)) if takes_initial else _words(field, sign, text)

    def _like(self, field: Field, parts: Sequence[str], negated: bool) -> Condition:
        if client := self._client_in(field):
            return bool(re.fullmatch(".*".join(map(re.escape, parts)), client)) != negated
        if not any(parts) or len("".join(parts)) > field.length:
            return (not any(parts)) != negated
        pattern = "%".join(parts)
        escape: tuple[str, ...] = ()
        if re.search(r"[%_]", "".join(parts)):
            pattern, escape = "%".join(re.sub(r"([%_#])", r"#\1", part) for part in parts), ("ESCAPE", "'#'")
        if negated:
            return _or_null(field, (field.name, "NOT", "LIKE", quoted(pattern), *escape))
        return field.name, "LIKE", quoted(pattern), *escape

    def _among(self, fields: Sequence[Field], rows: Iterable[Sequence[Value]], negated: bool) -> Condition:
        if len(fields) == 1:
            return self._listed(fields[0], [row[0] for row in rows], negated)
        by_first: dict[Value, list[Sequence[Value]]] = defaultdict(list)
        for row in rows:
            by_first[row[0]].append(row[1:])
        inner, outer = (either, both) if negated else (both, either)
        return outer(
            *(
                inner(
                    self._compare(fields[0], "!=" if negated else "=", first),
                    self._among(fields[1:], rest, negated),
                )
                for first, rest in by_first.items()
            )
        )

    def _listed(self, field: Field, values: Sequence[Value], negated: bool) -> Condition:
        spelt = (stored(value, field) for value in values)
        texts = list(dict.fromkeys(text for text, excess in spelt if not excess))
        # In a list, brackets and commas cling to the literals, which takes two characters of a line.
        if (
            negated
            or len(texts) < 2
            or self._client_in(field)
            or not all(fits_a_line(f"({quoted(text)},") for text in texts)
        ):
            tests = (self._compare(field, "!=" if negated else "=", value) for value in values)
            return both(*tests) if negated else either(*tests)
        items = [f"{quoted(text)}," for text in texts]
        words = (field.name, "IN", f"({items[0]}", *items[1:-1], f"{items[-1][:-1]})")
        return _or_null(field, words) if initial(field) in texts else words


def _words(field: Field, sign: str, text: str) -> tuple[str, ...]:
    return field.name, "<>" if sign == "!=" else sign, quoted(text)


def _is_set(field: Field) -> Condition:
    return _words(field, ">", initial(field))


def _or_null(field: Field, condition: Condition) -> Condition:
    """Rows older than a field hold NULL in the database, and are delivered with its initial value."""
    return condition if field.is_key else either(condition, (field.name, "IS", "NULL"))
