"""A first `lakemark.yaml` for a database, with a key and a safe increment for each table."""

import json
import os
import re
from pathlib import Path

import pyarrow as pa

from lakemark.config.project import ProjectConfig
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError, LakemarkError, PassingFault, Refused
from lakemark.frozen import frozen
from lakemark.project import Project
from lakemark.redaction import redact
from lakemark.selection.relations import Column, Description

URL_VARIABLE = "ERP_URL"
_SOURCE = "erp"
# Whole names only: `password_changed_at` moves with some changes, not with all.
_TIME = r"(at|on|date|time|datetime|timestamp|ts|dt|tmstmp)?(utc)?"
_CHANGED = re.compile(
    rf"(sys|row|record)?(date|time)?(last)?(updated?|upd|modified|modification|changed|edited){_TIME}"
    rf"|lastchange{_TIME}|writedate|systemmodstamp|aedat|laeda"
)
_CREATED = re.compile(
    rf"(sys|row|record)?(date|time)?(created?|creation|inserted|entered){_TIME}|erdat|ersda"
)
#: In SAP's purchasing tables AEDAT is, despite its name, the day of creation.
_AEDAT_IS_CREATION = ("ekko",)


@frozen
class ProposedSync:
    name: str
    object: str
    key: tuple[str, ...]
    #: The columns of the increment. With none, every run reads the whole table.
    fields: tuple[str, ...]


@frozen
class NewProject:
    path: Path
    #: The environment variable that has to hold the URL, where that has a password.
    variable: str | None
    syncs: list[ProposedSync]
    #: Why each table that was left out could not be described.
    skipped: list[str]


def write_project(url: str, path: Path = Path("lakemark.yaml"), pattern: str | None = None) -> NewProject:
    if os.path.lexists(path):
        raise Refused(f"{path} exists already.", "Nothing was changed. Name another file with --config.")
    project = Project(ProjectConfig(sources={_SOURCE: url}))  # type: ignore[dict-item]
    syncs: dict[str, ProposedSync] = {}
    skipped = []
    for found in project.discover(_SOURCE, pattern):
        if found.kind != "table" and not pattern:
            continue
        try:
            description = project.describe(_SOURCE, found.name)
            fields = _increment(project, found.name, description)
        except PassingFault:
            raise
        except LakemarkError as error:
            skipped.append(f"{found.name} is left out: {error.problem}")
            continue
        name = _sync_name(found.name, syncs)
        syncs[name] = ProposedSync(name, found.name, description.key, fields)
    if not syncs:
        problem = f"The database has no readable table{f' that fits `{pattern}`' if pattern else ''}."
        raise ConfigError(
            problem, " ".join(skipped[:1]) or "Check the URL's database, and the user's rights."
        )
    variable = URL_VARIABLE if redact(url) != url else None
    source = f"${{{variable}}}" if variable else _quoted(_seen_from(path.parent, url))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(f"lake: ./lake\nsources:\n  {_SOURCE}: {source}\ndefaults:\n  source: {_SOURCE}\nsyncs:\n")
        file.writelines(f"{line}\n" for sync in syncs.values() for line in _lines(sync))
    return NewProject(path, variable, list(syncs.values()), skipped)


def _increment(project: Project, table: str, description: Description) -> tuple[str, ...]:
    """A change time, with the creation time if it may be empty. That alone, or an id, would miss updates."""

    def time_named(names: re.Pattern[str]) -> Column | None:
        named = [c for c in description.columns if names.fullmatch(re.sub(r"[\W_]", "", c.name.lower()))]
        return next((column for column in named if _holds_times(project, table, column)), None)

    # Without a key, each new version of a row would be appended to the old ones.
    changed = time_named(_CHANGED) if description.key else None
    if changed is None or table.lower().rpartition(".")[2] in _AEDAT_IS_CREATION:
        return ()
    # A text date is blank, not NULL, until the first change.
    created = time_named(_CREATED) if changed.nullable or pa.types.is_string(changed.type) else None
    if changed.name.lower() in ("aedat", "laeda") and not created:
        return ()
    return (created.name, changed.name) if created else (changed.name,)


def _holds_times(project: Project, table: str, column: Column) -> bool:
    if not pa.types.is_string(column.type):
        return bool(pa.types.is_temporal(column.type))
    sample = project.preview(SyncConfig(source=_SOURCE, object=table), rows=100)
    values = [value for value in sample[column.name].to_pylist() if value and value.strip()]
    sortable = r"0{8}|(19|20|99)\d\d(\d{4}(\d{6})?|-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|\+00:00)?)?)"
    return bool(values) and all(re.fullmatch(sortable, value) for value in values)


def _sync_name(table: str, taken: dict[str, ProposedSync]) -> str:
    stem = name = re.sub(r"[\W_]+", "_", table.casefold())[:90].strip("_") or "table"
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    return name


def _seen_from(folder: Path, url: str) -> str:
    """A relative SQLite path was typed from the working folder, and will be read from the file's."""
    scheme, _, file = url.partition(":///")
    if scheme.startswith("sqlite") and not Path(file).is_absolute():
        return f"{scheme}:///{os.path.relpath(file, folder)}"
    return url


def _lines(sync: ProposedSync) -> list[str]:
    lines = [f"  {_quoted(sync.name)}:", f"    object: {_quoted(sync.object)}"]
    if not sync.key:
        return [
            *lines,
            "    # No primary key, so each run replaces the table. Name a `key` to get a change log.",
        ]
    lines.append(f"    key: {_listed(sync.key)}")
    if not sync.fields:
        return [*lines, "    # No time of last change, so each run reads all rows and logs the differences."]
    if len(sync.fields) == 1:
        return [*lines, f"    incremental: {_quoted(sync.fields[0])}"]
    return [*lines, f"    incremental: {{type: any, fields: {_listed(sync.fields)}}}"]


def _listed(names: tuple[str, ...]) -> str:
    return f"[{', '.join(map(_quoted, names))}]"


def _quoted(text: str) -> str:
    if re.fullmatch(r"\w([\w./:@+-]*\w)?", text) and text.lower() != "null":
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable()).replace("${", "$\\x7b")
