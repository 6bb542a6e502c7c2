"""What all runs of one project share."""

from collections.abc import Mapping
from dataclasses import field
from functools import cached_property

from lakemark.columns.sql import mentioned
from lakemark.config.project import LAKE_SOURCE, ProjectConfig
from lakemark.config.sync import SyncConfig
from lakemark.config.values import Scalar
from lakemark.frozen import frozen
from lakemark.lake.ledger import Ledger
from lakemark.lake.storage import Storage, open_storage
from lakemark.names import match_name
from lakemark.shaping.protection import Protector
from lakemark.sources.lake import LakeSource
from lakemark.sources.protocol import Source
from lakemark.sources.registry import make_source
from lakemark.store.draft import Workshop
from lakemark.store.staging import Sizing


@frozen
class Options:
    full: bool = False
    allow_deletes: bool = False
    parameters: Mapping[str, Scalar] = field(default_factory=dict)


@frozen
class Environment:
    config: ProjectConfig

    @cached_property
    def storage(self) -> Storage:
        return open_storage(self.config.lake, self.config.folder)

    @cached_property
    def protector(self) -> Protector:
        key = self.config.protect_key
        return Protector(key.get_secret_value().encode() if key else b"")

    @cached_property
    def feeders(self) -> dict[str, list[str]]:
        """Each table's syncs."""
        feeders: dict[str, list[str]] = {}
        for sync in self.config.syncs:
            feeders.setdefault(self.config.table_of(sync), []).append(sync)
        return feeders

    def sync_name(self, name: str) -> str:
        return name if name in self.config.syncs else match_name(name, self.config.syncs, "sync")

    def ledger(self, table: str) -> Ledger:
        return Ledger(self.storage, table)

    def ledger_of(self, sync: str) -> Ledger:
        return self.ledger(self.config.table_of(sync))

    def source(self, name: str) -> Source:
        name = match_name(name, [*self.config.sources, LAKE_SOURCE], "source")
        return (
            LakeSource(self.storage)
            if name == LAKE_SOURCE
            else make_source(self.config.sources[name], self.config.folder)
        )

    def looked_up(self, sync: SyncConfig) -> list[str]:
        """The lake tables that the sync's formulas read."""
        queries = [sql for sql in sync.columns.values() if mentioned(["from"], sql)]
        return mentioned(self.feeders, "\n".join(queries)) if queries else []

    def workshop(self, table: str) -> Workshop:
        syncs = [self.config.syncs[name] for name in self.feeders.get(table, [])]
        sources = [self.config.sources.get(sync.source) for sync in syncs]
        limits = [
            sync.max_file_size or (source and source.max_file_size)
            for sync, source in zip(syncs, sources, strict=True)
        ]
        usual = Sizing()
        rows = min([usual.rows, *(limit.rows for limit in limits if limit and limit.rows)])
        weight = min([usual.weight, *(limit.bytes for limit in limits if limit and limit.bytes)])
        sizing = usual if (rows, weight) == (usual.rows, usual.weight) else Sizing(rows, weight, slack=1)
        return Workshop(workers=syncs[0].activate.workers if syncs else None, sizing=sizing)
