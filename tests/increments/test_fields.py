"""Cases beyond the conformance suite, which needs no more than one source."""

import time

import pytest

from tests.lab import ago


@pytest.mark.parametrize("per_second", [1, 1000])
def test_a_unix_time_in_the_future_does_not_move_the_watermark(lab, per_second):
    now = int(time.time()) * per_second
    lab.execute(
        f"create table t (id integer, updated_at integer); insert into t values (1, {now - 99_000}), (2, {now - 98_000})"
    )
    lab.execute(f"insert into t values (3, {now * 1000})")
    lab.define("t", incremental="updated_at")
    assert "in the future" in lab.run().warnings[0]
    lab.execute(f"insert into t values (4, {now})")
    lab.run()
    assert lab.rows("t", "id") == [(1,), (2,), (3,), (4,)]


def test_a_row_with_no_watermark_value_does_not_win_once_its_rival_has_left_the_window(lab):
    lab.execute(
        "create table t (id integer, v text, at timestamp);"
        f"insert into t values (1, 'old', null), (1, 'new', '{ago(days=9)}'), (2, 'x', '{ago(days=5)}')"
    )
    lab.define("t", key="id", incremental="at")
    lab.run()
    lab.execute(f"insert into t values (3, 'y', '{ago(days=1)}')")
    lab.run()
    assert lab.rows("t", "v") == [("new",), ("x",), ("y",)]
