"""A source that applies a sync's filter to its changes says nothing of a row that changes so as to leave it."""

from collections.abc import Iterable
from datetime import date

from lakemark.config.sync import SyncConfig
from lakemark.names import find_name
from lakemark.selection.filter_syntax import without_moving_parts
from lakemark.selection.filters import parse_filter
from lakemark.selection.relations import Description
from lakemark.selection.tree import EVERYTHING, And, Predicate, all_of, columns_in


def fixed_filter(sync: SyncConfig, description: Description) -> Predicate:
    """What every stored row has to pass. One that a date function has left behind may stay."""
    return fixed_part(sync.filter, description)


def fixed_part(text: str | None, description: Description) -> Predicate:
    text = text and without_moving_parts(text)
    return parse_filter(text, description, date.min) if text else EVERYTHING


def can_delete_strays(sync: SyncConfig, description: Description) -> bool:
    """Under a coarser key than the source's, a row outside the filter may share it with one inside."""
    is_fine = sync.key is None or all(find_name(name, sync.key) for name in description.key)
    return bool(description.key) and is_fine and "sum" not in (sync.measures or {}).values()


def terms_of(where: Predicate) -> tuple[Predicate, ...]:
    return where.terms if isinstance(where, And) else (where,)


def split_by_key(where: Predicate, key: Iterable[str]) -> tuple[Predicate, Predicate]:
    """The conditions on `key` alone, which no change can break, and the others."""
    names, terms = list(key), terms_of(where)
    steady = [term for term in terms if all(find_name(each.name, names) for each in columns_in(term))]
    return all_of(*steady), all_of(*(term for term in terms if term not in steady))
