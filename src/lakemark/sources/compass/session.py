"""Objects and queries as statements for Compass."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, time, tzinfo
from functools import cached_property
from typing import Any

import pyarrow as pa

from lakemark.columns.types import parse_type
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.names import find_name
from lakemark.selection.relations import Column, Description, Relation
from lakemark.selection.tree import EVERYTHING, Read, Value
from lakemark.selection.variables import LOAD_START_POINT, bind
from lakemark.sources.compass.catalog import Metadata, metadata_of
from lakemark.sources.compass.deletes import Deletes
from lakemark.sources.compass.dialect import (
    LAST_MODIFIED,
    MOMENT,
    CompassDialect,
    arrow_type,
    to_milliseconds,
)
from lakemark.sources.compass.jobs import MAX_PAGE_ROWS, Job, QueryFailed
from lakemark.sources.compass.reading import RECORD_MODE, ResultReader
from lakemark.sources.compass.tenant import Tenant
from lakemark.sources.protocol import Clock, Reader, Session
from lakemark.sources.sql.dialect import enclosed

#: A page may hold 10 MB, which wider rows than these would exceed. It is then halved.
_PAGE_ROWS = 25_000
#: Infor does not document which field of a job's column holds its type.
_TYPE_FIELDS = ("datatype", "typename", "columntype", "type")


@frozen
class _Known:
    description: Description
    deletes: Deletes | None = None
    #: A query that Compass does not take as a subquery has to be run to learn its columns.
    job: Job | None = None


class CompassSession(Session):
    can_sort = True

    def __init__(self, tenant: Tenant, sync: SyncConfig, zone: tzinfo | None, has_watermark: bool) -> None:
        self._tenant, self._sync, self._zone, self._has_watermark = tenant, sync, zone or UTC, has_watermark
        self._dialect = CompassDialect(self._from_clause)
        self._known: dict[str, _Known] = {}
        self._jobs: list[Job] = []
        # A watermark brings deletes as variations. Absence says less: archived records are absent too.
        self.shows_deletes = (
            not sync.incremental
            or sync.incremental.type in ("twin", "change_documents")
            or (bool(sync.query) and sync.incremental.type != "window")
        )

    def describe(self, relation: Relation) -> Description:
        return replace(self._know(relation).description, relation=relation)

    def describe_expression(self, relation: Relation, sql: str) -> Column:
        if LAST_MODIFIED.fullmatch(sql) and relation.object:
            return _last_modified(sql)
        [column] = self._probe(f"{enclosed(sql)} AS lakemark_value", relation, Metadata())
        return replace(column, name=sql, expression=sql)

    def clock(self) -> Clock:
        return self._clock

    @cached_property
    def _clock(self) -> Clock:
        # Any reply shows Infor's time, on which the end of a window must rest.
        self._tenant.call("status", "GET", "compass/v2/ping")
        return Clock(self._tenant.http.now())

    def reader(self, read: Read) -> Reader:
        return self._reader(read)

    def explain(self, read: Read) -> str:
        return self._reader(read).job.sql

    def close(self) -> None:
        for job in self._jobs:
            job.cancel()
        self._tenant.http.close()

    def _reader(self, read: Read) -> ResultReader:
        known, size = self._know(read.relation), min(self._sync.page_size or _PAGE_ROWS, MAX_PAGE_ROWS)
        wanted = tuple(column.name for column in read.columns)
        offered = tuple(column.name for column in known.description.columns)
        if read.relation.query and not (read.order_by or any(column.expression for column in read.columns)):
            sql = self._bound(read.relation)
            asks_all = read.where == EVERYTHING and read.limit is None and set(wanted) == set(offered)
            if asks_all or known.job:
                job = known.job if known.job and known.job.sql == sql else self._job(sql)
                return ResultReader(job, offered, wanted, size, rest=read.where, limit=read.limit)
        flag = known.deletes.flag if known.deletes and RECORD_MODE in wanted else None
        selected = [column for column in read.columns if not (flag and column.name == RECORD_MODE)]
        if flag and flag.column not in wanted:
            selected.append(known.description.column(flag.column))
        read = replace(read, columns=tuple(selected))
        if known.deletes and flag and self._has_watermark:
            read = known.deletes.widened(read, self._dialect)
        # A read that would not see which rows are deleted gets none, unless it seeks the highest value.
        blind = known.deletes and not (flag or read.descending)
        dialect = CompassDialect(self._live_rows) if blind else self._dialect
        job = self._job(dialect.select(read))
        return ResultReader(job, tuple(column.name for column in read.columns), wanted, size, flag)

    def _know(self, relation: Relation) -> _Known:
        if relation.joins:
            raise ConfigError("A Compass sync takes no `join`.", "Write the join as a `query`.")
        # The values of a query's variables do not change its columns.
        name = relation.query or relation.object or ""
        if name not in self._known:
            self._known[name] = self._query(relation) if relation.query else self._object(relation)
        return self._known[name]

    def _query(self, relation: Relation) -> _Known:
        # A window that starts at the end of time costs nothing, even where the query has to be run.
        values = dict(relation.variables)
        if (start := values.get(LOAD_START_POINT)) is not None:
            values[LOAD_START_POINT] = date.max if isinstance(start, date) else 2**63 - 1
        empty = replace(relation, variables=tuple(values.items()))
        try:
            return _Known(Description(relation, self._probe("*", empty, Metadata())))
        except QueryFailed:
            job = self._job(self._bound(empty)).finish()
            return _Known(Description(relation, self._columns(job, Metadata())), job=job)

    def _object(self, relation: Relation) -> _Known:
        sync, metadata = self._sync, metadata_of(self._tenant, relation.object or "")
        columns = self._probe("*", relation, metadata)
        names = [column.name for column in columns]
        key = tuple(find_name(name, names) or "" for name in metadata.identifiers)
        key = key if all(key) else ()
        named = filter(LAST_MODIFIED.fullmatch, sync.incremental.fields if sync.incremental else ())
        usual = "infor.lastModified" if find_name("lastModified", names) else "lastModified"
        columns += (_last_modified(next(named, usual)),)
        merges = sync.mode == "merge" or (sync.mode is None and bool(key if sync.key is None else sync.key))
        flag = metadata.delete_flag
        flagged = flag and find_name(flag.column, names)
        if flag and flagged and sync.incremental and merges and not sync.record_mode:
            columns += (Column(RECORD_MODE, pa.string(), hidden=True),)
            description = Description(relation, columns, key, RECORD_MODE)
            now = self._clock.now.astimezone(self._zone)
            deletes = Deletes(sync, description, replace(flag, column=flagged), metadata.variation, now)
            self.shows_deletes = self.shows_deletes or not deletes.all_come
            return _Known(description, deletes)
        return _Known(Description(relation, columns, key))

    def _probe(self, outputs: str, relation: Relation, metadata: Metadata) -> tuple[Column, ...]:
        job = self._job(f"SELECT {outputs} FROM {self._from_clause(relation)} WHERE 1 = 0")
        return self._columns(job.finish(), metadata)

    def _columns(self, job: Job, metadata: Metadata) -> tuple[Column, ...]:
        if not job.columns:
            raise QueryFailed("Compass finished the query without naming its columns.", "Check the query.")
        [(name, count)] = Counter(column["name"].casefold() for column in job.columns).most_common(1)
        if count > 1:
            raise ConfigError(f"The query returns {count} columns named `{name}`.", "Rename them with AS.")
        return tuple(self._column(column, metadata) for column in job.columns)

    def _column(self, stated: dict[str, Any], metadata: Metadata) -> Column:
        name = stated["name"]
        texts = {
            key.casefold().replace("_", ""): text for key, text in stated.items() if isinstance(text, str)
        }
        native = next(filter(None, map(texts.get, _TYPE_FIELDS)), metadata.types.get(name.casefold(), ""))
        # Every value arrives as text, so the sync's own type can be parsed from it with no type in between.
        chosen = find_name(name, self._sync.types)
        if chosen and native.casefold() in ("", "decimal", "numeric", "number"):
            return Column(name, parse_type(self._sync.types[chosen]), native)
        return Column(name, arrow_type(native), native)

    def _job(self, sql: str) -> Job:
        self._jobs.append(Job(self._tenant, sql))
        return self._jobs[-1]

    def _from_clause(self, relation: Relation) -> str:
        if relation.query:
            return f"{enclosed(self._bound(relation))} lakemark_query"
        if self._sync.incremental is None:
            return self._live_rows(relation)
        return f"infor.includedeleted({self._dialect.text(relation.object or '')})"

    def _live_rows(self, relation: Relation) -> str:
        return self._dialect.quote(relation.object or "")

    def _bound(self, relation: Relation) -> str:
        values: dict[str, Value] = dict(relation.variables)
        # `infor.lastModified` is compared only with a full time in milliseconds.
        if isinstance(start := values.get(LOAD_START_POINT), date):
            moment = start if isinstance(start, datetime) else datetime.combine(start, time())
            values[LOAD_START_POINT] = to_milliseconds(moment)
        return bind((relation.query or "").strip().rstrip(";"), values, self._dialect.literal)


def _last_modified(name: str) -> Column:
    """When a variation reached the lake. It is not stored, since a payload sent twice is no change."""
    return Column(name, MOMENT, "timestamp", nullable=False, hidden=True, expression="infor.lastModified()")
