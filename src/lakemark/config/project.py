"""The whole of `lakemark.yaml`."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from lakemark.config import foundry
from lakemark.config.mistakes import Mistake
from lakemark.config.sources import (
    FilesConfig,
    PluginConfig,
    SapConfig,
    SourceConfig,
    SqlConfig,
    source_config,
)
from lakemark.config.sync import SyncConfig
from lakemark.config.values import Scalar, Secret, Settings, ZoneName
from lakemark.names import suggestion

LAKE_SOURCE = "lake"
MAX_SYNCS = 5000
_TABLE_NAME = re.compile(r"[^\W_](?:[\w.-]{0,98}\w)?")


class ProjectConfig(Settings):
    """A lake and the syncs that feed it. It takes plain dicts and URLs, and `defaults`, as the file does."""

    lake: str = Field(default="./lake", description="A folder, or an `s3://`, `az://` or `gs://` address.")
    parameters: dict[str, Scalar] = Field(default={}, description="Values for the `%variables%` of queries.")
    sources: dict[str, Annotated[SerializeAsAny[SourceConfig], BeforeValidator(source_config)]] = Field(
        default={}, description="The systems that rows come from, by name."
    )
    syncs: dict[str, SyncConfig] = Field(default={}, description="What to read, by name.")
    protect_key: Secret | None = Field(default=None, description="The secret behind `hash` and `encrypt`.")
    default_start: Scalar | None = Field(
        default=None, description="`%loadstartpoint%` where nothing else gives it. Default: 1900-01-01, or 0."
    )
    time_zone: ZoneName = Field(default="UTC", description="The zone of cron schedules.")
    folder: Path = Field(default_factory=Path.cwd, description="Where relative paths start.")

    def table_of(self, sync: str) -> str:
        return self.syncs[sync].table or sync

    def feeders_of(self, table: str) -> list[str]:
        return [sync for sync in self.syncs if self.table_of(sync) == table]

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        keys = [*cls.model_fields.keys() - {"folder"}, "defaults"]
        for key in value:
            if key not in (*keys, "folder"):
                advice = "It belongs in a sync." if key in SyncConfig.model_fields else ""
                raise Mistake(f"There is no such key. {advice or suggestion(key, sorted(keys))}", key)
        value = dict(value)
        defaults = value.pop("defaults", None) or {}
        if not isinstance(defaults, dict):
            raise Mistake("Write a mapping of sync keys.", "defaults")
        if isinstance(value.get("syncs"), dict):
            if len(value["syncs"]) > MAX_SYNCS:
                raise Mistake(f"There are more than {MAX_SYNCS:,} syncs. Split the project.", "syncs")
            value["syncs"] = {
                name: _with_defaults(name, sync, defaults) for name, sync in value["syncs"].items()
            }
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if LAKE_SOURCE in self.sources:
            raise Mistake("The source `lake` is built in. Choose another name.", "sources", LAKE_SOURCE)
        if not self.lake.strip():
            raise Mistake("Name a folder or an address.", "lake")
        spellings: dict[str, str] = {}
        stated: dict[tuple[str, str], tuple[str, Any]] = {}
        for name, sync in self.syncs.items():
            try:
                self._check_source(sync)
                self._check_references(name, sync)
                _check_table(name, sync, spellings)
                _check_agreement(name, sync, stated)
            except Mistake as mistake:
                raise Mistake(str(mistake), "syncs", name, *mistake.place) from None
        return self

    def _check_source(self, sync: SyncConfig) -> None:
        source = self.sources.get(sync.source)
        if source is None and sync.source != LAKE_SOURCE:
            advice = suggestion(sync.source, [*self.sources, LAKE_SOURCE])
            raise Mistake(f"There is no source named `{sync.source[:60]}`. {advice}", "source")
        if not (sync.object or sync.query):
            raise Mistake("A sync needs an `object` or a `query` to read.")
        if sync.query and isinstance(source, FilesConfig | SapConfig):
            raise Mistake(f"The source `{sync.source}` speaks no SQL. Use `object` and `filter`.", "query")
        if isinstance(source, SapConfig):
            if sync.context and sync.kind != "slt" and sync.context not in source.contexts:
                advice = suggestion(sync.context, source.contexts) or "Add it under the source's `contexts`."
                raise Mistake(f"`{sync.source}` has no context named `{sync.context}`. {advice}", "context")
        elif not isinstance(source, PluginConfig):
            if sync.kind != "table" and not (sync.kind == "data_model" and isinstance(source, SqlConfig)):
                raise Mistake(f"The source `{sync.source}` has no objects of the kind `{sync.kind}`.", "kind")
            if sync.context:
                raise Mistake("Only SAP sources have contexts.", "context")

    def _check_references(self, name: str, sync: SyncConfig) -> None:
        for earlier in sync.after:
            if earlier == name:
                raise Mistake("A sync cannot run after itself: that is a cycle.", "after")
            if earlier not in self.syncs:
                raise Mistake(
                    f"There is no sync named `{earlier}`. {suggestion(earlier, self.syncs)}", "after"
                )
        for column, method in sync.protect.items():
            if method != "mask" and not self.protect_key:
                advice = "Add `protect_key: ${PROTECT_KEY}` at the top of the file."
                raise Mistake(f"`{method}` needs a secret. {advice}", "protect", column)


def _with_defaults(name: str, sync: Any, defaults: dict[str, Any]) -> Any:
    if isinstance(sync, SyncConfig) and defaults:
        sync = {key: getattr(sync, key) for key in sync.model_fields_set}
    if not isinstance(sync := sync or {}, dict):
        return sync
    if foundry.is_definition(defaults):
        sync, defaults = defaults | sync, {}
    try:
        own = SyncConfig.expand(sync)
    except Mistake as mistake:
        raise Mistake(str(mistake), "syncs", name, *mistake.place) from None
    merged = defaults | own
    for key in defaults.keys() & own.keys() - {"incremental", "max_file_size"}:
        # Entry by entry, so that protecting one more column does not expose those of the defaults.
        if isinstance(defaults[key], dict) and isinstance(own[key], dict) and own[key]:
            merged[key] = defaults[key] | own[key]
    return merged


def _check_table(name: str, sync: SyncConfig, spellings: dict[str, str]) -> None:
    table, place = (sync.table, ("table",)) if sync.table is not None else (name, ())
    if not _TABLE_NAME.fullmatch(table):
        raise Mistake(
            f"`{table[:110]}` cannot name a table, which is a folder of the lake. Use up to 100 "
            "letters, digits, `_`, `-` and `.`, beginning with a letter or digit.",
            *place,
        )
    if table.casefold().endswith(("__changelog", "__inbound")):
        raise Mistake(
            "Names that end in `__changelog` or `__inbound` are Lakemark's own. Choose another.", *place
        )
    if (other := spellings.setdefault(table.casefold(), table)) != table:
        raise Mistake(f"The tables `{other}` and `{table}` differ only in case. Rename one.", *place)


def _check_agreement(name: str, sync: SyncConfig, stated: dict[tuple[str, str], tuple[str, Any]]) -> None:
    table = sync.table or name
    key = None if sync.key is None else [column.casefold() for column in sync.key]
    for setting, value in (("mode", sync.mode), ("key", key), ("activate", sync.activate.when)):
        if value is not None:
            other, other_value = stated.setdefault((table, setting), (name, value))
            if other_value != value:
                raise Mistake(
                    f"`{other}` feeds the table `{table}` with another {setting}. Give both the same.",
                    setting,
                )
