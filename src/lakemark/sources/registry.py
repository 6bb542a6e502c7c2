"""Finds the class behind a source's `type`, importing no more than that one."""

from pathlib import Path
from pkgutil import resolve_name

from lakemark.config.sources import SourceConfig
from lakemark.errors import ConfigError
from lakemark.names import suggestion
from lakemark.sources.protocol import Source

ENTRY_POINT_GROUP = "lakemark.sources"
_BUILT_IN = {
    "sql": "lakemark.sources.sql.source:SqlSource",
    "files": "lakemark.sources.files.source:FilesSource",
    "sap": "lakemark.sources.sap.source:SapSource",
    "compass": "lakemark.sources.compass.source:CompassSource",
}


def make_source(config: SourceConfig, folder: Path) -> Source:
    source: Source = resolve_name(_BUILT_IN.get(config.type) or _installed(config.type))(config, folder)
    return source


def _installed(source_type: str) -> str:
    from importlib.metadata import entry_points

    installed = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
    if source_type not in installed:
        raise ConfigError(
            f"No source of type `{source_type}` is installed.",
            suggestion(source_type, [*_BUILT_IN, *installed]),
        )
    return installed[source_type]
