"""Arguments and options that several commands share."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lakemark.cli.output import log_to_stderr
from lakemark.errors import ConfigError, LakemarkError
from lakemark.names import find_name

if TYPE_CHECKING:
    from lakemark.config.project import ProjectConfig
    from lakemark.project import Project

DEFAULT_FILE = Path("lakemark.yaml")


def open_project(config: Path) -> "Project":
    _spare_pandas()
    from lakemark.project import Project

    log_to_stderr()
    return Project.open(config)


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _spare_pandas() -> None:
    """Where pandas is installed, Arrow imports it for its first array, which would double an idle run."""
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(finder)


def pairs(arguments: list[str]) -> dict[str, str]:
    values = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not (name and equals):
            raise ConfigError(
                f"`{argument}` is not of the form NAME=VALUE.", "Quote a value that holds blanks."
            )
        if name in values:
            raise ConfigError(f"`{name}` is given twice.", "Remove one.")
        values[name] = value
    return values


def parameters(project: "Project", arguments: list[str] | None) -> dict[str, Any]:
    """Each `--param`, typed as it would be in the file. One that replaces a text stays text."""
    from lakemark.config.values import Unquoted, natural

    declared = project.config.parameters
    values = {}
    for written, text in pairs(arguments or []).items():
        name = find_name(written, declared) or written
        values[name] = text if isinstance(declared.get(name), str) else natural(Unquoted(text))
    return values


def _also_before_command(context: typer.Context, path: Path) -> Path:
    return Path(context.find_root().params.get("config") or path)


def _config_being_typed(context: typer.Context) -> "ProjectConfig":
    from lakemark.config.loading import load_config
    from lakemark.config.project import ProjectConfig

    try:
        return load_config(context.params.get("config") or DEFAULT_FILE)
    except LakemarkError:
        return ProjectConfig()


def _sync_names(context: typer.Context) -> list[str]:
    return list(_config_being_typed(context).syncs)


def _source_names(context: typer.Context) -> list[str]:
    return list(_config_being_typed(context).sources)


def table_names(context: typer.Context) -> list[str]:
    config = _config_being_typed(context)
    return sorted({config.table_of(sync) for sync in config.syncs})


Config = Annotated[
    Path,
    typer.Option(
        "--config",
        "-c",
        metavar="FILE",
        envvar="LAKEMARK_CONFIG",
        callback=_also_before_command,
        help="The project's file.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Source = Annotated[
    str, typer.Argument(metavar="SOURCE", autocompletion=_source_names, help="A name under `sources`.")
]
Sync = Annotated[
    str, typer.Argument(metavar="SYNC", autocompletion=_sync_names, help="A name under `syncs`.")
]
Syncs = Annotated[
    list[str] | None, typer.Argument(metavar="SYNC", autocompletion=_sync_names, help="Default: all.")
]
Table = Annotated[
    str, typer.Argument(metavar="TABLE", autocompletion=table_names, help="A table of the lake.")
]
Params = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="Set a query variable. May be repeated."),
]
Full = Annotated[bool, typer.Option("--full", help="Read everything, and replace the sync's rows.")]
AllowDeletes = Annotated[bool, typer.Option("--allow-deletes", help="Confirm a mass delete.")]
