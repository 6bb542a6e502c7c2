"""The whole of `lakemark.yaml`."""

from pathlib import Path

from pydantic import Field, SecretStr

from lakemark.config.sources import SourceConfig
from lakemark.config.sync import Scalar, SyncConfig
from lakemark.config.values import Settings, ZoneName

LAKE_SOURCE = "lake"


class ProjectConfig(Settings):
    lake: str = "./lake"
    parameters: dict[str, Scalar] = {}
    sources: dict[str, SourceConfig] = {}
    syncs: dict[str, SyncConfig] = {}
    protect_key: SecretStr | None = None
    default_start: Scalar | None = None
    time_zone: ZoneName = "UTC"
    folder: Path = Field(default_factory=Path.cwd)

    def table_of(self, sync: str) -> str:
        return self.syncs[sync].table or sync

    def feeders_of(self, table: str) -> list[str]:
        return [sync for sync in self.syncs if self.table_of(sync) == table]
