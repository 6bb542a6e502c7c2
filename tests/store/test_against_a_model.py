"""Random loads, activations, rollbacks and upkeep, checked against a few dictionaries."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pyarrow as pa
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.lab import Lab

SCHEMA = pa.schema({"_mode": pa.string(), "id": pa.int64(), "value": pa.int64(), "note": pa.string()})
RECORD = st.tuples(
    st.sampled_from(["", "", "N", "X", "A", "D", "R"]),
    st.integers(0, 11),
    st.integers(-5, 5),
    st.sampled_from(["a", "b"]),
)


def folded(rows, records, how):
    rows, pending = dict(rows), Counter()
    for mode, key, value, note in records:
        if mode in ("D", "R"):
            rows.pop(key, None)
            pending.pop(key, None)
        elif mode == "X":
            if how == "sum" and key in rows:
                rows[key] = (rows[key][0] + value, rows[key][1])
            elif how == "sum":
                pending[key] += value
        elif key not in rows:
            rows[key] = (value + pending.pop(key, 0), note)
        else:
            old = rows[key][0]
            results = {
                "overwrite": old + value if mode == "A" else value,
                "sum": old + value,
                "min": min(old, value),
                "max": max(old, value),
            }
            rows[key] = (results[how], note)
    return rows


class DataStore(RuleBasedStateMachine):
    @initialize(how=st.sampled_from(["overwrite", "sum", "min", "max"]))
    def start(self, how):
        self.how, self.rows, self.waiting, self.activations = how, {}, {}, {}
        self.lab = Lab(Path(tempfile.mkdtemp()))
        self.lab.execute("create table t (id integer primary key, value integer, note text)")
        self.lab.define("t", measures={"value": how}, max_file_size="3 rows", retention={"versions": "0s"})
        self.lab.define("mart", source="lake", object="t", key="note", measures={"value": "sum"})
        self.project = self.lab.project
        self.project.run(check=True)
        self.table = self.project.table("t")

    def teardown(self):
        if hasattr(self, "lab"):
            shutil.rmtree(self.lab.folder)

    @rule(records=st.lists(RECORD, min_size=1, max_size=14), activate=st.sampled_from([None, False, True]))
    def load(self, records, activate):
        request = self.table.load(pa.table(list(zip(*records, strict=True)), SCHEMA)).request
        self.waiting[request] = records
        if activate is None:
            return
        for activation in self.table.activate(each=activate):
            self.activations[activation.request] = (self.rows, activation.covers)
            self.rows = folded(
                self.rows, [r for load in activation.covers for r in self.waiting.pop(load)], self.how
            )
        assert not self.waiting

    @precondition(lambda self: self.waiting or self.activations)
    @rule(data=st.data())
    def roll_back(self, data):
        request = data.draw(st.sampled_from(sorted([*self.waiting, *self.activations])))
        self.table.rollback(request)
        self.waiting = {load: records for load, records in self.waiting.items() if load < request}
        for undone in sorted((number for number in self.activations if number >= request), reverse=True):
            self.rows, _ = self.activations.pop(undone)

    @rule()
    def maintain(self):
        log = self.lab.log("t", "_request", "_record")
        self.project.maintain("t")
        assert self.lab.log("t", "_request", "_record") == log

    @rule()
    def feed_the_mart(self):
        self.project.run("mart", check=True)
        totals = Counter()
        for value, note in self.rows.values():
            totals[note] += value
        assert {note: value for note, value in self.lab.rows("mart", "note", "value") if value} == {
            n: v for n, v in totals.items() if v
        }

    @invariant()
    def the_table_and_its_log_match_the_model(self):
        assert {key: (value, note) for key, value, note in self.lab.rows("t")} == self.rows
        assert self.lab.frame("t").height == len(self.rows)
        assert self.lab.frame("t__inbound").height == sum(map(len, self.waiting.values()))
        self.lab.assert_log_replays("t", ["value"] if self.how in ("overwrite", "sum") else [])


TestDataStore = DataStore.TestCase
TestDataStore.settings = settings(
    max_examples=12, stateful_step_count=14, deadline=None, derandomize=True, database=None
)
