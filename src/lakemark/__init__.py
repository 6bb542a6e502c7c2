"""Keeps Delta Lake tables in step with ERP systems by reading only what changed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lakemark.errors import ConfigError, DataError, LakeError, LakemarkError, Refused, SourceError, TableHeld

if TYPE_CHECKING:
    from lakemark.config.project import ProjectConfig
    from lakemark.config.sync import SyncConfig
    from lakemark.project import Project
    from lakemark.results import RunResult
    from lakemark.table import Table

__all__ = [
    "ConfigError",
    "DataError",
    "LakeError",
    "LakemarkError",
    "Project",
    "ProjectConfig",
    "Refused",
    "RunResult",
    "SourceError",
    "SyncConfig",
    "Table",
    "TableHeld",
]

# Loaded on first use, so that `lakemark --help` does not wait for Arrow.
_HOMES = {
    "Project": "project",
    "ProjectConfig": "config.project",
    "RunResult": "results",
    "SyncConfig": "config.sync",
    "Table": "table",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lakemark' has no attribute '{name}'")
    return getattr(import_module(f"lakemark.{_HOMES[name]}"), name)
