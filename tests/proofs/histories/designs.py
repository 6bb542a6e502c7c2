"""Choosing a project: a sync that fills the table `t`, the consumers of that table, and the engine's thresholds."""

from dataclasses import dataclass

INCREMENTS = {
    "none": None,
    "field": "ts",
    "counter": {"type": "field", "fields": ["ver"], "overlap": 3},
    "any": {"type": "any", "fields": ["made", "ts"]},
    "concat": {"type": "concat", "fields": ["day", "tod"]},
    "expression": {"type": "expression", "sql": "coalesce(ts, made)"},
    "twin": {"type": "twin", "table": "header", "mapping": "t-doc=header-doc", "fields": ["changed"]},
    "change_documents": {"type": "change_documents", "object_class": "ORDER"},
    "window": {"type": "window", "fields": ["ts"]},
}

#: Each filter, and the same in SQLite's words.
FILTERS = {None: "true", "grp=a,b": "grp in ('a', 'b')", "amt>20": "amt > 20", "doc>1": "doc > 1"}

#: What a table can be, and how often. `totals` has a row for each `grp`, and `records` folds record modes by `doc`.
KINDS = {"merge": 5, "append": 3, "snapshot": 1, "totals": 3, "records": 2}

#: Sizes that only large tables reach, each with a value that a dozen rows reach.
THRESHOLDS = {
    "columns.keys._WORTH_HEADS": 2,
    "increments.following._MOST_KEYS": 2,
    "increments.marks.FIRST_COUNTER_OVERLAP": 2,
    "increments.marks._LONGEST_TRAIL": 9,
    "lake.ledger._RECENT_EVENTS": 3,
    "runs.gathering._ENOUGH_BYTES": 1,
    "runs.hashing._HASHES_PER_FILE": 1,
    "runs.hashing._HELD_WEIGHT": 1,
    "runs.next_state._STALE_HASHES": 1,
    "runs.slicing._SHORT_LISTS_PER_TASK": 2,
    "sources.sql.session.SqlSession.max_keys": 2,
    "store.seen._HASHES_AT_ONCE": 4,
    "store.staging._BLOCK_ROWS": 1,
    "store.staging._WORTH_CONDENSING": 1,
    "store.upkeep._CLEAN_AFTER_COMMITS": 5,
}


@dataclass
class Design:
    kind: str
    increment: str
    has_primary_key: bool
    sync: dict
    consumers: dict
    is_shared: bool
    thresholds: dict
    rows_per_slice: int | None

    @property
    def rows_change(self):
        """Totals and records take each version of a row as one more posting, so their source only grows."""
        is_summed_anew = self.increment == "none" and self.sync.get("measures") == {"amt": "sum"}
        return self.kind not in ("totals", "records") or is_summed_anew


def choose_design(random):
    [kind] = random.choices(list(KINDS), list(KINDS.values()))
    # Records need an order, which these increments give and a header's time does not.
    increments = {"snapshot": ["none"], "records": ["field", "counter", "concat"]}.get(kind, list(INCREMENTS))
    increment = random.choice(increments)
    has_primary_key = kind == "totals" or increment == "change_documents" or random.random() < 0.75
    knows_key = has_primary_key and increment != "window"
    return Design(
        kind,
        increment,
        has_primary_key,
        sync=_common_keys(random, increment) | _keys_of_kind(random, kind, increment, knows_key),
        consumers=_consumers(random, kind),
        is_shared=random.random() < 0.2,
        thresholds={name: low for name, low in THRESHOLDS.items() if random.random() < 0.6},
        rows_per_slice=_maybe(random, 0.7, 3),
    )


def _maybe(random, chance, *values):
    return random.choice(values) if random.random() < chance else None


def _common_keys(random, increment):
    window = {"query": "select * from t where ts >= %loadstartpoint%"}
    return (window if increment == "window" else {"object": "t"}) | {
        "incremental": INCREMENTS[increment],
        "filter": _maybe(random, 0.3, *FILTERS),
        "deleted_when": _maybe(random, 0.25, "gone = 1"),
        "columns": _maybe(random, 0.2, {"multiple": "amt * 2"}),
        "protect": _maybe(random, 0.25, {"name": "hash"}, {"name": "encrypt"}),
        "stamp": _maybe(random, 0.2, True),
        "bad_values": _maybe(random, 0.4, "nullify", "divert"),
        "max_file_size": _maybe(random, 0.7, "2 rows", "4 rows"),
        "max_rows_per_run": _maybe(random, 0.25, 3, 5),
        "page_size": _maybe(random, 0.5, 2),
        "retention": _maybe(random, 0.3, "0s", {"log": "0s"}),
        "max_deleted": "100%",
        "on_empty": "clear",
    }


def _keys_of_kind(random, kind, increment, knows_key):
    if kind in ("append", "snapshot"):
        keys = {"mode": kind}
        if increment == "none":
            keys["stamp"] = None
    else:
        keys = {"activate": _maybe(random, 0.3, "manual", {"when": "manual", "each": True})}
    if kind == "merge":
        return keys | {
            "key": None if knows_key else ["id"],
            "deletes": _maybe(random, 0.6, "always", "always", "never"),
            "measures": _maybe(random, 0.4, {"amt": "overwrite"}),
            "keep_when": _maybe(random, 0.3, "doc = 0"),
        }
    if not knows_key:
        keys["max_rows_per_run"] = None
    if kind == "totals":
        keys |= {"key": ["grp"], "measures": {"amt": random.choice(["sum", "sum", "min", "max"])}}
    if kind == "records":
        measures = _maybe(random, 0.7, {"amt": "sum"}, {"amt": "overwrite"})
        keys |= {"key": ["doc"], "record_mode": "op", "measures": measures, "filter": None}
    if kind in ("totals", "records"):
        keys |= {"bad_values": None, "deleted_when": None}
    return keys


def _consumers(random, kind):
    def consumer(**keys):
        return keys | {
            "source": "lake",
            "object": "t",
            "filter": _maybe(random, 0.3, "amt>20"),
            "max_file_size": _maybe(random, 0.5, "2 rows"),
            "max_rows_per_run": _maybe(random, 0.3, 2),
        }

    consumers = {}
    if kind not in ("totals", "records") and random.random() < 0.6:
        measures = {"amt": "sum", "members": "sum"} | (_maybe(random, 0.3, {"ver": "max"}) or {})
        consumers["mart"] = consumer(key=["grp"], columns={"members": "1"}, measures=measures)
    if random.random() < 0.5:
        consumers["copy"] = consumer()
    return consumers
