"""From `lakemark.yaml` to a ProjectConfig. Every error names its line."""

from functools import partial
from os import PathLike
from pathlib import Path

from pydantic import ValidationError

from lakemark.config import foundry
from lakemark.config.document import Document
from lakemark.config.mistakes import Place, config_error
from lakemark.config.project import ProjectConfig
from lakemark.config.sources import BUILT_IN
from lakemark.errors import ConfigError
from lakemark.names import suggestion

MAX_CHARACTERS = 4_000_000


def load_config(path: str | PathLike[str]) -> ProjectConfig:
    path = Path(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except FileNotFoundError:
        raise ConfigError(
            f"There is no file {path}.",
            "Name it with --config, write one with `lakemark init URL`, or try `lakemark demo`.",
        ) from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.", "Name a readable YAML file.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text.", "Save it with the encoding UTF-8.") from None
    return parse_config(text, path.absolute().parent, str(path))


def parse_config(text: str, folder: Path, name: str = "lakemark.yaml") -> ProjectConfig:
    """`folder` is where relative paths start, and `name` is what messages call the text."""
    if len(text) > MAX_CHARACTERS:
        raise ConfigError(
            f"{name} is longer than the limit of {MAX_CHARACTERS:,} characters.", "Split the project."
        )
    document = Document(text, name)
    if not isinstance(document.value, dict):
        problem = "is empty" if document.value is None else "is not a mapping of `key: value` pairs"
        raise ConfigError(
            f"{name} {problem}.", "It needs `sources` and `syncs`; `lakemark init URL` writes both."
        )
    if "folder" in document.value:
        line, _ = _locate(document, ("folder",))
        raise ConfigError(f"{line}: folder: There is no such key.", "Did you mean `lake`?")
    # As in Compose files, `x-` keys are a place for anchors.
    values = {key: value for key, value in document.value.items() if not key.startswith("x-")}
    _check_source_types(document)
    try:
        return ProjectConfig.model_validate(values | {"folder": folder})
    except ValidationError as error:
        raise config_error(error, partial(_locate, document)) from None


def _locate(document: Document, place: Place) -> tuple[str, Place]:
    """The line that a place comes from, which may be in `defaults` or under a Foundry key."""
    lines = document.lines
    if len(place) > 2 and place[0] == "syncs":
        sync, key = place[:2], place[2]
        written = [(*sync, old) for old, new in foundry.KEYS.items() if new == key and (*sync, old) in lines]
        default = ("defaults", *place[2:])
        if place not in lines and written:
            place = written[0]
        elif place not in lines and (default in lines or (place[:3] not in lines and default[:2] in lines)):
            place = default
    nearest = next(place[:length] for length in range(len(place), -1, -1) if place[:length] in lines)
    return f"{document.name}, line {lines[nearest]}", place


def _check_source_types(document: Document) -> None:
    sources = document.value.get("sources")
    for name, source in sources.items() if isinstance(sources, dict) else ():
        written = source.get("type") if isinstance(source, dict) else None
        if isinstance(written, str) and written not in (*BUILT_IN, foundry.SOURCE_TYPE):
            from importlib.metadata import entry_points

            if written not in (installed := entry_points(group="lakemark.sources").names):
                line, _ = _locate(document, ("sources", name, "type"))
                raise ConfigError(
                    f"{line}: sources.{name}.type: No source of type `{written}` is installed.",
                    suggestion(written, [*BUILT_IN, *installed]),
                )
