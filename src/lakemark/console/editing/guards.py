"""What the editor neither shows nor changes. Each check runs before any variable gets its value."""

import re
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

from lakemark.config.project import ProjectConfig
from lakemark.config.sources import FilesConfig
from lakemark.console.editing.blocks import Piece
from lakemark.console.editing.variables import has_variable
from lakemark.errors import Refused
from lakemark.redaction import redact
from lakemark.selection.variables import LOAD_START_POINT, names_in

IN_THE_FILE = "Make this change in the file itself."

#: Keys that bear on when a sync runs, and not on what it reads or what a message quotes.
TIMING = {"schedule", "after", "max_lag", "activate", "retention", "retry", "page_size", "max_rows_per_run"}
#: Keys whose values the console shows anyway, or never.
_HARMLESS = {*TIMING, "on_failure", "source", "table", "log"}
_SECRET_SETTING = re.compile(
    r"(?i)on_failure|(pass(word|wd)|pwd|secret|token|api_?key)['\"]?\s*[:=]\s*+(?!mask|hash|encrypt)"
)


def is_secret(piece: Piece) -> bool:
    return bool(
        _SECRET_SETTING.search(piece.text)
        or "on_failure" in piece.scalars
        or redact(piece.text) != piece.text
    )


def check_pieces(new: dict[str, Piece], shown: dict[str, Piece], hidden: set[str]) -> None:
    """Variables, anchors and aliases may stay where they are, or go. None may come, or move."""
    for key, piece in new.items():
        if "on_failure" in piece.scalars:
            raise Refused("The console does not set `on_failure`.", IN_THE_FILE)
        if key in hidden:
            raise Refused(f"`{key}` may hold a secret, so the console leaves it as it is.", IN_THE_FILE)
        if key in shown and piece.meaning == shown[key].meaning:
            continue
        if has_variable(piece.scalars):
            raise Refused("The console does not write `${...}`, which reads the environment.", IN_THE_FILE)
        if piece.has_anchor_or_alias:
            raise Refused("The console does not write anchors or aliases.", IN_THE_FILE)


def check_effect(before: dict[str, Any], after: dict[str, Any], name: str) -> None:
    """`before` and `after` are the whole file's values as written."""
    if _without(before, name) != _without(after, name):
        raise Refused(f"This would change more of the file than the sync `{name}`.", IN_THE_FILE)
    old, new = ((values.get("syncs") or {}).get(name) or {} for values in (before, after))
    if old.get("on_failure", ()) != new.get("on_failure", ()):
        raise Refused("This would change `on_failure`.", IN_THE_FILE)
    is_new = name not in (before.get("syncs") or {})
    changed = {key for key in old.keys() | new.keys() if old.get(key, ()) != new.get(key, ())}
    if (is_new or changed - TIMING) and (keys := _from_environment(after, new)):
        raise Refused(
            f"`{keys[0]}` takes a value from the environment, which a changed sync could bring into view. "
            "The console changes only the schedule of such a sync.",
            IN_THE_FILE,
        )


def check_reach(config: ProjectConfig, name: str, path: Path) -> None:
    """A folder of data may also hold the configuration, and the `.env` beside it."""
    sync = config.syncs[name]
    if not isinstance(source := config.sources.get(sync.source), FilesConfig):
        return
    pattern = PurePosixPath((sync.object or "").replace("\\", "/").lower())
    if pattern.is_absolute() or ":" in str(pattern) or any(part.startswith(".") for part in pattern.parts):
        raise Refused("The console reads no hidden file, and none outside the source's folder.", IN_THE_FILE)
    folder = (config.folder / Path(source.path).expanduser()).resolve()
    if path.is_relative_to(folder) and any(
        fnmatch(each, pattern.name) for each in (path.name.lower(), "x.env")
    ):
        raise Refused(f"`{sync.object}` would also match the configuration.", "Name the files' ending.")


def _without(values: dict[str, Any], name: str) -> dict[str, Any]:
    return values | {"syncs": {key: sync for key, sync in (values.get("syncs") or {}).items() if key != name}}


def _from_environment(values: dict[str, Any], own: dict[str, Any]) -> list[str]:
    defaults = values.get("defaults") or {}
    # A mapping of the defaults is merged with the sync's own, and not replaced by it.
    inherited = {key: value for key, value in defaults.items() if key not in own or isinstance(value, dict)}
    settings = [*own.items(), *inherited.items()]
    keys = [key for key, value in settings if key not in _HARMLESS and has_variable([key, value])]
    parameters = {**(values.get("parameters") or {}), LOAD_START_POINT: values.get("default_start")}
    query = dict(settings).get("query")
    used = names_in(query) if isinstance(query, str) else set()
    for parameter, value in parameters.items():
        is_used = parameter.casefold().removeprefix("scv_config_") in used or has_variable(parameter)
        if used and is_used and has_variable([parameter, value]):
            keys.append(f"%{parameter}%")
    return keys
