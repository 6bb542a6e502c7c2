"""The kinds `slt`, `extractor` and `odata`."""

from contextlib import closing
from dataclasses import replace
from datetime import UTC
from urllib.parse import unquote
from zoneinfo import ZoneInfo

import pyarrow as pa

from lakemark.columns.types import is_number
from lakemark.config.sources import SapConfig
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError
from lakemark.selection.relations import Column, Description, Relation
from lakemark.selection.tree import EVERYTHING, Predicate, Read, all_of, columns_in
from lakemark.sources.protocol import Clock, Delta, Memory, Part, Position, Reader, Session, SourceObject
from lakemark.sources.sap.odata.catalogue import find_set, list_sets
from lakemark.sources.sap.odata.delta import Changes, token_in
from lakemark.sources.sap.odata.feed import BeforePage, Feed
from lakemark.sources.sap.odata.filters import Filter, split
from lakemark.sources.sap.odata.gateway import Gateway
from lakemark.sources.sap.odata.metadata import EntitySet
from lakemark.sources.sap.odata.record_modes import CANCEL_FLAG, CONTROL_FIELDS, RECORD_MODE
from lakemark.sources.sap.odata.scan import Scan, steps_by_key
from lakemark.sources.strays import can_delete_strays, fixed_filter, split_by_key, terms_of

_PAGE_ROWS = 50_000
#: JSON names the field with every value, so 50,000 rows of a wide table would be hundreds of megabytes.
_PAGE_VALUES = 1_000_000


def odata_objects(config: SapConfig, pattern: str | None, kind: str | None) -> list[SourceObject]:
    gateway = Gateway.of(config)
    with closing(gateway.http):
        return list_sets(gateway, pattern, kind or "odata")


class ODataSession(Session):
    max_keys = 40

    def __init__(
        self, config: SapConfig, sync: SyncConfig, memory: Memory, before_page: BeforePage | None = None
    ) -> None:
        if sync.incremental and sync.incremental.type in ("change_documents", "request"):
            raise ConfigError(
                f"The increment `{sync.incremental.type}` does not apply to the kind `{sync.kind}`.",
                "Write `incremental: {type: delta}`, or name a watermark column.",
            )
        self._sync, self._before_page = sync, before_page
        self._zone = ZoneInfo(config.time_zone) if config.time_zone else UTC
        self._gateway = Gateway.of(config, sync.compressed)
        self._hints = {column.hint for column in memory.columns}
        self._sets: dict[str, EntitySet] = {}
        self._tracks = sync.incremental is not None and sync.incremental.type == "delta"
        # A delta reports its own deletes.
        self.shows_deletes = not self._tracks

    def describe(self, relation: Relation) -> Description:
        declared = self._set(relation)
        folded = self._merges(declared) and self._sync.record_mode is None
        columns = [
            replace(each.column, hidden=True, is_measure=False)
            if folded and each.name in CONTROL_FIELDS
            else each.column
            for each in declared.properties.values()
        ]
        columns[0] = replace(columns[0], hint=f"{self._hint(relation)}{declared.path}")
        # An appended tombstone has no field of its own to show what it is.
        if self._tracks and (folded or not declared.is_queue):
            columns.append(Column(RECORD_MODE, pa.string(), hidden=folded, label="Record mode"))
        record_mode = RECORD_MODE if self._tracks and folded else None
        return Description(relation, tuple(columns), _merge_key(declared), record_mode)

    def clock(self) -> Clock:
        # SAP's time is known from its first reply.
        self._set(Relation(self._sync.object))
        return Clock(self._gateway.http.now(), self._zone)

    def reader(self, read: Read) -> Reader:
        return self._scan(read)

    def delta(self, read: Read, position: Position) -> Delta:
        changes = self._changes(read, position)
        link = position.get("delta")
        return Delta(
            (Part(changes, changes.feed.entity_set.name),),
            complete=not link and not position.get("next"),
            repeatable=False,
            watermark=token_in(link) if link else "first load under way",
        )

    def explain(self, read: Read) -> str:
        reader = self._changes(read, {}) if self._tracks else self._scan(read)
        return f"GET {unquote(reader.first_link())}{' with change tracking' if self._tracks else ''}"

    def close(self) -> None:
        self._gateway.http.close()

    def _set(self, relation: Relation) -> EntitySet:
        if relation.object is None or relation.joins:
            raise ConfigError(
                f"A sync of kind `{self._sync.kind}` takes neither `query` nor `join`.",
                "Name one entity set, SLT table or extractor as `object`.",
            )
        if relation.object not in self._sets:
            # Where the last run found it saves searching the catalogue again.
            prefix = self._hint(relation)
            known = [hint.removeprefix(prefix) for hint in self._hints if hint.startswith(prefix)]
            name = known[0] if known else relation.object
            self._sets[relation.object] = find_set(self._gateway, name, self._sync.context)
        return self._sets[relation.object]

    def _hint(self, relation: Relation) -> str:
        return f"{relation.object} in {self._sync.context} at "

    def _merges(self, declared: EntitySet) -> bool:
        key = _merge_key(declared) if self._sync.key is None else self._sync.key
        return self._sync.mode == "merge" or (self._sync.mode is None and bool(key))

    def _scan(self, read: Read) -> Scan:
        declared = self._set(read.relation)
        order = tuple(column.name for column in read.order_by)
        dropped = {name.casefold() for name in self._sync.drop_columns}
        by_key = (
            steps_by_key(declared)
            and order == declared.key[: len(order)]
            and not read.descending
            and not any(name.casefold() in dropped for name in declared.key)
        )
        return Scan(
            self._feed(read, split(read.where, declared), declared.key if by_key else ()), read, by_key
        )

    def _changes(self, read: Read, position: Position) -> Changes:
        declared, sync = self._set(read.relation), self._sync
        merges, description = self._merges(declared), self.describe(read.relation)
        fixed = fixed_filter(sync, description)
        deletes_strays = merges and can_delete_strays(sync, description)
        on_key, breakable = split_by_key(fixed, description.key)
        may_keep_strays = sync.deletes == "never" or "sum" in (sync.measures or {}).values()
        if merges and breakable != EVERYTHING and not (deletes_strays or may_keep_strays):
            raise ConfigError(
                f"`key` is not the key of {declared.name}, so a delta cannot tell a row that has left the "
                "`filter` from another with the same key outside it.",
                "Remove `key` or `filter`, or set `deletes: never` if the filtered columns never change.",
            )
        # Only V4 promises a tombstone for a row that leaves the filter, so otherwise its changes must come.
        is_silent = deletes_strays and sync.deletes != "never" and (declared.is_queue or not declared.v4)
        asked = on_key if is_silent else fixed
        # A subscription keeps the filter that it began with, so conditions that move with the date stay here.
        pushed = split(asked, declared)
        kept = (term for term in terms_of(read.where) if term not in terms_of(asked))
        wanted = Filter(pushed.text, all_of(pushed.rest, *kept))
        # Only a load that is read to its end shows which of the rows already stored are gone.
        reloads = position.get("restart") or (self._hints and not position)
        return Changes(
            self._feed(read, wanted, (*CONTROL_FIELDS, CANCEL_FLAG) if declared.is_queue else declared.key),
            tuple(column.name for column in read.columns),
            dict(position),
            max_rows=None if reloads else sync.max_rows_per_run,
            merges=merges,
            must_pass=_shared(wanted.rest, breakable) if deletes_strays else EVERYTHING,
            on_key=_shared(wanted.rest, on_key),
            undeclared=tuple(
                column.name
                for column in read.columns
                if sync.measures is None
                and is_number(column.type)
                and not (column.is_measure or column.hidden)
                if column.name.casefold() not in map(str.casefold, sync.key or declared.key)
            ),
        )

    def _feed(self, read: Read, wanted: Filter, also: tuple[str, ...]) -> Feed:
        declared, sync = self._set(read.relation), self._sync
        names = {column.name for column in (*read.columns, *columns_in(wanted.rest))} | set(also)
        properties = tuple(each for each in declared.properties.values() if each.name in names)
        page_size = sync.page_size or min(_PAGE_ROWS, _PAGE_VALUES // max(len(properties), 1))
        page_size = min(page_size, sync.max_rows_per_run or page_size)
        return Feed(self._gateway, declared, properties, wanted, page_size, self._before_page)


def _shared(one: Predicate, other: Predicate) -> Predicate:
    return all_of(*(term for term in terms_of(one) if term in terms_of(other)))


def _merge_key(declared: EntitySet) -> tuple[str, ...]:
    """ODP makes every field of a fact table a key, amounts included. Such a key does not name a row."""
    key = tuple(name for name in declared.key if name not in CONTROL_FIELDS)
    return () if any(declared.properties[name].column.is_measure for name in key) else key
