"""How a sync finds what changed."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from lakemark.config.mistakes import Mistake, blaming
from lakemark.config.values import Count, Duration, Names, Scalar, Settings, is_duration, parse_duration
from lakemark.selection.filter_syntax import check_filter
from lakemark.selection.mapping import parse_mapping

#: For each type, the keys that it needs and those that it also takes.
KEYS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "field": (("fields",), ("overlap", "start")),
    "any": (("fields",), ("overlap", "start")),
    "concat": (("fields",), ("overlap", "start")),
    "expression": (("sql",), ("overlap", "start")),
    "twin": (("table", "mapping", "fields"), ("combine", "filter", "overlap", "start")),
    "change_documents": ((), ("object_class", "via", "overlap", "start")),
    "request": ((), ()),
    "delta": ((), ()),
    "window": ((), ("fields", "snapshots", "overlap", "start")),
}


def _overlap(value: Any) -> Any:
    if is_duration(value):
        return parse_duration(value)
    if str(value).isdecimal():
        return int(value)
    raise ValueError("Write a duration such as 15m or, for a counter, a whole number.")


class Incremental(Settings):
    """A column's name alone is short for `{type: field, fields: [NAME]}`."""

    type: Literal[
        "field", "any", "concat", "expression", "twin", "change_documents", "request", "delta", "window"
    ] = Field(default="field", description="The kind of increment.")
    fields: Names = Field(default=(), description="The columns that hold the change time or counter.")
    sql: str | None = Field(
        default=None, description="The SQL expression whose value rises with each change."
    )
    table: str | None = Field(default=None, description="The twin table, which holds `fields`.")
    mapping: str | None = Field(
        default=None, description="The join to the twin: `VBAP-VBELN=VBAK-VBELN;...`."
    )
    combine: Literal["any", "concat"] = Field(
        default="any", description="How several fields of a twin are read."
    )
    filter: str | None = Field(default=None, description="A filter on the twin's rows.")
    object_class: str | None = Field(
        default=None,
        description="The change document object, such as VERKBELEG. Default: any that names the table.",
    )
    via: Literal["cdhdr", "cdpos"] = Field(default="cdhdr", description="`cdpos` reads CDPOS without CDHDR.")
    snapshots: bool = Field(default=True, description="Whether the windows are kept from run to run.")
    overlap: Annotated[Count | Duration, BeforeValidator(_overlap)] | None = Field(
        default=None,
        description="How far behind the watermark a run begins; a number for counters. Default: `15m`.",
    )
    start: Scalar | None = Field(default=None, description="Where the first load begins.")

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, bool | list) or (isinstance(value, str) and value.lower() in ("true", "false")):
            raise ValueError("Name one column, or write {type: any, fields: [created, changed]} for several.")
        return {"type": "field", "fields": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        needed, optional = KEYS[self.type]
        for key, field in Incremental.model_fields.items():
            if key not in ("type", *needed, *optional) and getattr(self, key) != field.default:
                takers = " or ".join(f"`{name}`" for name, keys in KEYS.items() if key in keys[0] + keys[1])
                raise Mistake(f"The type `{self.type}` does not take this key. It belongs to {takers}.", key)
        for key in needed:
            if not getattr(self, key):
                raise Mistake(f"The type `{self.type}` needs the key `{key}`.")
        if self.type == "field" and len(self.fields) > 1:
            raise Mistake(
                "The type `field` takes one column. Write `type: any` for a creation and a change time, "
                "or `type: concat` for a date and a time of day.",
                "fields",
            )
        if self.table and self.mapping:
            with blaming("mapping"):
                parse_mapping(self.mapping, self.table)
        with blaming("filter"):
            check_filter(self.filter or "")
        return self
