"""Fields as the ABAP Dictionary declares them, and the columns they become."""

from enum import Enum, auto
from functools import cached_property

import pyarrow as pa

from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.selection.relations import Column
from lakemark.sources.sap.rfc.connection import Raised, Values, records
from lakemark.sources.sap.system import System

#: An amount is stored with two decimals whatever its currency, whose own number is between 0 and 5.
STORED_DECIMALS, MOST_DECIMALS = 2, 5


class Form(Enum):
    """How a value is spelt."""

    TEXT = auto()
    DATE = auto()
    STAMP = auto()
    UTCLONG = auto()
    PACKED = auto()
    INTEGER = auto()
    FLOAT = auto()
    DECFLOAT = auto()
    BYTES = auto()


_INTEGERS = {"INT1": pa.int16(), "INT2": pa.int16(), "INT4": pa.int32(), "INT8": pa.int64()}
_FORMS = {
    **dict.fromkeys(("DATS", "DATN"), Form.DATE),
    **dict.fromkeys(("DEC", "CURR", "QUAN", "D16D", "D34D"), Form.PACKED),
    **dict.fromkeys(_INTEGERS, Form.INTEGER),
    **dict.fromkeys(("D16R", "D16S", "D16N", "D34R", "D34S", "D34N"), Form.DECFLOAT),
    **dict.fromkeys(("RAW", "LRAW", "RSTR"), Form.BYTES),
    "FLTP": Form.FLOAT,
    "UTCL": Form.UTCLONG,
}
_STAMP_DOMAINS = ("TZNTSTMPS", "TZNTSTMPL")


class NotInDictionary(ConfigError):
    """No active table or structure has the name."""


@frozen
class Field:
    name: str
    datatype: str = "CHAR"
    #: Characters, digits or bytes; 0 for a string.
    length: int = 0
    decimals: int = 0
    is_key: bool = False
    domain: str = ""
    conversion_exit: str = ""
    #: The table and field that hold an amount's currency.
    currency: tuple[str, str] | None = None
    label: str = ""

    @cached_property
    def form(self) -> Form:
        form = _FORMS.get(self.datatype, Form.TEXT)
        # An initial date would be NULL, which a key cannot hold. So in a key it stays as stored.
        if self.is_key:
            return Form.TEXT if form in (Form.DATE, Form.UTCLONG) else form
        return Form.STAMP if self.datatype == "DEC" and self.domain in _STAMP_DOMAINS else form

    @property
    def is_time(self) -> bool:
        return self.datatype in ("TIMS", "TIMN")

    @property
    def is_long(self) -> bool:
        """Open SQL takes no condition on it."""
        return self.datatype in ("STRG", "RSTR", "LCHR", "LRAW")

    @cached_property
    def stored_type(self) -> pa.DataType:
        match self.form:
            case Form.DATE:
                return pa.date32()
            case Form.STAMP | Form.UTCLONG:
                return pa.timestamp("us", "UTC")
            case Form.PACKED:
                return pa.decimal128(self.length, self.decimals)
            case Form.INTEGER:
                return _INTEGERS[self.datatype]
            case Form.FLOAT:
                return pa.float64()
            case Form.BYTES:
                return pa.binary()
        return pa.string()

    @cached_property
    def column(self) -> Column:
        kind = self.stored_type
        if self.currency:
            kind = pa.decimal128(self.length + MOST_DECIMALS, self.decimals + MOST_DECIMALS - STORED_DECIMALS)
        sized = f"({self.length},{self.decimals})" if self.form is Form.PACKED else f"({self.length})"
        has_size = self.length and self.datatype in ("CHAR", "NUMC", "RAW", "DEC", "CURR", "QUAN")
        shift = f" (currency decimals applied, by {'-'.join(self.currency)})" if self.currency else ""
        return Column(
            self.name,
            kind,
            native_type=self.datatype + (sized if has_size else ""),
            nullable=not self.is_key,
            length=self.length or None,
            zero_padded=self.datatype in ("NUMC", "CLNT", "ACCP")
            or self.is_time
            or self.conversion_exit in ("ALPHA", "MATN1"),
            is_measure=self.datatype in ("CURR", "QUAN") and not self.is_key,
            label=(self.label + shift).strip(),
        )


def fields_of(system: System, name: str) -> tuple[Field, ...]:
    """The fields of a table, view or structure, in their order."""
    try:
        rows = records(system.call("DDIF_FIELDINFO_GET", TABNAME=name, DFIES_TAB=[]), "DFIES_TAB")
    except Raised as error:
        if error.key != "NOT_FOUND":
            raise
        rows = []
    if not rows:
        raise NotInDictionary(
            f"SAP has no table or view named `{name}`.", "Look for it with `lakemark discover SOURCE PREFIX`."
        )
    rows.sort(key=lambda row: int(row.get("POSITION") or 0))
    return tuple(_field(name, row) for row in rows if not row["FIELDNAME"].startswith("."))


def _field(table: str, row: Values) -> Field:
    is_key = row.get("KEYFLAG") == "X"
    has_currency = row["DATATYPE"] == "CURR" and row.get("REFFIELD") and not is_key
    return Field(
        row["FIELDNAME"],
        row["DATATYPE"],
        int(row.get("LENG") or 0),
        int(row.get("DECIMALS") or 0),
        is_key,
        row.get("DOMNAME", ""),
        row.get("CONVEXIT", ""),
        (row.get("REFTABLE") or table, row["REFFIELD"]) if has_currency else None,
        row.get("FIELDTEXT", ""),
    )
