"""What must hold of the lake, worked out from the source alone. Each message begins with the kind of fault."""

from collections import Counter

from tests.proofs.histories.designs import FILTERS
from tests.proofs.histories.erp import SECRET


def table_matches_source(history, name, was_full):
    """After the sync `name` has caught up."""
    sync, kind = history.syncs[name], history.design.kind
    rows = _rows_of(history, name)
    where = FILTERS[sync.get("filter")]
    if sync.get("deleted_when") and kind != "append":
        where += " and gone is not 1"
    if kind not in ("totals", "records"):
        _rows_match(history, name, rows, where, was_full)
    elif name in history.cut_off:
        return
    elif kind == "totals":
        wanted = history.select(
            f"select grp, {sync['measures']['amt']}(amt) from t where {where} group by grp"
        )
        _assert_same("totals", _count(rows, "grp", "amt"), Counter(wanted))
    else:
        _assert_same("records", _count(rows, "doc", "amt"), Counter(_folded_records(history).items()))


def archived_keys(history, name):
    """The stored rows that the source no longer has and `keep_when` spares."""
    # A load that waits for activation may hold a rightful delete, from before the row was archived.
    if not history.sync.get("keep_when") or history.sync.get("activate") or not history.is_loaded("t"):
        return set()
    live = {key for (key,) in history.select("select id from t")}
    return {row["id"] for row in _rows_of(history, name) if row["doc"] == 0} - live


def mart_matches_table(history):
    amounts, members, newest = Counter(), Counter(), Counter()
    for row in _rows_for(history, "mart"):
        amounts[row["grp"]] += row["amt"] or 0
        members[row["grp"]] += 1
        newest[row["grp"]] = max(newest[row["grp"]], row["ver"])
    # A group stays when its last member has gone, and its maximum does not go back.
    groups = [row | {"amt": row["amt"] or 0} for row in history.read("mart") if row["amt"] or row["members"]]
    wanted = Counter((group, amounts[group], members[group]) for group in members)
    _assert_same("mart", _count(groups, "grp", "amt", "members"), wanted)
    if "ver" in history.syncs["mart"]["measures"]:
        too_low = [row for row in groups if row["ver"] < newest[row["grp"]]]
        assert not too_low, f"maximum: {too_low} lies below {newest}"


def copy_matches_table(history):
    columns = [name for name in history.project.table("t").schema.names if not name.startswith("_")]
    _assert_same("copy", _count(history.read("copy"), *columns), _count(_rows_for(history, "copy"), *columns))


def lake_is_sound(history):
    """At any time: each change log replays to its table, and no file holds a protected value."""
    for name in ("t", *history.design.consumers):
        if history.is_loaded(f"{name}__changelog") and (table := history.project.table(name)).key:
            try:
                history.assert_log_replays(name, table.negated)
            except AssertionError as error:
                raise AssertionError(f"log: that of `{name}` does not replay to the table") from error
    if "protect" in history.sync and not history.protection_changed:
        files = (path for path in history.lake.rglob("*") if path.is_file())
        leaks = [path.name for path in files if SECRET.encode() in path.read_bytes()]
        assert not leaks, f"leaked: {leaks}"


def _rows_match(history, name, rows, where, was_full):
    sync, kind = history.syncs[name], history.design.kind
    stored = _count(rows, "id", "ver", "doc", "grp", "amt")
    wanted = Counter(history.select(f"select id, ver, doc, grp, amt from t where {where}"))
    assert not _repeated(stored), f"doubled: {_repeated(stored)}"

    diverted = _diverted_keys(history, name)
    if name not in history.cut_off:
        lost = [row for row in wanted - stored if int(row[0]) not in diverted]
        assert not lost, f"lost: {lost}"
        if kind != "append" and "columns" in sync:
            current = {key for key, *_ in wanted if int(key) not in diverted}
            _formula_holds(sync["columns"]["multiple"], [row for row in rows if row["id"] in current])
    if was_full or kind == "snapshot" or sync.get("deletes") == "always":
        spared_doc = 0 if sync.get("keep_when") else None
        extra = [row for row in stored - wanted if int(row[0]) not in diverted and row[2] != spared_doc]
        assert not extra, f"extra: {extra}"


def _diverted_keys(history, name):
    records = [row for row in history.project.table("t").errors().to_pylist() if row["_sync"] == name]
    repeated = _repeated(_count(records, "id", "ver"))
    assert not repeated, f"diverted twice: {repeated}"
    return {int(record["id"]) for record in records}


def _formula_holds(formula, rows):
    factor = int(formula.removeprefix("amt * "))
    wrong = [row for row in rows if row["multiple"] != (row["amt"] and row["amt"] * factor)]
    assert not wrong, f"formula: {formula} in {wrong}"


def _folded_records(history):
    """Each document's amount, by the manual's table of record modes."""
    measure, amounts = history.sync.get("measures", {}).get("amt"), {}
    for doc, mode, amount in history.select("select doc, op, amt from t order by ver"):
        if mode in ("D", "R"):
            amounts.pop(doc, None)
        elif measure == "sum" or (measure and mode == "A"):
            amounts[doc] = amounts.get(doc, 0) + amount
        elif mode != "X":
            amounts[doc] = amount
    return amounts


def _rows_of(history, feeder):
    # Until a second sync has loaded, the rows are the first one's and do not say so.
    return [row for row in history.read("t") if row.get("_sync", "t") == feeder]


def _rows_for(history, consumer):
    takes_all = "filter" not in history.syncs[consumer]
    return [row for row in history.read("t") if takes_all or (row["amt"] or 0) > 20]


def _count(rows, *columns):
    return Counter(tuple(row[name] for name in columns) for row in rows)


def _repeated(counts):
    return [row for row, times in counts.items() if times > 1]


def _assert_same(what, stored, wanted):
    assert stored == wanted, f"{what}: has {list(stored - wanted)}, lacks {list(wanted - stored)}"
