"""The `compass` source."""

from contextlib import closing
from functools import cached_property
from pathlib import Path

from lakemark.config.sources import CompassConfig
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError
from lakemark.sources.compass.catalog import list_objects
from lakemark.sources.compass.ionapi import Credentials
from lakemark.sources.compass.session import CompassSession
from lakemark.sources.compass.tenant import Tenant
from lakemark.sources.protocol import Memory, Session, Source, SourceObject


class CompassSource(Source):
    config: CompassConfig

    @cached_property
    def _credentials(self) -> Credentials:
        return Credentials.read(self.folder / Path(self.config.ionapi).expanduser())

    def open(self, sync: SyncConfig, memory: Memory) -> Session:
        if sync.kind != "table":
            raise ConfigError(f"Compass has no objects of kind `{sync.kind}`.", "Remove `kind`.")
        return CompassSession(Tenant(self._credentials), sync, self.zone, has_watermark=bool(memory.position))

    def identity(self, sync: SyncConfig) -> str:
        return f"compass:{self._credentials.tenant}:{(sync.object or '').casefold()}"

    def objects(self, pattern: str | None, kind: str | None, context: str | None) -> list[SourceObject]:
        tenant = Tenant(self._credentials)
        with closing(tenant.http):
            return list_objects(tenant, pattern)
