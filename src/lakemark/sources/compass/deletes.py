"""Keeping a filter or a watermark from hiding a deleted variation, which may hold nothing but its key."""

import re
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from lakemark.config.sync import SyncConfig
from lakemark.frozen import frozen
from lakemark.selection.filters import parse_filter
from lakemark.selection.relations import Column, Description
from lakemark.selection.tree import In, Predicate, Read, all_of, any_of
from lakemark.sources.compass.catalog import DeleteFlag
from lakemark.sources.compass.dialect import CompassDialect
from lakemark.sources.strays import can_delete_strays, fixed_filter, split_by_key, terms_of

#: 1 for a variation that does not pass the filter.
STRAY = "_stray"
_RISES_WITH_EACH_VARIATION = re.compile(r"variation|^lastmodified$|infor\.lastmodified", re.IGNORECASE)


@frozen
class Deletes:
    sync: SyncConfig
    description: Description
    flag: DeleteFlag
    #: The property that numbers the variations, if the catalog names it.
    variation: str
    now: datetime

    @property
    def all_come(self) -> bool:
        """The increment brings every delete, so keys need not be compared."""
        assert self.sync.incremental
        rises = any(
            name.casefold() == self.variation.casefold() or _RISES_WITH_EACH_VARIATION.search(name)
            for name in self.sync.incremental.fields or filter(None, [self.sync.incremental.sql])
        )
        return rises and (self._has_catalogs_key or not self._breakable)

    def widened(self, read: Read, dialect: CompassDialect) -> Read:
        """`read` with the variations that take a stored row out of the filter. Live ones are marked `STRAY`."""
        if not self._has_catalogs_key:
            return read
        steady = (*self.description.key, *(c.name for c in self.description.columns if c.hidden))
        _, binding = split_by_key(fixed_filter(self.sync, self.description), steady)
        must_pass = terms_of(binding) if can_delete_strays(self.sync, self.description) else ()
        spelt = f"LOWER(CAST({dialect.quote(self.flag.column)} AS VARCHAR))"
        deleted = In((Column(spelt, pa.string(), expression=spelt),), tuple(zip(self.flag.values)))
        terms, breakable, columns = terms_of(read.where), self._breakable, read.columns
        if tested := [term for term in terms if term in must_pass]:
            test = f"CASE WHEN {dialect.condition(all_of(*tested))} THEN 0 ELSE 1 END"
            columns += (Column(STRAY, pa.string(), expression=test),)
        kept = (any_of(term, deleted) if term in breakable else term for term in terms if term not in tested)
        return replace(read, columns=columns, where=all_of(*kept))

    @property
    def _has_catalogs_key(self) -> bool:
        """Under another key, a row outside the filter may share it with one inside."""
        return can_delete_strays(self.sync.model_copy(update={"measures": None}), self.description)

    @property
    def _breakable(self) -> list[Predicate]:
        """The filter's conditions that a stored row's deleted variation can fail."""
        if not self.sync.filter:
            return []
        on_key, _ = split_by_key(fixed_filter(self.sync, self.description), self.description.key)
        whole = parse_filter(self.sync.filter, self.description, self.now)
        return [term for term in terms_of(whole) if term not in terms_of(on_key)]
