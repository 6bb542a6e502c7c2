"""The predicate tree as `$filter`."""

from lakemark.frozen import frozen
from lakemark.selection.relations import Column
from lakemark.selection.tree import (
    And,
    Compare,
    In,
    IsNull,
    Like,
    Not,
    Or,
    Predicate,
    all_of,
    any_of,
    columns_in,
)
from lakemark.sources.sap.odata.metadata import EntitySet, Property
from lakemark.sources.sap.odata.values import literal
from lakemark.sources.strays import terms_of

_OPERATORS = {"=": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
#: Leaves room for escapes within the 8 kB that proxies commonly allow for a request line.
_MAX_LENGTH = 3000


@frozen
class Filter:
    #: What the service is asked for. Empty for everything.
    text: str
    #: What Lakemark has to check on the rows that come.
    rest: Predicate


def split(where: Predicate, entity_set: EntitySet) -> Filter:
    """Push down each condition that the service can take."""
    pushed: list[str] = []
    rest: list[Predicate] = []
    for term in terms_of(where):
        compiler = _Compiler(entity_set)
        try:
            text = compiler.condition(term, negated=False)
        except ValueError:
            text = ""
        # ODP turns a filter into one range table per field, which cannot say "this field or that".
        spans_fields = entity_set.is_queue and len({column.name for column in columns_in(term)}) > 1
        if text and not spans_fields and sum(map(len, pushed)) + len(text) <= _MAX_LENGTH:
            pushed.append(text)
            if compiler.exact:
                continue
        rest.append(term)
    return Filter(" and ".join(pushed), all_of(*rest))


class _Compiler:
    """Raises ValueError for what `$filter` cannot say. Few services take `not`, so it is pushed inwards."""

    def __init__(self, entity_set: EntitySet) -> None:
        self.entity_set = entity_set
        #: False once the text selects more rows than the predicate does.
        self.exact = True

    def condition(self, predicate: Predicate, negated: bool) -> str:
        match predicate:
            case Not(term):
                return self.condition(term, not negated)
            case And(terms) | Or(terms):
                is_and = isinstance(predicate, And) != negated
                if not is_and and not negated:
                    terms = tuple(term for term in terms if not self._never(term))
                return _joined([self.condition(term, negated) for term in terms], "and" if is_and else "or")
            case In(columns, rows):
                equal = (
                    all_of(*(Compare(column, "=", value) for column, value in zip(columns, row, strict=True)))
                    for row in rows
                )
                return self.condition(any_of(*equal), negated)
            case IsNull(column) if self._property(column).column.nullable:
                return f"{column.name} {'ne' if negated else 'eq'} null"
            case Compare(column, sign, value):
                declared = self._property(column)
                operator = _OPPOSITES[_OPERATORS[sign]] if negated else _OPERATORS[sign]
                # `ne` is true of a null, and SAP compares an empty date as the lowest.
                self.exact &= operator in ("eq", "gt", "ge") or not declared.column.nullable
                return f"{column.name} {operator} {literal(value, declared, self.entity_set.v4)}"
            case Like(column, parts) if not negated and self._property(column).edm == "String":
                return self._pattern(self._property(column), parts)
        raise ValueError("not expressible")

    def _pattern(self, declared: Property, parts: tuple[str, ...]) -> str:
        name, v4 = declared.name, self.entity_set.v4
        texts = [literal(part, declared, v4) for part in parts]
        self.exact &= sum(map(bool, parts)) == 1
        if len(parts) == 1:
            return f"{name} eq {texts[0]}"
        if parts[0]:
            return f"startswith({name},{texts[0]})"
        if parts[-1]:
            return f"endswith({name},{texts[-1]})"
        longest = max(texts, key=len)
        return f"contains({name},{longest})" if v4 else f"substringof({longest},{name})"

    def _never(self, predicate: Predicate) -> bool:
        """Gateway rejects `eq null` on a property that is not nullable."""
        return isinstance(predicate, IsNull) and not self._property(predicate.column).column.nullable

    def _property(self, column: Column) -> Property:
        declared = self.entity_set.properties.get(column.name)
        if declared is None or not declared.filterable:
            raise ValueError("not filterable")
        return declared


def _joined(texts: list[str], word: str) -> str:
    if not texts:
        raise ValueError("Gateway has no constant conditions")
    return texts[0] if len(texts) == 1 else "(" + f" {word} ".join(texts) + ")"
