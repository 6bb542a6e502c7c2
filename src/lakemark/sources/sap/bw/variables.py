"""A filter on a query's variables as the SAP VARIABLES clause of MDX."""

from collections.abc import Iterator, Sequence

from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.selection.tree import And, Compare, In, Not, Or, Predicate, Value
from lakemark.sources.sap.bw.mdx import bracketed


@frozen
class Variable:
    name: str
    #: The unique name of the characteristic whose values it takes. Empty for a number.
    dimension: str
    label: str = ""

    def assignments(self, terms: Sequence[Predicate]) -> list[str]:
        """All of `terms` hold. SAP joins inclusions by OR, so there can be only one of them."""
        exclusions = [term for term in map(_excluded, terms) if term is not None]
        inclusions = tuple(term for term in terms if _excluded(term) is None)
        signed = [("EXCLUDING", term) for term in exclusions]
        if inclusions:
            signed.insert(0, ("INCLUDING", inclusions[0] if len(inclusions) == 1 else And(inclusions)))
        return [
            f"{bracketed(self.name)} {sign} {choice}"
            for sign, term in signed
            for choice in self._choices(term)
        ]

    def _choices(self, term: Predicate) -> Iterator[str]:
        match term:
            case Or(terms):
                for each in terms:
                    yield from self._choices(each)
            case In(_, rows):
                yield from (self._member(value) for (value,) in rows)
            case Compare(_, operator, value) if operator != "!=":
                yield self._member(value) if operator == "=" else f"{operator} {self._member(value)}"
            case And(
                (Compare(_, ">=", low), Compare(_, "<=", high))
                | (Compare(_, "<=", high), Compare(_, ">=", low))
            ):
                yield f"{self._member(low)}:{self._member(high)}"
            case _:
                raise ConfigError(
                    f"The filter on the variable `{self.name}` cannot be passed to SAP.",
                    "A variable takes one condition with values, LOW:HIGH ranges or a comparison, "
                    "and any number of `!=`. It takes no wildcard.",
                )

    def _member(self, value: Value) -> str:
        return f"{self.dimension}.{bracketed(str(value))}" if self.dimension else str(value)


def _excluded(term: Predicate) -> Predicate | None:
    match term:
        case Not(inner):
            return inner
        case Compare(column, "!=", value):
            return Compare(column, "=", value)
    return None
