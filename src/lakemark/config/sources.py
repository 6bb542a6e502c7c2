"""The systems named under `sources`."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, SecretStr

from lakemark.config.values import FileSize, Settings, Share, ZoneName


class SourceConfig(Settings):
    type: str
    connections: Annotated[int, Field(ge=1)] = 4
    time_zone: ZoneName | None = None
    max_file_size: FileSize | None = None


class SqlConfig(SourceConfig):
    type: Literal["sql"] = "sql"
    url: SecretStr


class FilesConfig(SourceConfig):
    type: Literal["files"] = "files"
    path: str


class SapLimits(Settings):
    cpu: Share = 0.8
    free_memory: Share = 0.05
    free_dialog_processes: Annotated[int, Field(ge=0)] = 1


class SapConfig(SourceConfig):
    type: Literal["sap"] = "sap"
    url: str | None = None
    rfc: dict[str, Any] | None = None
    client: str | None = None
    user: str | None = None
    password: SecretStr | None = None
    limits: SapLimits = Field(default_factory=SapLimits)
    contexts: dict[str, dict[str, Any]] = {}


class CompassConfig(SourceConfig):
    type: Literal["compass"] = "compass"
    ionapi: str


class PluginConfig(SourceConfig):
    """A source from another package, which checks its own keys."""

    model_config = ConfigDict(extra="allow")
