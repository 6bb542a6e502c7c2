"""One definition of what to read and which table it feeds."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from lakemark.config import foundry
from lakemark.config.incremental import Incremental
from lakemark.config.mistakes import Mistake, blaming
from lakemark.config.values import (
    Count,
    Duration,
    FileSize,
    Names,
    Positive,
    Settings,
    Share,
    Untyped,
    is_cron,
    is_duration,
    natural,
)
from lakemark.names import find_name
from lakemark.selection.filter_syntax import check_filter
from lakemark.selection.mapping import parse_mapping
from lakemark.selection.variables import LOAD_START_POINT, names_in

Mode = Literal["merge", "append", "snapshot"]
Aggregation = Literal["overwrite", "sum", "min", "max"]
Kind = Literal["table", "infoprovider", "bex", "slt", "extractor", "odata", "function", "data_model"]


class Join(Settings):
    """A further source table, inner-joined to those before it."""

    table: str = Field(description="The table to join.")
    mapping: str = Field(description="The conditions: `VBAP-VBELN=VBAK-VBELN;...`.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        with blaming("mapping"):
            parse_mapping(self.mapping, self.table)
        return self


class Activate(Settings):
    """The value of `when` alone is short for the mapping."""

    when: str = Field(default="auto", description="`auto` (after each load), `manual`, or cron text.")
    each: bool = Field(default=False, description="Log each waiting request on its own, not all as one.")
    workers: Positive | None = Field(
        default=None, description="Files activated at one time. Default: all cores."
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"when": value} if isinstance(value, str) else value

    @field_validator("when")
    @classmethod
    def _check_when(cls, when: str) -> str:
        if when not in ("auto", "manual") and not is_cron(when):
            raise ValueError("Write auto, manual, or cron text such as `0 2 * * *`.")
        return when


class Retention(Settings):
    """One duration sets both. Requests that a consumer has not fetched stay."""

    versions: Duration = Field(
        default=timedelta(days=7), description="How long old versions of the table stay."
    )
    log: Duration | None = Field(
        default=None, description="How long the change log stays. Default: for ever."
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"versions": value, "log": value} if isinstance(value, str | timedelta) else value


class Retry(Settings):
    """What follows a resource shortage or a passing fault."""

    count: Count = Field(default=1, description="How often the run is tried again.")
    delay: Annotated[float, Field(ge=0, le=86400)] = Field(
        default=5, description="Seconds between two tries."
    )


class FileFormat(Settings):
    """What is not set is found from the file."""

    separator: str | None = Field(default=None, description="The sign between fields, or `tab`.")
    decimal: str | None = Field(default=None, description="The decimal mark: `.` or `,`.")
    thousands: str | None = Field(default=None, description="The sign between groups of digits.")
    date_format: str | None = Field(
        default=None, description="How dates are written: `DD/MM/YYYY` or `%d/%m/%Y`."
    )
    encoding: str | None = Field(default=None, description="The text encoding, such as cp1252.")
    skip_rows: Count | None = Field(default=None, description="Rows above the header.")
    short_rows: bool | None = Field(
        default=None, description="Whether a row may leave out its last values. Default: between tabs."
    )
    totals: bool | None = Field(
        default=None,
        description="Whether a last row that looks like totals is left out. Default: if it adds up.",
    )
    sheet: Annotated[str | int, BeforeValidator(natural)] | None = Field(
        default=None, description="The sheet of a workbook, by name or number."
    )
    min_age: Duration | None = Field(
        default=None, description="Files changed more recently wait for a later run."
    )

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str) -> str:
        if separator in ("tab", r"\t"):
            return "\t"
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise ValueError("Write one ASCII character, or `tab`.")
        return separator

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.decimal not in (None, ".", ","):
            raise Mistake('Write "." or ",".', "decimal")
        if self.thousands is not None and self.thousands not in {"", ".", ",", " ", "'"} - {self.decimal}:
            raise Mistake('Write ".", ",", " " or "\'", other than the decimal mark.', "thousands")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise Mistake("There is no such encoding. Write one like utf-16 or cp1252.", "encoding") from None
        return self


class Bex(Settings):
    """Splits a large BEx query by generated filters."""

    paging: bool = Field(default=False, description="Whether to split the query.")
    member_limit: Annotated[int, Field(ge=2)] = Field(
        default=200, description="Characteristics with more members are not used for splitting."
    )


def _formula(value: Any) -> Any:
    return value if isinstance(value, str | dict | list) else "NULL" if value is None else str(value)


def _deletes(value: Any) -> Any:
    if value not in ("always", "never") and not is_duration(value):
        raise ValueError("Write always, never, or a duration such as 24h.")
    return value


def _stamp(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) == 2 and value[0] != value[1]:
        return value
    return foundry.switch(value)


Formula = Annotated[
    str, BeforeValidator(_formula), WithJsonSchema({"type": ["string", "number", "boolean", "null"]})
]


class SyncConfig(Settings):
    """What to read, and which table it feeds."""

    source: str = Field(description="A name under `sources`, or `lake` for another table of this lake.")
    object: str | None = Field(
        default=None, description="The table, view, file pattern or SAP object to read."
    )
    query: str | None = Field(
        default=None, description="SQL in place of `object`. It may hold `%variables%`."
    )
    join: tuple[Join, ...] = Field(default=(), description="Further source tables, inner-joined to `object`.")
    table: str | None = Field(
        default=None,
        description="The target. Where several syncs feed one, rows carry `_sync`. Default: the sync's name.",
    )
    key: Names | None = Field(default=None, description="The key columns. Default: the source's primary key.")
    mode: Mode | None = Field(
        default=None,
        description="How rows reach the table. Default: `merge` with a key; else `append` for files, lake "
        "tables and incremental syncs; else `snapshot`.",
    )
    incremental: Incremental | None = Field(
        default=None, description="How changes are found. Default: every run reads everything."
    )
    filter: str | None = Field(
        default=None, description="Which rows to read, such as `PRICE=500:650;CUSTOMER=A,B`."
    )
    drop_columns: Names = Field(default=(), description="Columns that are never read from the source.")
    protect: dict[str, Literal["mask", "hash", "encrypt"]] = Field(
        default={},
        description="Columns to protect before any write. `hash` is HMAC-SHA256, equal across tables, and "
        "the only one allowed on a key. `hash` and `encrypt` need `protect_key`.",
    )
    types: dict[str, str] = Field(default={}, description="Types that replace the source's: `decimal(15,2)`.")
    columns: dict[str, Formula] = Field(
        default={}, description="Computed columns as SQL: constants, formulas, look-ups in lake tables."
    )
    measures: dict[str, Aggregation] | None = Field(
        default=None,
        description="How records of one key are folded. `overwrite` and `sum` are negated in before and "
        "reverse images. Default: SAP amounts and quantities.",
    )
    record_mode: str | None = Field(
        default=None, description="The source column that holds N, X, D, R, A or blank."
    )
    deleted_when: str | None = Field(
        default=None, description="An SQL condition that marks a source row as deleted. NULL means live."
    )
    keep_when: str | None = Field(
        default=None,
        description="An SQL condition for rows that are never deleted by inference, such as archived ones.",
    )
    deletes: Annotated[Literal["always", "never"] | Duration, BeforeValidator(_deletes)] | None = Field(
        default=None,
        description="How often keys are compared to find vanished rows. Default: for database and SAP "
        "tables `24h`, or every run that reads all rows; otherwise `never`.",
    )
    max_deleted: Share = Field(
        default=0.5,
        description="The share of a table that one run may delete without `--allow-deletes`. Under 100 rows, "
        "any share short of all.",
    )
    activate: Activate = Field(
        default_factory=Activate.model_construct, description="When loaded requests are activated."
    )
    retention: Retention = Field(
        default_factory=Retention.model_construct, description="How long history is kept."
    )
    on_empty: Literal["fail", "keep", "clear"] = Field(
        default="fail", description="What to do when a full read finds no rows while the table has some."
    )
    replace: Literal["own", "table"] = Field(
        default="own", description="What a snapshot replaces: this sync's rows, or all rows."
    )
    bad_values: Literal["fail", "nullify", "divert"] = Field(
        default="fail",
        description="What to do with an unparsable date or number. `divert` fills the error stack.",
    )
    stamp: Annotated[bool | tuple[str, str], BeforeValidator(_stamp)] = Field(
        default=False, description="Add `_synced_at` and `_row_number`, or the same under two other names."
    )
    page_size: Positive | None = Field(default=None, description="Rows per fetch. Default: 50,000 for SAP.")
    retry: Retry = Field(
        default_factory=Retry.model_construct, description="Retries after a shortage or a passing fault."
    )
    resource_check: Literal["every_page", "first_page", "never"] = Field(
        default="every_page", description="When the source's load is checked."
    )
    max_rows_per_run: Positive | None = Field(
        default=None, description="Stop near this many rows. The next run goes on."
    )
    max_file_size: FileSize | None = Field(default=None, description="The largest file to write.")
    format: FileFormat = Field(
        default_factory=FileFormat.model_construct, description="How the source's files are read."
    )
    schedule: str | None = Field(
        default=None, description="When `serve` runs the sync: cron text or a duration."
    )
    after: Names = Field(
        default=(),
        description="Syncs that must succeed first. A lake source also runs after its table's feeders.",
    )
    on_failure: str | None = Field(
        default=None, repr=False, description="A command or webhook to call when a run fails."
    )
    max_lag: Duration | None = Field(default=None, description="The lag at which `status --check` fails.")
    log: Literal["info", "debug", "trace"] = Field(
        default="info", description="`debug` logs statements and calls, `trace` also pages."
    )
    kind: Kind = Field(
        default="table", description="The kind of object. Databases have `table` and `data_model`."
    )
    context: str | None = Field(default=None, description="A name under the SAP source's `contexts`.")
    inputs: Untyped = Field(default={}, description="A function's parameters.")
    output: str | None = Field(default=None, description="Which of a function's tables to keep.")
    depth: Positive = Field(default=1, description="How many links a data model follows.")
    compressed: bool = Field(default=True, description="Compressed transfer for SLT and extractors.")
    bex: Bex = Field(default_factory=Bex.model_construct, description="Paging of a BEx query.")
    reload: bool = Field(
        default=False, description="Make every run a full reload that keeps the new watermark."
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        return foundry.translate_sync(value) if foundry.is_definition(value) else value

    @field_validator("schedule")
    @classmethod
    def _check_schedule(cls, schedule: str) -> str:
        if not (is_duration(schedule) or is_cron(schedule)):
            raise ValueError("Write a duration such as 15m, or cron text such as `0 2 * * *`.")
        return schedule

    @model_validator(mode="after")
    def _check_reading(self) -> Self:
        if self.object and self.query:
            raise Mistake("A sync reads an `object` or a `query`, not both. Remove one.", "query")
        if self.join and self.query:
            raise Mistake("`join` goes with `object`. Write the join into the query.", "join")
        if self.incremental and self.kind in ("bex", "function", "data_model"):
            raise Mistake(f"The kind `{self.kind}` is always read in full. Remove this key.", "incremental")
        windowed = self.incremental is not None and self.incremental.type == "window"
        if windowed != bool(self.query and LOAD_START_POINT in names_in(self.query)):
            raise Mistake(
                "`incremental: {type: window}` and a `query` with %loadstartpoint% need each other.",
                "incremental" if windowed else "query",
            )
        with blaming("filter"):
            check_filter(self.filter or "")
        return self

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        if self.key == () and self.mode == "merge":
            raise Mistake("The mode `merge` needs a key. Name its columns.", "key")
        for column in self.key or ():
            if find_name(column, self.drop_columns) and not find_name(column, self.columns):
                raise Mistake(f"`{column}` is part of the key, so it cannot be dropped.", "drop_columns")
            if (name := find_name(column, self.protect)) and self.protect[name] != "hash":
                raise Mistake(
                    f"`{column}` is part of the key, where only `hash` is allowed.", "protect", name
                )
            if name := find_name(column, self.measures or ()):
                raise Mistake(f"`{column}` is part of the key, so it cannot be a measure.", "measures", name)
        return self
