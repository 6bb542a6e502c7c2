"""Choosing the columns of a sync from its files. A type holds from file to file, and only ever widens."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import pyarrow as pa

from lakemark.columns.types import MAX_DIGITS, common_type, parse_type
from lakemark.config.sync import SyncConfig
from lakemark.selection.relations import Column
from lakemark.sources.files.evidence import Evidence, Kind
from lakemark.sources.files.formats.blocks import loose
from lakemark.sources.files.survey import MARKS, Survey, pair_names
from lakemark.sources.protocol import NO_VALUE_YET

TEXT, WHOLE = pa.string(), pa.int64()
ZONELESS, ZONED = pa.timestamp("us"), pa.timestamp("us", "UTC")
#: Room for any 64-bit integer before the point, and for quantities and exchange rates after it.
_DIGITS, _SCALE = 20, 6
_AMOUNT = pa.decimal128(_DIGITS + _SCALE, _SCALE)


def stated_types(sync: SyncConfig) -> dict[str, pa.DataType]:
    """By `loose` name. The type of a formula is not that of the column it is computed from."""
    renames = {name: loose(sql.strip('" ')) for name, sql in sync.columns.items()}
    return {renames.get(name, loose(name)): parse_type(text) for name, text in sync.types.items()}


def mentioned_names(sync: SyncConfig) -> list[str]:
    names = [*(sync.key or ()), *sync.types, *(sync.measures or ()), *sync.protect, *sync.drop_columns]
    return [name for name in names if name not in sync.columns]


def merges(sync: SyncConfig) -> bool:
    return bool(sync.key) and sync.mode in (None, "merge")


def choose_columns(
    known: Sequence[Column], surveys: Sequence[Survey], sync: SyncConfig
) -> tuple[Column, ...]:
    """The known columns, as wide as the files need, and then the new ones.

    A column's hint lists the decimal marks and the orders of day and month that its values have proved.
    """
    before = {column.name: column for column in known}
    names, spelt = list(before), {loose(name): name for name in mentioned_names(sync)}
    sightings = defaultdict(list)
    for survey in surveys:
        for name, written in pair_names(survey.evidence, names).items():
            if name not in before and name not in sightings:
                # `Cost Center` takes the name that the sync knows it by. Case alone never matters.
                wanted = spelt.get(loose(name), name)
                taken = wanted in names or wanted in survey.evidence
                name = name if taken or wanted.casefold() == name.casefold() else wanted
                names.append(name)
            sightings[name].append((survey, survey.evidence[written]))
    stated = stated_types(sync)
    keys = set(map(loose, sync.key or ()))
    measures = {loose(name) for name, how in (sync.measures or {}).items() if how in ("overwrite", "sum")}
    return tuple(
        _Choice(
            before.get(name, Column(name, TEXT, hint=NO_VALUE_YET)), sightings[name], loose(name) in keys
        ).column(stated.get(loose(name)), loose(name) in measures)
        for name in names
    )


@dataclass
class _Choice:
    before: Column
    sightings: list[tuple[Survey, Evidence]]
    is_key: bool

    def column(self, stated: pa.DataType | None, is_measure: bool) -> Column:
        new = self.before.hint == NO_VALUE_YET
        declared = [kind for _, evidence in self.sightings for kind in evidence.declared]
        if stated is not None:
            chosen = stated
        elif not new:
            chosen = self._widened(reduce(_wider, declared, self.before.type))
        elif declared:
            chosen = TEXT if TEXT in declared else self._widened(reduce(_wider, declared))
        elif is_measure:
            chosen = self._widened(_AMOUNT)
        elif self.kinds:
            chosen = self._first_guess()
        else:
            return self.before
        proved = (survey.customs_of(evidence) for survey, evidence in self.sightings)
        customs = set("" if new else self.before.hint).union(*proved)
        return replace(self.before, type=chosen, hint="" if chosen == TEXT else "".join(sorted(customs)))

    @cached_property
    def kinds(self) -> Counter[Kind]:
        return sum((evidence.kinds for _, evidence in self.sightings), Counter())

    def _first_guess(self) -> pa.DataType:
        kinds = self.kinds
        total = kinds.total() - kinds[Kind.PLACEHOLDER]
        if moments := sum(evidence.moments for _, evidence in self.sightings):
            moments += sum(e.serials for s, e in self.sightings if s.serial_dates and e.has_only_serials)
        # A few words among dates or amounts are mistakes. Among whole numbers they mark a column of codes.
        if moments * 2 > total and not (kinds[Kind.ZONED_TIME] and moments > kinds[Kind.ZONED_TIME]):
            return ZONED if kinds[Kind.ZONED_TIME] else self._widened(pa.date32())
        if total and kinds[Kind.BOOLEAN] == total:
            return pa.bool_()
        if kinds[Kind.CODE] or not total:
            return TEXT
        if kinds[Kind.WHOLE] == total:
            return TEXT if self._digits > 18 or any(e.coded for _, e in self.sightings) else WHOLE
        if not kinds[Kind.AMOUNT] or (kinds[Kind.AMOUNT] + kinds[Kind.WHOLE]) * 2 <= total:
            return TEXT
        has_decimals = any(evidence.decimals for _, evidence in self.sightings)
        if self.is_key and (self._fractional or not has_decimals):
            # The items 1.1 and 1.10 are two keys, and 100.200.300 is a part number.
            return TEXT
        if self._digits <= 18 and not self._fractional and (self.is_key or not has_decimals):
            return WHOLE
        return _decimal(self._digits, self._scale) or TEXT

    def _widened(self, kind: pa.DataType) -> pa.DataType:
        if kind == pa.date32() and self.kinds[Kind.TIME]:
            return ZONELESS
        if pa.types.is_integer(kind):
            if self.kinds[Kind.CODE] or (self.is_key and self._digits > 18):
                return TEXT
            if self.is_key or (not self._fractional and self._digits <= 18):
                return WHOLE if self._digits else kind
        elif not pa.types.is_decimal(kind):
            return kind
        digits, scale = _size(kind)
        if self._digits <= digits and self._scale <= scale and pa.types.is_decimal(kind):
            return kind
        return _decimal(max(digits, self._digits), max(scale, self._scale)) or kind

    @property
    def _digits(self) -> int:
        return max((evidence.digits for _, evidence in self.sightings), default=0)

    @property
    def _scale(self) -> int:
        return max((evidence.scale for _, evidence in self.sightings), default=0)

    @property
    def _fractional(self) -> bool:
        hint = "" if self.before.hint == NO_VALUE_YET else self.before.hint
        return any(e.fractional or survey.custom(e, hint, MARKS) in e.doubts for survey, e in self.sightings)


def _decimal(digits: int, scale: int) -> pa.DataType | None:
    digits, scale = max(digits, _DIGITS), max(scale, _SCALE)
    return pa.decimal128(digits + scale, scale) if digits + scale <= MAX_DIGITS else None


def _size(kind: pa.DataType) -> tuple[int, int]:
    return (kind.precision - kind.scale, kind.scale) if pa.types.is_decimal(kind) else (19, 0)


def _wider(kind: pa.DataType, other: pa.DataType) -> pa.DataType:
    """A type for the values of both. Short of text, `kind` holds, and each value has to fit it."""
    if pa.types.is_integer(kind) and pa.types.is_floating(other):
        return _AMOUNT
    return kind if other == TEXT else common_type(kind, other) or kind
