"""A project that events happen to, with a record of each step for the report of a failure."""

from contextlib import contextmanager
from datetime import UTC

from lakemark.errors import LakemarkError
from lakemark.sources.protocol import Clock
from lakemark.sources.sql.sqlite.session import SqliteSession
from tests.lab import Lab
from tests.proofs.histories.erp import Erp


class History(Lab):
    def __init__(self, folder, design):
        self.design, self.steps, self._project = design, [], None
        super().__init__(folder)
        self.steps[:] = [
            f"# lowered: {', '.join(design.thresholds)}; rows per slice: {design.rows_per_slice}"
        ]
        self.settings["protect_key"] = "k" * 32
        self.erp = Erp(self, design)
        #: The syncs that fill the table `t`.
        self.feeders = ["t"]
        #: Those whose watermark was set by hand, and which may rightly have skipped rows.
        self.cut_off = set()
        self.was_interrupted = False
        self.protection_changed = False
        for name, keys in {"t": design.sync, **design.consumers}.items():
            self.define(name, **{key: value for key, value in keys.items() if value is not None})
        if design.is_shared:
            self.share_table()

    def rig_engine(self, patch):
        """Give the engine the source's clock, and make it treat small tables as large ones."""
        clock, cuts = SqliteSession.clock, SqliteSession.cuts

        def clock_of_history(session):
            clock(session)  # It also begins the run's transaction.
            return Clock(self.erp.now.replace(tzinfo=UTC), UTC)

        def small_cuts(session, read, rows_per_slice):
            return cuts(session, read, self.design.rows_per_slice or rows_per_slice)

        patch.setattr(SqliteSession, "clock", clock_of_history)
        patch.setattr(SqliteSession, "cuts", small_cuts)
        for name, low in self.design.thresholds.items():
            patch.setattr(f"lakemark.{name}", low)

    @property
    def project(self):
        self._project = self._project or super().project
        return self._project

    @property
    def sync(self):
        return self.syncs["t"]

    def execute(self, script):
        self.steps.append(f"lab.execute({script!r})")
        super().execute(script)

    def define(self, name, **keys):
        self.steps.append(f"lab.define({name!r}, {', '.join(f'{key}={keys[key]!r}' for key in keys)})")
        self._project = None
        super().define(name, **keys)

    def define_feeders(self, **keys):
        for name in self.feeders:
            self.define(name, **keys)

    def share_table(self):
        self.feeders.append("u")
        self.define("u", **self.sync, table="t")

    def is_loaded(self, table):
        return (self.lake / table / "_delta_log").exists()

    def read(self, table):
        return self.project.table(table).read().read_all().to_pylist()

    @contextmanager
    def command(self, words):
        """A step that Lakemark may refuse. The rest of the block is then skipped."""
        self.steps.append(f"$ lakemark {words}")
        try:
            yield
        except LakemarkError as error:
            self._accept_refusal(str(error))

    def activate(self):
        with self.command("activate t"):
            self.project.table("t").activate()

    def attempt(self, name, full=False):
        """Run a sync, and again with `--full` if it asks for that. None if it still refuses."""
        with self.command(f"run {name}" + " --full" * full):
            [result] = self.project.run(name, full=full)
            if result.status == "ok":
                troubles = [
                    warning for warning in result.warnings if "upkeep" in warning or "lags" in warning
                ]
                assert not troubles, f"warned: {troubles}"
                return result
            self._accept_refusal(result.error)
            if "--full" in result.error and not full:
                return self.attempt(name, full=True)
        return None

    def catch_up(self, name):
        """Run a sync until it has no more to read. None if it refuses."""
        for _ in range(100):
            result = self.attempt(name)
            if not result or not result.more:
                return result
        raise AssertionError(f"endless: `{name}` always has more to read")

    def _accept_refusal(self, message):
        self.steps.append(f"# {message}")
        assert "Unexpected" not in message and "missing:" not in message, f"crashed: {message}"
