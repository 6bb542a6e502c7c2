"""The kind `function`: one table that a remote-enabled function module returns."""

import json
from base64 import b64decode
from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from typing import Any

import pyarrow as pa

from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.names import match_name
from lakemark.selection.arrow import rows_where
from lakemark.selection.relations import Description, Relation
from lakemark.selection.tree import Read, columns_in
from lakemark.sources.protocol import Notice
from lakemark.sources.sap.dictionary import Field, Form, fields_of
from lakemark.sources.sap.literals import stored
from lakemark.sources.sap.rfc.connection import Raised, Values, check_return, result_of
from lakemark.sources.sap.session import Rows, SapSession
from lakemark.sources.sap.values import decode

_NEVER_CALLED = {
    "BAPI_TRANSACTION_COMMIT": "Lakemark only reads, and never commits.",
    "RODPS_REPL_": "SAP forbids ODP over RFC to third parties. Use the kind `extractor` or `slt`.",
}
#: ABAP's own type letters, for parameters that the dictionary does not describe.
_TYPES = {
    "N": "NUMC",
    "D": "DATS",
    "T": "TIMS",
    "I": "INT4",
    "b": "INT1",
    "s": "INT2",
    "8": "INT8",
    "F": "FLTP",
    "X": "RAW",
    "y": "RSTR",
    "P": "D34N",
    "a": "D16N",
    "e": "D34N",
}


@frozen
class Parameter:
    name: str
    #: I import, E export, C changing, T table.
    direction: str
    type_name: str
    type_field: str
    letter: str

    @property
    def is_table(self) -> bool:
        return self.direction == "T" or self.letter == "h"

    @property
    def has_fields(self) -> bool:
        return (
            self.is_table
            or self.letter in ("u", "v")
            or bool(self.type_name and not self.type_field and not self.letter)
        )

    @property
    def holds_messages(self) -> bool:
        return (
            self.direction != "I"
            and self.has_fields
            and (self.name == "RETURN" or self.type_name.startswith("BAPIRET"))
        )


class FunctionSession(SapSession):
    """The module is called once for each read. Nothing that it changes is ever committed."""

    def describe(self, relation: Relation) -> Description:
        self._arguments()
        return Description(relation, tuple(field.column for field in self._output_fields))

    def explain(self, read: Read) -> str:
        return f"call {self._name}({', '.join(self._arguments())}) and keep {self._output.name}"

    def rows(self, read: Read) -> Rows:
        messages = [parameter for parameter in self._parameters.values() if parameter.holds_messages]
        tables: Values = {each.name: [] for each in (self._output, *messages) if each.direction == "T"}
        self.resources.before_page()
        reply = self.system.call(self._name, **(tables | self._arguments()))
        for parameter in messages:
            yield from map(Notice, check_return(reply, self._name, parameter.name))
        rows = result_of(reply, self._name, self._output.name)
        columns = {
            field.name: decode(
                pa.array([self._text(row.get(field.name), field) for row in rows], pa.string()), field
            )
            for field in self._output_fields
        }
        used = {column.name for column in (*read.columns, *columns_in(read.where))}
        for field in self._output_fields:
            if field.currency and field.name in used:
                held_in = columns.get(field.currency[1], pa.nulls(len(rows), pa.string()))
                columns[field.name] = self.tables.amounts(self._name, field, columns[field.name], held_in)
        yield rows_where(pa.table(columns), read.where)

    @property
    def _name(self) -> str:
        return (self.sync.object or "").strip().upper()

    @cached_property
    def _parameters(self) -> dict[str, Parameter]:
        for prefix, reason in _NEVER_CALLED.items():
            if self._name.startswith(prefix):
                raise ConfigError(f"{self._name} will not be called.", reason)
        try:
            rows = self.system.interface(self._name)
        except Raised as error:
            if error.key != "FU_NOT_FOUND":
                raise
            raise ConfigError(
                f"SAP has no function module named `{self._name}`.",
                "Look for it with `lakemark discover SOURCE PREFIX --kind function`.",
            ) from None
        return {
            row["PARAMETER"]: Parameter(
                row["PARAMETER"],
                row["PARAMCLASS"],
                *(row.get(name, "") for name in ("TABNAME", "FIELDNAME", "EXID")),
            )
            for row in rows
            if row["PARAMCLASS"] != "X"
        }

    @cached_property
    def _output(self) -> Parameter:
        outputs = {
            name: each for name, each in self._parameters.items() if each.direction != "I" and each.has_fields
        }
        if self.sync.output:
            return outputs[
                match_name(self.sync.output, outputs, f"table or structure returned by {self._name}")
            ]
        given = {name.upper() for name in self.sync.inputs}
        tables = [
            name
            for name, each in outputs.items()
            if each.is_table and not each.holds_messages and name not in given
        ]
        if len(tables) != 1:
            raise ConfigError(
                f"{self._name} returns {len(tables)} tables.",
                f"Set `output` to one of: {', '.join(tables or outputs)}."
                if outputs
                else "It cannot be synced.",
            )
        return outputs[tables[0]]

    @cached_property
    def _output_fields(self) -> tuple[Field, ...]:
        return self._fields(self._output)

    def _fields(self, parameter: Parameter) -> tuple[Field, ...]:
        name = parameter.type_name
        if parameter.letter == "h" and (types := self.tables.get("DD40L")):
            name = next((row for (row,) in types.look_up("ROWTYPE", TYPENAME=name, AS4LOCAL="A")), name)
        fields = fields_of(self.system, name)
        if nested := [field.name for field in fields if field.datatype in ("TTYP", "STRU", "REF")]:
            raise ConfigError(
                f"`{parameter.name}` of {self._name} nests `{nested[0]}`, which fits no column."
            )
        return tuple(replace(field, is_key=False) for field in fields)

    def _arguments(self) -> Values:
        takes = [name for name, each in self._parameters.items() if each.direction != "E"]
        given = {
            match_name(name, takes, f"input of {self._name}"): value
            for name, value in self.sync.inputs.items()
        }
        return {name: self._argument(self._parameters[name], value) for name, value in given.items()}

    def _argument(self, parameter: Parameter, value: Any) -> Any:
        if not parameter.has_fields:
            return _typed(value, self._plain_field(parameter))
        fields = {field.name: field for field in self._fields(parameter)}
        try:
            value = json.loads(value, parse_float=Decimal) if isinstance(value, str) else value
        except ValueError:
            value = None
        rows = value if parameter.is_table and isinstance(value, list) else [value]
        if not all(isinstance(row, dict) for row in rows):
            shape = "a list of mappings" if parameter.is_table else "a mapping"
            raise ConfigError(
                f"The input `{parameter.name}` takes {shape} with the fields {', '.join(fields)}."
            )
        typed = [
            {
                field.name: _typed(part, field)
                for name, part in row.items()
                for field in [fields[match_name(name, fields, f"field in {parameter.name}")]]
            }
            for row in rows
        ]
        return typed if parameter.is_table else typed[0]

    def _plain_field(self, parameter: Parameter) -> Field:
        if (
            parameter.type_field
            and (structure := self.tables.get(parameter.type_name))
            and parameter.type_field in structure.fields
        ):
            return replace(structure.fields[parameter.type_field], name=parameter.name, is_key=False)
        return Field(parameter.name, _TYPES.get(parameter.letter, "CHAR"))

    def _text(self, value: Any, field: Field) -> str:
        """SOAP and native clients spell values differently, and `decode` takes a table's spelling."""
        if field.form is Form.BYTES:
            return (value if isinstance(value, bytes) else b64decode(value or "")).hex()
        text = (
            "" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value).rstrip(" \0")
        )
        return text.replace(":", "") if field.is_time else text


def _typed(value: Any, field: Field) -> Any:
    """An input as both back ends take it. SAP would cut off or round what does not fit."""
    text = ("X" if value else "") if isinstance(value, bool) or value is None else str(value)
    try:
        if field.form is Form.DATE:
            return date.fromisoformat(text) if text.strip("0- ") else "00000000"
        if field.is_time:
            return time.fromisoformat(text)
        if field.form is Form.STAMP and text.replace(".", "").isdecimal():
            field = replace(field, domain="")
        if field.column.zero_padded and text.isdecimal():
            text = text.zfill(field.length)
        spelt, excess = stored(text, field)
        if not excess:
            return _CONVERSIONS.get(field.form, str)(spelt)
    except (ValueError, ConfigError):
        pass
    raise ConfigError(f"The input `{text[:60]}` does not fit `{field.name}` ({field.column.native_type}).")


_CONVERSIONS: dict[Form, Any] = {
    **dict.fromkeys((Form.PACKED, Form.STAMP, Form.DECFLOAT), Decimal),
    Form.INTEGER: int,
    Form.FLOAT: float,
    Form.BYTES: bytes.fromhex,
}
