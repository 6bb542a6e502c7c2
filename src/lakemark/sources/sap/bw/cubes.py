"""InfoCubes and MultiProviders, through RSDRI_INFOPROV_READ_RFC."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.config.sync import SyncConfig
from lakemark.errors import SourceError
from lakemark.names import find_name
from lakemark.selection.arrow import rows_where
from lakemark.selection.relations import Description, Relation
from lakemark.selection.tree import Compare, In, IsNull, Or, Predicate, Read, columns_in
from lakemark.sources.sap.bw.provider import Provider, Request, classic_loads
from lakemark.sources.sap.currencies import true_amounts
from lakemark.sources.sap.dictionary import Field, Form
from lakemark.sources.sap.literals import initial, stored
from lakemark.sources.sap.rfc.connection import Values, check_return, result_of
from lakemark.sources.sap.session import Rows
from lakemark.sources.sap.tables.table import PAGE_SIZE, Tables
from lakemark.sources.sap.values import decode
from lakemark.sources.strays import terms_of

_FUNCTION = "RSDRI_INFOPROV_READ_RFC"
_REQUEST = "0REQUID"
_PACKAGE_FIELDS = ("0CHNGID", "0RECORDTP", _REQUEST)
_OPERATORS = {"=": "EQ", "<": "LT", "<=": "LE", ">": "GT", ">=": "GE"}
#: A reply has one row for each cell, so by default a page is measured in cells.
_PAGE_CELLS = 250_000
#: Totals need more digits than a single fact has.
_TOTAL_DIGITS = 31

Range = Values


@dataclass
class Cube(Provider):
    """Rows are totals by all characteristics that are not dropped."""

    tables: Tables
    name: str
    characteristics: list[Field]
    figures: list[Field]
    dropped: Sequence[str]
    by_request: bool

    def __post_init__(self) -> None:
        self.is_keyed = not self.by_request

    @property
    def _grain(self) -> list[Field]:
        return [field for field in self.characteristics if not find_name(field.name, self.dropped)]

    def describe(self, relation: Relation) -> Description:
        columns = tuple(field.column for field in (*self.characteristics, *self.figures))
        return Description(relation, columns, tuple(field.name for field in self._grain if field.is_key))

    def explain(self, read: Read) -> str:
        ranges = (" ".join(filter(None, each.values())) for each in self._ranges(read.where))
        grain = " ".join(field.name for field in self._grain)
        return f"{_FUNCTION}: {self.name} by {grain} {'; '.join(ranges)}".strip()

    def rows(self, read: Read, up_to: list[Request] | None = None) -> Rows:
        later = self.requests()[len(up_to) :] if up_to is not None else []
        return self._rows(read, [_range(_REQUEST, "E", "EQ", request.name) for request in later])

    def requests(self) -> list[Request]:
        return classic_loads(self.tables, self.name)

    def request_rows(self, read: Read, request: Request) -> Rows:
        return self._rows(read, [_range(_REQUEST, "I", "EQ", request.name)])

    def holds(self, request: Request) -> bool:
        return bool(self._call([Field(_REQUEST)], [], [_range(_REQUEST, "I", "EQ", request.name)], 1))

    def _rows(self, read: Read, requests: list[Range]) -> Rows:
        needed = {column.name for column in (*read.columns, *columns_in(read.where))}
        grain = [field for field in self.characteristics if field in self._grain or field.name in needed]
        figures = [field for field in self.figures if field.name in needed]
        for cells in self._pages(grain, figures, [*requests, *self._ranges(read.where)]):
            columns = {}
            for field in (*grain, *figures):
                values, units = _cells_of(cells, field.name)
                columns[field.name] = decode(values, field)
                if field.currency:
                    columns[field.name] = true_amounts(
                        columns[field.name], units, field, self.tables.currency_decimals
                    )
            yield rows_where(pa.table(columns), read.where)

    def _pages(self, grain: list[Field], figures: list[Field], ranges: list[Range]) -> Iterator[pa.Table]:
        """The module cannot page. So a full reply is dropped, and its selection halved at a value in it."""
        size = max(2, self.tables.page_size or min(PAGE_SIZE, _PAGE_CELLS // (len(grain) + len(figures))))
        pending: list[dict[tuple[str, str], str]] = [{}]
        while pending:
            excluded = pending.pop()
            self.tables.before_page()
            bounds = [_range(name, "E", operator, value) for (name, operator), value in excluded.items()]
            cells = pa.Table.from_pylist(self._call(grain, figures, [*ranges, *bounds], size))
            if not len(cells):
                continue
            if len(cells["ID"].unique()) < size:
                yield cells
                continue
            distinct = {field.name: _cells_of(cells, field.name)[0].unique().sort() for field in grain}
            name = max(distinct, key=lambda name: len(distinct[name]), default="")
            middle = distinct[name][(len(distinct[name]) - 1) // 2].as_py() if name else ""
            if len(distinct.get(name, ())) < 2 or excluded.get((name, "GT")) == middle:
                raise SourceError(
                    f"{self.name} cannot be divided into pages of {size} rows.", "Raise `page_size`."
                )
            pending += excluded | {(name, "LE"): middle}, excluded | {(name, "GT"): middle}

    def _call(
        self, grain: list[Field], figures: list[Field], ranges: list[Range], limit: int
    ) -> list[Values]:
        reply = self.tables.system.call(
            _FUNCTION,
            I_INFOPROV=self.name,
            I_RESULTTYPE="V",
            I_MAXROWS=limit,
            I_USE_DB_AGGREGATION="X",
            I_ROLLUP_ONLY="" if self.by_request else "X",
            I_CURRENCY_CONVERSION="",
            I_T_SFC=[{"CHANM": field.name} for field in grain],
            I_T_SFK=[{"KYFNM": field.name} for field in figures],
            I_T_RANGE=ranges,
            E_T_RFCDATAV=[],
        )
        return result_of(reply, _FUNCTION, "E_T_RFCDATAV")

    def _ranges(self, where: Predicate) -> list[Range]:
        """At least what `where` selects. BW joins a characteristic's inclusions by OR, so each gets one."""
        fields = {field.name: field for field in self.characteristics if field.name != _REQUEST}
        by_name: dict[str, list[Range]] = {}
        limits = []
        for term in terms_of(where):
            names = {column.name for column in columns_in(term)}
            if (
                len(names) == 1
                and (field := fields.get(names.pop()))
                and (ranges := _inclusions(term, field))
            ):
                if field.name not in by_name:
                    by_name[field.name] = ranges
                elif [each["COMPOP"] for each in ranges] == ["LE"]:
                    limits.append(ranges[0] | {"SIGN": "E", "COMPOP": "GT"})
        return [*(each for ranges in by_name.values() for each in ranges), *limits]


def _range(name: str, sign: str, operator: str, value: str) -> Range:
    return {"CHANM": name, "SIGN": sign, "COMPOP": operator, "LOW": value}


def _inclusions(term: Predicate, field: Field) -> list[Range] | None:
    match term:
        case Compare(_, operator, value) if operator in _OPERATORS:
            text, excess = stored(value, field)
            return None if excess else [_range(field.name, "I", _OPERATORS[operator], text)]
        case In((column,), rows):
            return _inclusions(Or(tuple(Compare(column, "=", value) for (value,) in rows)), field)
        case IsNull():
            return [_range(field.name, "I", "LE", initial(field))]
        case Or(terms):
            parts = [_inclusions(each, field) for each in terms]
            return [each for part in parts for each in part or ()] if all(parts) else None
    return None


def _cells_of(cells: pa.Table, name: str) -> tuple[pa.Array, pa.Array]:
    """The value and unit of one InfoObject in each record."""
    own = cells.filter(pc.equal(cells["IOBJNM"], name))
    if not len(own):
        raise SourceError(f"{_FUNCTION} left out `{name}`.", "Leave it out with `drop_columns`.")
    places = pc.index_in(cells["ID"].unique(), own["ID"].combine_chunks())
    values, units = (
        pc.ascii_rtrim(own[part].take(places).fill_null(""), " ").combine_chunks()
        for part in ("VALUE", "UNIT")
    )
    return values, units


def find_cube(tables: Tables, name: str, sync: SyncConfig, by_request: bool) -> Cube | None:
    directory = tables.get("RSDCUBEIOBJ")
    listed = sorted(directory.look_up("POSIT IOBJNM", INFOCUBE=name, OBJVERS="A")) if directory else []
    if not listed:
        return None
    # Navigation attributes, named CHARACTERISTIC__ATTRIBUTE, are master data and not facts.
    names = [each for _, each in listed if each not in _PACKAGE_FIELDS and "__" not in each]
    fields = [_info_object(tables.system.call, each) for each in names]
    characteristics = [replace(field, is_key=not by_request) for field in fields if field.is_key]
    if by_request:
        characteristics.insert(0, Field(_REQUEST, length=30, label="Request"))
    figures = [field for field in fields if not field.is_key]
    return Cube(tables, name, characteristics, figures, sync.drop_columns, by_request)


def _info_object(call: Callable[..., Values], name: str) -> Field:
    reply = call("BAPI_IOBJ_GETDETAIL", INFOOBJECT=name, VERSION="A")
    check_return(reply, "BAPI_IOBJ_GETDETAIL")
    details = reply["DETAILS"]
    field = Field(
        name,
        details["DATATP"],
        conversion_exit=details.get("CONVEXIT", ""),
        label=details.get("TEXTLONG", ""),
    )
    if details["TYPE"] != "KYF":
        return replace(field, length=int(details.get("INTLEN") or 0), is_key=True)
    if field.datatype == "CURR":
        return replace(field, length=_TOTAL_DIGITS, decimals=2, currency=(name, "UNIT"))
    if field.form is Form.PACKED:
        return replace(field, length=_TOTAL_DIGITS, decimals=3)
    return replace(field, datatype="INT8") if field.form is Form.INTEGER else field
