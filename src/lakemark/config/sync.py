"""One definition of what to read and which table it feeds."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from lakemark.config.values import Duration, FileSize, Names, Settings, Share

Mode = Literal["merge", "append", "snapshot"]
Aggregation = Literal["overwrite", "sum", "min", "max"]
Kind = Literal["table", "infoprovider", "bex", "slt", "extractor", "odata", "function", "data_model"]
Scalar = bool | int | Decimal | datetime | date | str


class Incremental(Settings):
    type: Literal[
        "field", "any", "concat", "expression", "twin", "change_documents", "request", "delta", "window"
    ] = "field"
    fields: Names = ()
    sql: str | None = None
    table: str | None = None
    mapping: str | None = None
    combine: Literal["any", "concat"] = "any"
    filter: str | None = None
    object_class: str | None = None
    via: Literal["cdhdr", "cdpos"] = "cdhdr"
    snapshots: bool = True
    overlap: Annotated[int, Field(ge=0)] | Duration | None = None
    start: Scalar | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_field_name(cls, value: Any) -> Any:
        return {"type": "field", "fields": [value]} if isinstance(value, str) else value


class Join(Settings):
    table: str
    mapping: str


class Activate(Settings):
    when: str = "auto"
    each: bool = False
    workers: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: Any) -> Any:
        return {"when": value} if isinstance(value, str) else value


class Retention(Settings):
    versions: Duration = timedelta(days=7)
    log: Duration | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_duration(cls, value: Any) -> Any:
        return {"versions": value, "log": value} if isinstance(value, str | timedelta) else value


class Retry(Settings):
    count: Annotated[int, Field(ge=0)] = 1
    delay: Annotated[float, Field(ge=0)] = 5


class FileFormat(Settings):
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    skip_rows: Annotated[int, Field(ge=0)] | None = None
    sheet: str | int | None = None
    min_age: Duration | None = None


class Bex(Settings):
    paging: bool = False
    member_limit: Annotated[int, Field(ge=2)] = 200


def _formula(value: Any) -> Any:
    return value if isinstance(value, str | dict | list) else "NULL" if value is None else str(value)


class SyncConfig(Settings):
    source: str
    object: str | None = None
    query: str | None = None
    join: tuple[Join, ...] = ()
    table: str | None = None
    key: Names | None = None
    mode: Mode | None = None
    incremental: Incremental | None = None
    filter: str | None = None
    drop_columns: Names = ()
    protect: dict[str, Literal["mask", "hash", "encrypt"]] = {}
    types: dict[str, str] = {}
    columns: dict[str, Annotated[str, BeforeValidator(_formula)]] = {}
    measures: dict[str, Aggregation] | None = None
    record_mode: str | None = None
    deleted_when: str | None = None
    keep_when: str | None = None
    deletes: Literal["always", "never"] | Duration | None = None
    max_deleted: Share = 0.5
    activate: Activate = Field(default_factory=Activate)
    retention: Retention = Field(default_factory=Retention)
    on_empty: Literal["fail", "keep", "clear"] = "fail"
    replace: Literal["own", "table"] = "own"
    bad_values: Literal["fail", "nullify", "divert"] = "fail"
    stamp: bool | tuple[str, str] = False
    page_size: Annotated[int, Field(ge=1)] | None = None
    retry: Retry = Field(default_factory=Retry)
    resource_check: Literal["every_page", "first_page", "never"] = "every_page"
    max_rows_per_run: Annotated[int, Field(ge=1)] | None = None
    max_file_size: FileSize | None = None
    format: FileFormat = Field(default_factory=FileFormat)
    schedule: str | None = None
    after: Names = ()
    on_failure: str | None = None
    max_lag: Duration | None = None
    log: Literal["info", "debug", "trace"] = "info"
    kind: Kind = "table"
    context: str | None = None
    inputs: dict[str, Any] = {}
    output: str | None = None
    depth: Annotated[int, Field(ge=1)] = 1
    compressed: bool = True
    bex: Bex = Field(default_factory=Bex)
    reload: bool = False
