"""True amounts. SAP stores two decimals for every currency, so 1200 yen are stored as 12.00."""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Context, Decimal

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.texts import parse_texts
from lakemark.errors import DataError
from lakemark.selection.tree import And, Compare, In, Not, Or, Predicate, all_of, any_of
from lakemark.sources.sap.dictionary import MOST_DECIMALS, STORED_DECIMALS, Field

#: TCURX: the currencies that do not have two decimals.
Decimals = Mapping[str, int]

_FACTOR = pa.decimal128(MOST_DECIMALS + 1, MOST_DECIMALS - STORED_DECIMALS)
_WIDE = Context(prec=100)


def true_amounts(amounts: pa.Array, currencies: pa.Array, field: Field, decimals: Decimals) -> pa.Array:
    """`amounts` as `decode` gives them, in the type of the field's column."""
    encoded = currencies.dictionary_encode(null_encoding="encode")
    places = {name: decimals.get(name, STORED_DECIMALS) for name in encoded.dictionary.to_pylist()}
    if odd := [name for name, count in places.items() if count > MOST_DECIMALS]:
        raise DataError(
            f"`{field.name}` is in {odd[0]}, which has more than {MOST_DECIMALS} decimals in TCURX."
        )
    factors = pa.array([Decimal(1).scaleb(STORED_DECIMALS - count) for count in places.values()], _FACTOR)
    numbers = parse_texts(amounts, field.stored_type)
    # No factor exceeds 100, so the product fits the column although Arrow types it wider.
    shifted = pc.multiply(numbers, factors.take(encoded.indices))
    shifted = pa.Array.from_buffers(field.column.type, len(shifted), shifted.buffers(), offset=shifted.offset)
    return pc.coalesce(shifted.cast(pa.string()), amounts) if pa.types.is_string(amounts.type) else shifted


def on_stored_amounts(predicate: Predicate, fields: Mapping[str, Field], decimals: Decimals) -> Predicate:
    """A predicate on true amounts as one on stored amounts, whose currencies are among `fields`."""
    match predicate:
        case And(terms) | Or(terms):
            return type(predicate)(tuple(on_stored_amounts(term, fields, decimals) for term in terms))
        case Not(term):
            return Not(on_stored_amounts(term, fields, decimals))
        case In(columns, rows) if any(fields[column.name].currency for column in columns):
            equal = (
                all_of(*(Compare(column, "=", row[at]) for at, column in enumerate(columns))) for row in rows
            )
            return on_stored_amounts(any_of(*equal), fields, decimals)
        case Compare(column, operator, value) if (held_in := fields[column.name].currency) and decimals:
            currency = (fields[held_in[1]].column,)
            by_count = defaultdict(list)
            for name, count in decimals.items():
                by_count[count].append((name,))
            return any_of(
                all_of(predicate, Not(In(currency, tuple((name,) for name in decimals)))),
                *(
                    all_of(
                        Compare(column, operator, Decimal(str(value)).scaleb(count - STORED_DECIMALS, _WIDE)),
                        In(currency, tuple(names)),
                    )
                    for count, names in by_count.items()
                ),
            )
    return predicate
