"""A pytest plugin that shares the conformance cases out among the sources. `--every-case` turns it off.

A source is read alike in every mode, and has no part in what befalls the lake. So SQLite plays every variant of
such a case, and each of the other sources plays one, in turn.
"""

from collections import defaultdict

import pytest

#: Neighbours play different modes, so the servers stand together: only they can play some of the cases.
_SHARING = (
    "TestPostgres",
    "TestGenericPath",
    "TestMariaDb",
    "TestSapTables",
    "TestOData",
    "TestCompass",
    "TestFeather",
)
#: To a source, all inputs of these are the same.
_ABOUT_THE_LAKE = (
    "killed",
    "two_runs_start_together",
    "slower_run_loses_where_there_are_no_locks",
    "table_changed_from_outside",
    "comparing_keys_during_a_refill_is_refused",
)


def pytest_addoption(parser):
    parser.addoption("--every-case", action="store_true", help="play each conformance case on each source")


@pytest.hookimpl(trylast=True)  # After -k, so that a variant which is asked for is played.
def pytest_collection_modifyitems(config, items):
    if config.option.every_case:
        return
    variants = defaultdict(lambda: defaultdict(list))
    for item in items:
        if item.cls and item.cls.__name__ in _SHARING:
            case = item.callspec.params["case"]
            name = (
                case.play.__name__ if case.play.__name__ in _ABOUT_THE_LAKE else case.name.rpartition("-")[0]
            )
            variants[_SHARING.index(item.cls.__name__)][name].append(item)
    spared = set()
    for first, cases in variants.items():
        for turn, alike in enumerate(cases.values(), first):
            spared.update(set(alike) - {alike[turn % len(alike)]})
    items[:] = [item for item in items if item not in spared]


def pytest_report_teststatus(report):
    """What a source cannot express is counted apart, so that a skip means that something is not installed."""
    if report.skipped and "lacks" in dict(report.user_properties):
        return "inapplicable", "-", "INAPPLICABLE"
    return None
