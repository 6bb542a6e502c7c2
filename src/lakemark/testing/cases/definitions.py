"""A saved watermark meets another definition, another table or other columns."""

import shutil
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from deltalake import DeltaTable

from lakemark.testing.case import BOTH_MODES, cases
from lakemark.testing.trial import ITEMS, Ago, Subject, Trial

_PLANTS = ITEMS | {"plant": "text(4)", "created": "timestamp"}


def _loaded(trial: Trial, **sync: Any) -> Subject:
    table = trial.table(_PLANTS, **sync)
    table.put((1, 1, Ago(days=9), "N1", Ago(days=20)), (2, 2, Ago(days=1), "N1", Ago(days=19)))
    table.sync()
    return table


def _reloads_or_says_how(table: Subject) -> None:
    before = table.state()
    result = table.attempt()
    if result.status != "ok":
        assert "--full" in str(result.error)
        assert table.state() == before
        table.run(full=True)
        table.synced, table.versions = {}, []
    table.check()


@cases(modes=BOTH_MODES)
def widened_filter_brings_old_rows(trial: Trial) -> None:
    table = _loaded(trial, filter="plant=N1")
    table.put((3, 3, Ago(days=30), "N2", Ago(days=30)))
    assert table.run().read == 0
    table.settings["filter"] = "plant=N1,N2"
    table.sync()


@cases({"watermark": {"incremental": "created"}, "key": {"key": ["qty"]}}, BOTH_MODES)
def changed_definition(trial: Trial, change: Mapping[str, Any]) -> None:
    table = _loaded(trial)
    if trial.mode == "merge" or "key" not in change:
        table.put((3, 3, Ago(days=30), "N2", Ago(days=30)))
    table.settings |= change
    _reloads_or_says_how(table)


@cases(modes=BOTH_MODES)
def changed_source_system(trial: Trial) -> None:
    table = _loaded(trial)
    trial.backend = trial.backend.another()
    trial.source, table.written = trial.backend.source, {}
    trial.backend.create(table.name, table.columns, table.primary_key)
    table.put((1, 7, Ago(days=30), "N2", Ago(days=30)), (2, 8, Ago(days=30), "N2", Ago(days=30)))
    _reloads_or_says_how(table)


def _restore_first_version(table: Subject) -> None:
    DeltaTable(table.trial.lake / table.name).restore(0)


@cases(
    {
        "deleted": lambda table: shutil.rmtree(table.trial.lake / table.name),
        "restored": _restore_first_version,
        "edited": lambda table: DeltaTable(table.trial.lake / table.name).delete(),
        "without its ledger": lambda table: shutil.rmtree(table.trial.lake / "_lakemark"),
    },
    BOTH_MODES,
)
def table_changed_from_outside(trial: Trial, tamper: Callable[[Subject], object]) -> None:
    table = _loaded(trial)
    table.put((3, 3, Ago(days=1), "N1", Ago(days=1)), (4, 4, Ago(1), "N1", Ago(1)))
    table.sync()
    tamper(table)
    _reloads_or_says_how(table)


@cases(modes=BOTH_MODES)
def page_size_causes_no_reload(trial: Trial) -> None:
    table = _loaded(trial)
    table.settings |= {"page_size": 7, "log": "debug", "retry": {"count": 3}}
    assert table.project.plan()[0].action == "incremental"
    assert table.sync().read == 0


@cases()
def new_password_causes_no_reload(trial: Trial) -> None:
    table = trial.table()
    table.put((1, 1, Ago(days=9)), (2, 1, Ago(5)))
    for password, action in (("first-word", "first load"), ("second-word", "incremental")):
        trial.backend.set_password(password)
        trial.source = trial.backend.with_password(password)
        assert table.project.plan()[0].action == action
        table.sync()


@cases(modes=BOTH_MODES)
def added_column_is_filled_in_old_rows(trial: Trial) -> None:
    table = _loaded(trial)
    trial.backend.add_column(table.name, "grade", "text(4)", "B")
    table.run()
    table.columns["grade"] = "text(4)"
    table.expect([{**row, "grade": "B"} for row in table.written.values()])


@cases(modes=BOTH_MODES)
def dropped_column_keeps_its_values(trial: Trial) -> None:
    table = _loaded(trial)
    trial.backend.drop_column(table.name, "plant")
    del table.columns["plant"]
    table.put((3, 3, Ago(1), Ago(1)))
    assert any("plant" in text.lower() for text in table.run().warnings)
    table.columns["plant"] = "text(4)"
    table.expect(list(table.written.values()))


@cases(
    {
        "integer to decimal": ("int", 2, "decimal(15,2)", Decimal(2), Decimal("2.5")),
        "integer to wider one": ("int", 2, "bigint", 2, 2**40),
        "number to text": ("int", 7, "text", "7", "007"),
    },
    BOTH_MODES,
)
def widened_type(trial: Trial, old_kind: str, old: Any, kind: str, converted: Any, new: Any) -> None:
    table = trial.table(ITEMS | {"qty": old_kind})
    table.put((1, old, Ago(days=9)), (2, old, Ago(5)))
    table.sync()
    table.remake(ITEMS | {"qty": kind}, (1, converted, Ago(days=9)), (2, converted, Ago(5)), (3, new, Ago(1)))
    table.synced, table.versions = {}, []
    _reloads_or_says_how(table)


@cases(modes=BOTH_MODES)
def narrowed_type_cuts_no_stored_value(trial: Trial) -> None:
    table = trial.table(ITEMS | {"qty": "decimal(15,2)"}, deletes="never" if trial.mode == "merge" else None)
    table.put((1, Decimal("2.5"), Ago(days=9)))
    table.sync()
    table.remake(ITEMS, (2, 3, Ago(1)))
    if table.attempt().status == "ok":
        table.expect([(1, Decimal("2.5"), Ago(days=9)), (2, 3, Ago(1))])
    else:
        table.refused("qty")


@cases(modes=BOTH_MODES)
def columns_are_matched_by_name(trial: Trial) -> None:
    table = trial.table({"id": "int", "low": "int", "high": "int", "changed": "timestamp"})
    table.put((1, 10, 20, Ago(5)))
    table.sync()
    reordered = {"changed": "timestamp", "high": "int", "low": "int", "id": "int"}
    table.remake(reordered, (Ago(5), 20, 10, 1), (Ago(1), 40, 30, 2))
    table.sync()
