"""One table or view: a predicate in, typed pages out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.texts import parse_texts
from lakemark.columns.types import parse_type
from lakemark.errors import DataError, SourceError
from lakemark.names import find_name, match_name
from lakemark.selection.arrow import rows_where
from lakemark.selection.relations import Column
from lakemark.selection.tree import EVERYTHING, Compare, In, Not, Predicate, Value, all_of, columns_in
from lakemark.sources.sap.currencies import Decimals, on_stored_amounts, true_amounts
from lakemark.sources.sap.dictionary import STORED_DECIMALS, Field, NotInDictionary, fields_of
from lakemark.sources.sap.rfc.connection import Raised
from lakemark.sources.sap.system import System
from lakemark.sources.sap.tables.currency_route import CurrencyRoute, find_route
from lakemark.sources.sap.tables.open_sql import Compiler, Condition
from lakemark.sources.sap.tables.paging import Pager
from lakemark.sources.sap.tables.read_table import ReadTable
from lakemark.sources.sap.values import decode
from lakemark.sources.strays import terms_of

PAGE_SIZE = 50_000
MAX_KEYS = 500
#: By default a page of very wide rows is shorter, so that it holds about this many characters.
_PAGE_CHARACTERS = 32_000_000


class Tables:
    """The tables of a system, each looked up in the dictionary once."""

    def __init__(
        self,
        system: System,
        page_size: int | None = None,
        before_page: Callable[[], object] = tuple,
        types: Mapping[str, str] | None = None,
    ) -> None:
        self._types = types or {}
        self._typical: dict[tuple[str, str], str | None] = {}
        self.system, self.page_size, self.before_page = system, page_size, before_page
        self._known: dict[str, Table | None] = {}

    def __getitem__(self, name: str) -> "Table":
        name = name.strip().upper()
        table = self._known.get(name) or Table(self, name, fields_of(self.system, name))
        self._known[name] = table
        return table

    def get(self, name: str) -> "Table | None":
        """For tables that only some releases have."""
        if name not in self._known:
            try:
                return self[name]
            except NotInDictionary:
                self._known[name] = None
        return self._known[name]

    @cached_property
    def currency_decimals(self) -> Decimals:
        try:
            rows = tcurx.look_up("CURRKEY CURRDEC") if (tcurx := self.get("TCURX")) else []
        except Raised as error:
            raise SourceError(
                f"Amounts need the currency decimals in TCURX. {error.problem}", error.advice
            ) from None
        return {name: int(count) for name, count in rows if int(count) != STORED_DECIMALS}

    def amounts(self, owner: str, field: Field, stored: pa.Array, currencies: pa.Array) -> pa.Array:
        """True amounts. Where a currency is NULL, they are never guessed."""
        assert field.currency
        if currencies.null_count and self.currency_decimals and not self._is_wanted_as_stored(owner, field):
            doubtful = parse_texts(stored, field.stored_type).filter(currencies.is_null())
            if pc.any(pc.not_equal(doubtful, pa.scalar(0, field.stored_type))).as_py():
                if field.currency not in self._typical:
                    self._typical[field.currency] = self._typical_currency(*field.currency)
                if (typical := self._typical[field.currency]) is None:
                    as_stored = f"decimal({field.length},{field.decimals})"
                    raise DataError(
                        f"The currency of `{field.name}` in {owner} is in {'-'.join(field.currency)}, which not "
                        "every row leads to. SAP stores 1200 yen as 12.00, so the amount could be wrong.",
                        "Read a view that holds the currency, leave the field out with `drop_columns`, or take "
                        f'such amounts as stored with `types: {{{field.name}: "{as_stored}"}}`.',
                    )
                currencies = currencies.fill_null(typical)
        return true_amounts(stored, currencies, field, self.currency_decimals)

    def _is_wanted_as_stored(self, owner: str, field: Field) -> bool:
        name = find_name(f"{owner}_{field.name}", self._types) or find_name(field.name, self._types)
        return name is not None and parse_type(self._types[name]) == field.stored_type

    def _typical_currency(self, holder: str, name: str) -> str | None:
        """Any currency in that field, if all of them have the same decimals: it then matters not which applies."""
        table, decimals = self.get(holder), self.currency_decimals
        with suppress(Raised):
            if table and name in table.fields:
                column = table.column(name)
                filled = Compare(column, "!=", "")
                for (sample,) in table.look_up(name, filled, limit=1):
                    alike = tuple((each,) for each in decimals if decimals[each] == decimals.get(sample))
                    odd = tuple((each,) for each in decimals)
                    unlike = Not(In((column,), alike)) if alike else In((column,), odd)
                    return None if table.look_up(name, filled, unlike, limit=1) else str(sample)
        return None


class Table:
    def __init__(self, tables: Tables, name: str, fields: Sequence[Field]) -> None:
        self._tables, self.name = tables, name
        self.fields = {field.name: field for field in fields}
        self._read = ReadTable(tables.system, name)
        # T000 lists the clients, and is the one table whose leading client field is an ordinary key.
        first = fields[0]
        self._client_field = first if first.datatype == "CLNT" and first.is_key and name != "T000" else None
        #: The key by which pages are cut.
        self.key = tuple(field for field in fields if field.is_key and field is not self._client_field)

    def column(self, name: str) -> Column:
        return self.fields[match_name(name, self.fields, f"field in {self.name}")].column

    def is_ordered_by(self, columns: Sequence[Column]) -> bool:
        fields = tuple(
            field for column in columns if (field := self.fields[column.name]) is not self._client_field
        )
        return fields == self.key[: len(fields)]

    def pages(
        self, names: Sequence[str], where: Predicate = EVERYTHING, limit: int | None = None
    ) -> Iterator[pa.Table]:
        """Rows in rising key order. `limit` only keeps the pages small."""
        condition, rest = self.split(where)
        wanted = [
            self.fields[name] for name in dict.fromkeys([*names, *(each.name for each in columns_in(rest))])
        ]
        routes = self._routes(wanted)
        leading = (self.fields[name] for route in routes.values() if route for name in route.start)
        needed = list(dict.fromkeys([*wanted, *leading]))
        pager = self.pager(needed)
        if limit is not None and rest == EVERYTHING and self._read.sorts:
            pager = replace(pager, size=min(pager.size, max(limit + 1, 100)))
        for texts in pager.pages(needed, condition):
            if len(texts):
                yield rows_where(self._typed(texts, wanted, routes), rest).select(names)

    def look_up(
        self, names: str, *where: Predicate, limit: int | None = None, **equal: Value
    ) -> list[tuple[Any, ...]]:
        """The fields in `names` of a few catalogue rows. With `limit`, any that many of them."""
        fields = [self.fields[self.column(name).name] for name in names.split()]
        tests = (Compare(self.column(name), "=", value) for name, value in equal.items())
        condition, _ = self.split(all_of(*where, *tests))
        if limit is None:
            pages = list(Pager(self._read, self.key, PAGE_SIZE, tuple).pages(fields, condition))
        else:
            pages = [self._read(fields, condition, limit)]
        columns = (
            [decode(page[field.name].combine_chunks(), field).to_pylist() for field in fields]
            for page in pages
        )
        return [row for page in columns for row in zip(*page, strict=True)]

    def among(self, names: Sequence[str], rows: Sequence[tuple[Value, ...]]) -> Iterator[In]:
        """Predicates that together select the rows, each short enough for one call."""
        columns = tuple(map(self.column, names))
        return (In(columns, tuple(rows[at : at + MAX_KEYS])) for at in range(0, len(rows), MAX_KEYS))

    def pager(self, fields: Sequence[Field]) -> Pager:
        width = sum(field.length or 1000 for field in fields)
        size = self._tables.page_size or min(PAGE_SIZE, _PAGE_CHARACTERS // max(width, 1))
        return Pager(self._read, self.key, max(size, 2), self._tables.before_page)

    def split(self, where: Predicate) -> tuple[Condition, Predicate]:
        """What SAP can select, and what is left to select here."""
        pushed: list[Predicate] = []
        rest: list[Predicate] = []
        for term in terms_of(where):
            can_push = all(self._can_select_by(self.fields[column.name]) for column in columns_in(term))
            (pushed if can_push else rest).append(term)
        predicate = all_of(*pushed)
        used = {self.fields[column.name] for column in columns_in(predicate)}
        if any(field.currency for field in used):
            predicate = on_stored_amounts(predicate, self.fields, self._tables.currency_decimals)
        client = (field.name, self._client) if (field := self._client_field) and field in used else None
        return Compiler(self.fields, client).condition(predicate), all_of(*rest)

    def _can_select_by(self, field: Field) -> bool:
        if field.currency and (field.currency[0] != self.name or field.currency[1] not in self.fields):
            return not self._tables.currency_decimals
        return not field.is_long

    @cached_property
    def _client(self) -> str:
        assert self._client_field
        if self._tables.system.client:
            return self._tables.system.client
        return next((client for (client,) in self.look_up(self._client_field.name, limit=1)), "000")

    def _routes(self, fields: Sequence[Field]) -> dict[tuple[str, str], CurrencyRoute | None]:
        places = {field.currency for field in fields if field.currency}
        if not places or not self._tables.currency_decimals:
            return {}
        return {place: find_route(self._tables, self, *place) for place in places}

    def _typed(
        self, texts: pa.Table, fields: Sequence[Field], routes: dict[tuple[str, str], CurrencyRoute | None]
    ) -> pa.Table:
        unknown = pa.nulls(len(texts), pa.string())
        currencies = {place: route.currencies(texts) if route else unknown for place, route in routes.items()}
        columns = {}
        for field in fields:
            values = decode(texts[field.name].combine_chunks(), field)
            if field.currency:
                held_in = currencies.get(field.currency, unknown)
                values = self._tables.amounts(self.name, field, values, held_in)
            columns[field.name] = values
        return pa.table(columns)
