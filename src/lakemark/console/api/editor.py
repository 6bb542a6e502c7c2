"""The editor's page: a sync's text, and what its source says about it."""

import time
from datetime import date
from typing import Any, get_args

from lakemark.columns import own
from lakemark.columns.types import type_name
from lakemark.config import foundry
from lakemark.config.incremental import KEYS
from lakemark.config.project import LAKE_SOURCE
from lakemark.config.sources import SapConfig, SourceConfig
from lakemark.config.sync import Kind, SyncConfig
from lakemark.console.editing.blocks import patched
from lakemark.console.editing.draft import Draft, SyncEditor
from lakemark.console.editing.guards import TIMING
from lakemark.console.editing.variables import written_values
from lakemark.console.grids import Grid, grid_of
from lakemark.errors import ConfigError, LakemarkError
from lakemark.project import Project
from lakemark.scheduling.scheduler import Scheduler
from lakemark.selection.filters import parse_filter
from lakemark.selection.relations import Column, Description, Relation

_MOST_SUGGESTIONS = 30
_PREVIEW_ROWS = 20
#: The keys that decide which columns a sync is offered.
_NAMING_ROWS = {"source", "object", "query", "join", "kind", "context", "inputs", "output", "format", "depth"}
_BY_FIELD = ["field", "any", "concat"]
_BY_SQL = [*_BY_FIELD, "expression"]
#: For each type of source, its kinds of object, and the increments that each kind takes.
_OFFERS: dict[str, dict[str, list[str]]] = {
    "sql": {"table": [*_BY_SQL, "twin", "change_documents", "window"], "data_model": []},
    "compass": {"table": [*_BY_SQL, "twin", "window"]},
    "files": {"table": ["delta"]},
    LAKE_SOURCE: {"table": ["delta", "request"]},
    "sap": {kind: [] for kind in get_args(Kind)}
    | {
        "table": [*_BY_FIELD, "twin", "change_documents"],
        "infoprovider": [*_BY_FIELD, "request"],
        "slt": ["delta"],
        "extractor": ["delta"],
        "odata": ["delta", *_BY_FIELD],
    },
}


class EditorApi:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._editor = SyncEditor(scheduler.project.path)
        self._latest: tuple[SyncConfig | None, float, Description | None] = (None, 0, None)

    def open(self, name: str | None = None) -> dict[str, Any]:
        self._scheduler.reload()
        config = self._scheduler.project.config
        sources = {name: _offer(source.type, source) for name, source in config.sources.items()}
        return vars(self._editor.open(name)) | {
            "sources": sources | {LAKE_SOURCE: _offer(LAKE_SOURCE, None)},
            "increment_keys": KEYS,
            "time_zone": config.time_zone,
        }

    def check(self, draft: Draft, changes: dict[str, Any] | None = None) -> dict[str, Any]:
        """The text with the form's `changes` made, the values for the form, and what is wrong."""
        text, values, problem = draft.text, None, None
        try:
            text = patched(text, changes or {})
            written = written_values(text) or {}
            values = None if foundry.is_definition(written) else written
        except ConfigError as error:
            # An alias has no value outside the file, so only the text can show it.
            problem = None if "alias" in error.problem else str(error)
        try:
            self._editor.tried(Draft(draft.name, text, draft.revision))
        except LakemarkError as error:
            problem = problem or str(error)
        return {"text": text, "values": values, "problem": problem}

    def objects(
        self, source: str, typed: str = "", kind: str | None = None, context: str | None = None
    ) -> Any:
        with self._scheduler.asking(source) as project:
            return project.discover(source, f"{typed}*", kind, context)[:_MOST_SUGGESTIONS]

    def columns(self, draft: Draft, filter: str = "") -> dict[str, Any]:
        """The source's columns, and what is wrong with `filter` given their names and types."""
        # These keys are half written while the form is being filled in.
        unfinished = {"filter", "drop_columns", "key", "mode", "schedule", "after", "max_lag", "incremental"}
        if "loadstartpoint" in draft.text.lower():
            unfinished.remove("incremental")
        try:
            project = self._editor.tried(draft)
        except ConfigError:
            text = patched(draft.text, dict.fromkeys(unfinished))
            project = self._editor.tried(Draft(draft.name, text, draft.revision))
        sync = project.config.syncs[draft.name]
        bare = {key: getattr(sync, key) for key in _NAMING_ROWS | ({"incremental"} - unfinished)}
        description = self._described(SyncConfig(**bare))
        try:
            parse_filter(filter, description, date.today())
            problem = None
        except ConfigError as error:
            problem = str(error)
        columns = [
            {"name": each.name, "type": type_name(each.type), "native": each.native_type, "label": each.label}
            for each in description.columns
            if not each.hidden
        ]
        return {"columns": columns, "key": description.key, "problem": problem}

    def preview(self, draft: Draft) -> Grid:
        project = self._editor.tried(draft)
        with self._scheduler.asking(project.config.syncs[draft.name].source, project) as project:
            return grid_of(project.preview(draft.name, _PREVIEW_ROWS))

    def save(self, draft: Draft) -> dict[str, str | None]:
        """A mistake that the next run would meet is refused. A source that is down does not bar saving."""
        project, problem = self._editor.tried(draft), None
        old, new = self._scheduler.project.config.syncs.get(draft.name), project.config.syncs[draft.name]
        if old is None or any(value != getattr(old, key) for key, value in new if key not in TIMING):
            try:
                with self._scheduler.asking(new.source, project) as project:
                    project.plan(draft.name)
            except ConfigError as error:
                raise ConfigError(f"{error.problem} Nothing was saved.", error.advice) from None
            except LakemarkError as error:
                problem = str(error)
        self._editor.save(draft)
        self._scheduler.reload()
        return {"problem": problem}

    def _described(self, sync: SyncConfig) -> Description:
        """Remembered for a minute, so that typing a filter does not ask the source at every key."""
        asked, at, description = self._latest
        if description is None or asked != sync or time.monotonic() - at > 60:
            with self._scheduler.asking(sync.source) as project:
                description = _description(project, sync)
            self._latest = (sync, time.monotonic(), description)
        return description


def _description(project: Project, sync: SyncConfig) -> Description:
    if sync.object and not (sync.join or sync.inputs or sync.output or sync.format.model_fields_set):
        return project.describe(sync.source, sync.object, sync.kind, sync.context)
    fields = (field for field in project.preview(sync, 1).schema if field.name not in own.OWN_COLUMNS)
    return Description(Relation(sync.object), tuple(Column(field.name, field.type) for field in fields))


def _offer(source_type: str, source: SourceConfig | None) -> dict[str, Any]:
    return {
        "type": source_type,
        "kinds": _OFFERS.get(source_type) or dict.fromkeys(get_args(Kind), tuple(KEYS)),
        "contexts": list(source.contexts) if isinstance(source, SapConfig) else [],
    }
