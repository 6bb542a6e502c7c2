"""Reading a table at one entry: its rows, its changes, and what it held earlier."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.keys import key_at
from lakemark.columns.sql import quote
from lakemark.columns.texts import parse_texts
from lakemark.columns.types import conform
from lakemark.errors import ConfigError, Refused
from lakemark.frozen import frozen
from lakemark.lake.entry import DataFile, Entry
from lakemark.lake.ledger import Ledger
from lakemark.lake.parquet import stream_files
from lakemark.lake.scans import Scans, scanning
from lakemark.names import match_name
from lakemark.store.draft import lake_faults
from lakemark.store.unkeyed import file_schema

Wanted = Mapping[str, Any] | None


@frozen
class Views:
    ledger: Ledger
    entry: Entry

    @property
    def image_schema(self) -> pa.Schema:
        layout = self.entry.layout
        return (
            layout.log_schema
            if layout.key
            else pa.schema([*own.LOG_FIELDS, *(f for f in layout.schema if f.name != own.MODE)])
        )

    def rows(self, wanted: Wanted = None) -> pa.RecordBatchReader:
        return self._stream(self.entry.files, self.entry.layout.schema, self._typed(wanted))

    def inbound(self, wanted: Wanted = None) -> pa.RecordBatchReader:
        return self._stream(self.entry.inbound, self.image_schema, self._typed(wanted))

    def changes(self, after: int | None, wanted: Wanted = None) -> pa.RecordBatchReader:
        """In a table without a key, every appended row is a new image."""
        entry = self.entry
        if after and 0 < after < entry.baseline:
            raise self._forgotten(f"The changes after request {after}")
        files = [file for file in self._images if file.requests[1] > (after or 0)]
        images = self._tables(files, self.image_schema, self._typed(wanted))

        def later(rows: pa.Table) -> pa.Table:
            rows = rows.set_column(2, own.MODE, rows[own.MODE].fill_null(own.NEW))
            return rows.filter(pc.greater(rows[own.REQUEST], after or 0))

        return _reader(self.image_schema, map(later, images))

    def request_at(self, moment: int | datetime) -> int:
        if isinstance(moment, int):
            request = moment
        else:
            try:
                moment = datetime.fromisoformat(str(moment))
            except ValueError:
                raise ConfigError(
                    f"`{moment}` is no time.", "Give a request number or an ISO time."
                ) from None
            moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            requests = self.ledger.history(self.entry).requests
            request = max((each.info.request for each in requests if each.info.at <= moment), default=0)
        if request < self.entry.baseline:
            raise self._forgotten(f"The rows as of {moment}")
        return request

    def as_of(self, moment: int | datetime, wanted: Wanted = None) -> pa.RecordBatchReader:
        return self._query(
            self.as_of_sql("images", str(self.request_at(moment))), self.entry.layout.schema, wanted
        )

    def versions(self, wanted: Wanted = None) -> pa.RecordBatchReader:
        times = [pa.field(name, pa.timestamp("us", "UTC")) for name in (own.VALID_FROM, own.VALID_TO)]
        schema = pa.schema([*self.entry.layout.schema, own.LOG_FIELDS[0], *times])
        order = ", ".join([*map(quote, self.entry.layout.key), own.REQUEST])
        return self._query(f"{self.versions_sql('images', 'requests')} ORDER BY {order}", schema, wanted)

    def add_history(self, scans: Scans, images: str, requests: str, values: Mapping[str, pa.Array]) -> None:
        """The two tables that `as_of_sql` and `versions_sql` read."""
        layout = self.entry.layout
        scans.add(
            images,
            self._may_hold(self._images, values),
            layout.log_schema if layout.key else file_schema(layout),
        )
        scans.connection.register(requests, self._requests_table())

    def _requests_table(self) -> pa.Table:
        requests = [request.info for request in self.ledger.history(self.entry).requests]
        schema = pa.schema({"request": pa.int64(), "made": pa.timestamp("us", "UTC")})
        return pa.table([[info.request for info in requests], [info.at for info in requests]], schema)

    def as_of_sql(self, images: str, request: str) -> str:
        layout = self.entry.layout
        sql = f"SELECT {self._listed} FROM {images} WHERE {own.REQUEST} <= {request}"
        if not layout.key:
            return sql
        latest = (
            f"row_number() OVER (PARTITION BY {self._key} ORDER BY {own.REQUEST} DESC, {own.RECORD} DESC) = 1"
        )
        return f"{sql} QUALIFY {latest} AND {own.MODE} IN ('{own.NEW}', '{own.AFTER}')"

    def versions_sql(self, images: str, requests: str) -> str:
        timed = f"(SELECT request AS {own.REQUEST}, made AS {own.VALID_FROM} FROM {requests})"
        start = f"SELECT {self._listed}, {own.REQUEST}, {own.VALID_FROM}"
        joined = f"FROM {images} LEFT JOIN {timed} USING ({own.REQUEST})"
        if not self.entry.layout.key:
            return f"{start}, NULL::TIMESTAMPTZ AS {own.VALID_TO} {joined}"
        ends = f"lead({own.VALID_FROM}) OVER (PARTITION BY {self._key} ORDER BY {own.REQUEST}, {own.RECORD})"
        return (
            f"{start}, {ends} AS {own.VALID_TO} {joined} QUALIFY {own.MODE} IN ('{own.NEW}', '{own.AFTER}')"
        )

    @property
    def _images(self) -> tuple[DataFile, ...]:
        return self.entry.log if self.entry.layout.key else self.entry.files

    @property
    def _listed(self) -> str:
        return ", ".join(map(quote, self.entry.layout.schema.names))

    @property
    def _key(self) -> str:
        return ", ".join(map(quote, self.entry.layout.key))

    def _query(self, sql: str, schema: pa.Schema, wanted: Wanted) -> pa.RecordBatchReader:
        values = self._typed(wanted)

        def tables() -> Iterator[pa.Table]:
            with scanning(self.ledger.storage) as scans:
                self.add_history(scans, "all_images", "requests", values)
                scans.connection.register("wanted", pa.table(values or {"all": [True]}))
                chosen = " AND ".join(f"{name} = (SELECT {name} FROM wanted)" for name in map(quote, values))
                query = f"WITH images AS (FROM all_images WHERE {chosen or 'true'}) {sql}"
                for batch in scans.connection.sql(query).to_arrow_reader(65_536):
                    yield conform(pa.table(batch), schema)

        return _reader(schema, tables())

    def _typed(self, wanted: Wanted) -> dict[str, pa.Array]:
        schema, values = self.entry.layout.schema, {}
        for given, value in (wanted or {}).items():
            name = match_name(given, schema.names, f"column in {self.ledger.table}")
            values[name] = parse_texts(pa.array([value]), schema.field(name).type)
            if values[name].null_count:
                raise ConfigError(f"`{value}` is not a value of `{name}`.", "Write it as the table shows it.")
        return values

    def _stream(
        self, files: Sequence[DataFile], schema: pa.Schema, values: Mapping[str, pa.Array]
    ) -> pa.RecordBatchReader:
        return _reader(schema, self._tables(files, schema, values))

    def _tables(
        self, files: Sequence[DataFile], schema: pa.Schema, values: Mapping[str, pa.Array]
    ) -> Iterator[pa.Table]:
        storage = self.ledger.storage
        if values:
            # Look at the wanted columns alone before reading a whole file.
            narrow = pa.schema([schema.field(name) for name in values])
            files = self._may_hold(files, values)
            probed = zip(files, stream_files(storage, files, narrow), strict=True)
            files = [file for file, rows in probed if len(_having(rows, values))]
        with lake_faults(storage):
            yield from (_having(rows, values) for rows in stream_files(storage, files, schema))

    def _may_hold(self, files: Sequence[DataFile], values: Mapping[str, pa.Array]) -> Sequence[DataFile]:
        names = self.entry.layout.key
        if not names or not set(names) <= set(values):
            return files
        key = key_at(pa.table(values), names, 0)
        return [file for file in files if not file.low or file.low <= key <= file.high]

    def _forgotten(self, what: str) -> Refused:
        return Refused(
            f"{what} are no longer known: "
            f"the history of `{self.ledger.table}` begins at request {self.entry.baseline}.",
            "Read the table itself, and go on from its latest request.",
        )


def _having(rows: pa.Table, values: Mapping[str, pa.Array]) -> pa.Table:
    for name, value in values.items():
        rows = rows.filter(pc.equal(rows[name], value[0]))
    return rows


def _reader(schema: pa.Schema, tables: Iterable[pa.Table]) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_batches(
        schema, (batch for rows in tables for batch in rows.to_batches())
    )
