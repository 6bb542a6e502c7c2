"""One case's world: source tables, a record of what was written to them, and the lake that has to match."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from deltalake import DeltaTable

from lakemark.config.project import ProjectConfig
from lakemark.names import find_name
from lakemark.project import Project
from lakemark.results import RunResult
from lakemark.testing.backend import Backend, Row, SourceEntry, Unsupported
from lakemark.testing.lake import exact, read_delta, replayed, tally

Values = tuple[Any, ...]
ITEMS = {"id": "int", "qty": "int", "changed": "timestamp"}


@dataclass(frozen=True)
class Ago:
    """A time before the case began, on the source's clock. It takes the type of its column."""

    minutes: float = 0
    days: int = 0


class Trial:
    def __init__(self, backend: Backend, folder: Path, mode: str) -> None:
        self.backend, self.folder, self.mode = backend, folder, mode
        self.lake = folder / "lake"
        self.source: SourceEntry = backend.source
        self.tables: list[Subject] = []
        self._began = backend.now().replace(microsecond=0)
        self._instant = datetime.now(UTC).replace(microsecond=0)

    def table(
        self,
        columns: Mapping[str, str] = ITEMS,
        primary_key: Sequence[str] = ("id",),
        name: str = "items",
        **sync: Any,
    ) -> "Subject":
        """A new source table and its sync, whose watermark is `changed` if there is such a column."""
        self.backend.create(name, columns, primary_key)
        defaults = {"mode": self.mode, "incremental": "changed" if "changed" in columns else None}
        self.tables.append(Subject(self, name, dict(columns), tuple(primary_key), defaults | sync))
        return self.tables[-1]

    def need(self, ability: bool, what: str) -> None:
        if not ability:
            raise Unsupported(what)

    def value(self, kind: str, value: Any) -> Any:
        if isinstance(value, Ago):
            moment = (self._instant if kind == "instant" else self._began) - timedelta(
                value.days, minutes=value.minutes
            )
            value = moment.date() if kind == "date" else f"{moment:%Y%m%d}" if kind == "text(8)" else moment
        if not self.backend.holds(kind, value):
            raise Unsupported(f"{kind} that holds {value!r}")
        return value

    def check_at_rest(self) -> None:
        """Whatever a case did: one more run changes nothing, and the log replays to the table."""
        for table in self.tables:
            if table.last:
                before, status = table.state(), table.last.status
                result = table.attempt()
                assert result.status == status, result.error
                assert table.state() == before
                table.check_log()


@dataclass
class Subject:
    """Rows are tuples in the order of `columns`, and are told apart by the key or else the first column."""

    trial: Trial
    name: str
    columns: dict[str, str]
    primary_key: tuple[str, ...]
    settings: dict[str, Any]
    written: dict[Values, Row] = field(default_factory=dict)
    #: The source's rows at the last `sync`, and every version that a `sync` has met.
    synced: dict[Values, Row] = field(default_factory=dict)
    versions: list[Row] = field(default_factory=list)
    last: RunResult | None = None
    #: The source's name for a stored column, where they differ by more than case.
    renamed: dict[str, str] = field(default_factory=dict)

    def put(self, *rows: Values) -> None:
        """Insert the rows, or update those that exist."""
        new = []
        for row in map(self._named, rows):
            if (identity := self._identity(row)) in self.written:
                self.trial.backend.update(self.name, self._where(identity), row)
            else:
                new.append(row)
            self.written[identity] = row
        if new:
            self.trial.backend.insert(self.name, new)

    def add(self, *rows: Values) -> None:
        """Insert the rows, even beside their likes."""
        named = [self._named(row) for row in rows]
        self.trial.backend.insert(self.name, named)
        for row in named:
            self.written[(*self._identity(row), len(self.written))] = row

    @contextmanager
    def uncommitted(self, values: Values) -> Iterator[None]:
        row = self._named(values)
        with self.trial.backend.uncommitted(self.name, row):
            yield
        self.written[self._identity(row)] = row

    def remove(self, *identity: Any) -> None:
        """Delete the rows whose key begins with these values."""
        self.trial.backend.delete(self.name, self._where(identity))
        self.written = {key: row for key, row in self.written.items() if key[: len(identity)] != identity}

    def remake(self, columns: Mapping[str, str], *rows: Values) -> None:
        self.trial.backend.drop(self.name)
        self.trial.backend.create(self.name, columns, self.primary_key)
        self.columns, self.written = dict(columns), {}
        self.put(*rows)

    @property
    def config(self) -> dict[str, Any]:
        keys = {"source": "erp", "retry": {"count": 0}, **self.trial.backend.sync(self.name), **self.settings}
        return {
            "lake": str(self.trial.lake),
            "sources": {"erp": self.trial.source},
            "syncs": {self.name: {name: value for name, value in keys.items() if value is not None}},
        }

    @property
    def project(self) -> Project:
        return Project(ProjectConfig(**self.config))

    def attempt(self, **options: Any) -> RunResult:
        [self.last] = self.project.run(**options)
        assert "Unexpected" not in (self.last.error or ""), self.last.error
        return self.last

    def run(self, **options: Any) -> RunResult:
        result = self.attempt(**options)
        assert result.status == "ok", result.error
        return result

    def sync(self, **options: Any) -> RunResult:
        """Run, and require exactly the changes since the last `sync`, each once."""
        new = self.written.keys() - self.synced.keys()
        gone = self.synced.keys() - self.written.keys()
        changed = len(self._fresh()) - len(new)
        result = self.run(**options)
        self.check()
        if self.settings["mode"] == "merge":
            assert (result.inserted, result.updated, result.deleted) == (len(new), changed, len(gone))
        return result

    def check(self) -> None:
        """The table holds the source's rows or, in append mode, each of their versions."""
        self.versions += self._fresh()
        self.synced = dict(self.written)
        self.expect(self.versions if self.settings["mode"] == "append" else list(self.written.values()))

    def expect(self, rows: Sequence[Row | Values]) -> None:
        arrives_as = self.trial.backend.arrives_as
        named = (row if isinstance(row, Mapping) else self._named(row, held=False) for row in rows)
        wanted = self._tally(
            [{n: arrives_as(k, row.get(n)) for n, k in self.columns.items()} for row in named]
        )
        found = self._tally(self.rows())
        missing, extra = list((wanted - found).elements()), list((found - wanted).elements())
        assert not (missing or extra), (
            f"{len(missing)} missing, such as {missing[:4]}; {len(extra)} extra, such as {extra[:4]}"
        )

    def refused(self, *words: str, **options: Any) -> RunResult:
        """Run, and require a failure that names the sync and the words, and leaves all as it was."""
        before = self.state()
        result = self.attempt(**options)
        assert (result.status, result.exit_status > 0) == ("failed", True)
        for word in (self.name, *words):
            assert word.lower() in str(result.error).lower()
        assert self.state() == before
        return result

    def rows(self) -> list[dict[str, Any]]:
        """The table, with the case's own spelling of the column names."""
        rows = self.stored_rows()
        names = {
            name: find_name(name, self.columns) or name for row in rows[:1] for name in row
        } | self.renamed
        return [{names[name]: value for name, value in row.items()} for row in rows]

    def stored_rows(self) -> list[dict[str, Any]]:
        return read_delta(self.trial.lake / self.name)

    def stored_types(self) -> dict[str, str]:
        fields = DeltaTable(self.trial.lake / self.name).schema().fields
        return {field.name.lower(): str(field.type) for field in fields}

    def log(self) -> list[dict[str, Any]]:
        return read_delta(self.trial.lake / f"{self.name}__changelog")

    def modes(self) -> Counter[str]:
        return Counter(image["_mode"] for image in self.log())

    def state(self) -> tuple[object, ...]:
        return tally(self.rows()), tally(self.log()), self.project.status()[0].watermark

    def check_log(self) -> None:
        if key := self.project.table(self.name).key:
            assert tally(replayed(self.log(), key)) == tally(self.stored_rows())

    def _fresh(self) -> list[Row]:
        return [row for key, row in self.written.items() if self.synced.get(key) != row]

    def _tally(self, rows: Sequence[Row]) -> Counter[Values]:
        return Counter(tuple(exact(row[name], kind) for name, kind in self.columns.items()) for row in rows)

    def _named(self, values: Values, *, held: bool = True) -> Row:
        return {
            name: self.trial.value(kind, value) if held or isinstance(value, Ago) else value
            for (name, kind), value in zip(self.columns.items(), values, strict=True)
        }

    @property
    def _identifying(self) -> Sequence[str]:
        return self.primary_key or self.settings.get("key") or list(self.columns)[:1]

    def _identity(self, row: Row) -> Values:
        return tuple(row[name] for name in self._identifying)

    def _where(self, identity: Values) -> Row:
        return dict(zip(self._identifying, identity, strict=False))
