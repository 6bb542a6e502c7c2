"""The systems named under `sources`."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, SecretStr, ValidationError, field_validator, model_validator

from lakemark.config import foundry
from lakemark.config.mistakes import Mistake
from lakemark.config.values import (
    Count,
    FileSize,
    Positive,
    Secret,
    Settings,
    Share,
    Untyped,
    ZoneName,
    each_scalar,
    hide_passwords_in,
    natural,
)
from lakemark.redaction import register_secret


class SourceConfig(Settings):
    """What every source takes."""

    type: str = Field(description="`sql`, `files`, `sap`, `compass`, or a type that a plugin adds.")
    connections: Positive = Field(default=4, description="The most reads at one time.")
    time_zone: ZoneName | None = Field(
        default=None,
        description="The zone of the source's zoneless times. Default: what the source says of itself.",
    )
    max_file_size: FileSize | None = Field(default=None, description="The largest file that its syncs write.")


class SqlConfig(SourceConfig):
    """A database. The URL alone is short for `{type: sql, url: URL}`."""

    type: Literal["sql"] = "sql"
    url: SecretStr = Field(description="`postgresql://`, `mysql://`, `sqlite:///`, or any SQLAlchemy URL.")

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        hide_passwords_in(url.get_secret_value())
        if "://" not in url.get_secret_value():
            raise ValueError(
                "This is not a database URL. Write one like postgresql://user@host/database or "
                "sqlite:///erp.db; for a folder, write {type: files, path: FOLDER}."
            )
        return url


class FilesConfig(SourceConfig):
    """A folder of CSV, Excel, Parquet or JSON Lines files."""

    type: Literal["files"] = "files"
    path: str = Field(description="The folder, local or in an object store.")


class SapLimits(Settings):
    """Reading waits while the system is beyond one of these."""

    cpu: Share = Field(default=0.8, description="The highest CPU load.")
    free_memory: Share = Field(default=0.05, description="The least free memory.")
    free_dialog_processes: Count = Field(default=1, description="The fewest free dialog work processes.")


class SapConfig(SourceConfig):
    """An SAP system, reached over HTTP (`url`), over RFC (`rfc`), or both."""

    type: Literal["sap"] = "sap"
    url: str | None = Field(default=None, description="The HTTP address, for SOAP RFC and OData.")
    rfc: Untyped | None = Field(
        default=None, repr=False, description="Logon parameters for a `pyrfc`-compatible client."
    )
    client: str | None = Field(default=None, description="The client, such as 100.")
    user: str | None = Field(default=None, description="The user to log on as.")
    password: Secret | None = Field(default=None, description="That user's password.")
    limits: SapLimits = Field(
        default_factory=SapLimits.model_construct, description="The load at which reading waits."
    )
    contexts: dict[str, Untyped] = Field(
        default={},
        repr=False,
        description="Remote systems and SLT queues by name. Each overrides the keys above.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.url or self.rfc or self.contexts):
            raise Mistake("An SAP source needs `url` or `rfc`.")
        hide_passwords_in(self.url or "")
        for key, value in (self.rfc or {}).items():
            if key.lower() in ("passwd", "password", "mysapsso2", "x509cert"):
                register_secret(str(value))
        for name, overrides in self.contexts.items():
            try:
                SapConfig.model_validate({**dict(self), "contexts": {}, **overrides})
            except ValidationError as error:
                raise Mistake.first_of(error, "contexts", name) from None
        return self


class CompassConfig(SourceConfig):
    """Infor Data Lake, through Compass."""

    type: Literal["compass"] = "compass"
    ionapi: str = Field(description="The path of the credentials file.")


class PluginConfig(SourceConfig):
    """A source from another package, which checks its own keys."""

    model_config = ConfigDict(extra="allow")

    @classmethod
    def expand(cls, value: Any) -> Any:
        return each_scalar(value, natural)


BUILT_IN: dict[str, type[SourceConfig]] = {
    "sql": SqlConfig,
    "files": FilesConfig,
    "sap": SapConfig,
    "compass": CompassConfig,
}


def source_config(value: Any) -> SourceConfig:
    """The typed form of a URL or a mapping."""
    if isinstance(value, SourceConfig):
        return value
    if not isinstance(value, dict):
        try:
            return SqlConfig.model_validate({"url": value or ""})
        except ValidationError as error:
            raise ValueError(str(Mistake.first_of(error))) from None
    if value.get("type") == foundry.SOURCE_TYPE:
        value = foundry.translate_source(value)
    if not isinstance(value.get("type"), str):
        raise Mistake(f"The key `type` is missing. Choose from: {', '.join(BUILT_IN)}.")
    return BUILT_IN.get(value["type"], PluginConfig).model_validate(value)
