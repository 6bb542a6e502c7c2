"""Changes that a plain `WHERE changed > last` loses or doubles."""

import os
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from unittest.mock import patch

from lakemark.testing.backend import Odd
from lakemark.testing.case import BOTH_MODES, cases
from lakemark.testing.trial import ITEMS, Ago, Trial, Values


@dataclass(frozen=True)
class Story:
    """Rounds of rows `(id, qty, *fields)` to write. After each round, one run has to bring exactly those."""

    fields: str | Mapping[str, str]
    rounds: Sequence[Sequence[Values]]
    sync: Mapping[str, Any] = field(default_factory=dict)
    #: What the watermark reads at the end.
    watermark: str = ""


def _at(text: str) -> datetime:
    return datetime.fromisoformat(text)


def _january(day: int) -> date:
    return date(2025, 1, day)


#: Berlin's clocks showed it twice. A source whose times are all in UTC does not hold it.
REPEATED_WALL_TIME = _at("2025-10-26 02:10")
_DAY = date(2025, 3, 4)
_EITHER = {"incremental": {"type": "any", "fields": ["created", "changed"]}}
_PAIR = {"incremental": {"type": "concat", "fields": ["day", "clock"]}}
_TWO_DATES = {"created": "date", "changed": "date"}
_CREATED_OR_CHANGED: list[list[Values]] = [
    [(1, 1, _january(1), None), (2, 1, _january(1), _january(9))],
    [(3, 1, _january(10), None), (4, 1, None, None), (1, 2, _january(1), _january(11))],
]
# fmt: off
STORIES = {
    "tie on a date": Story("date", [[(1, 1, _DAY), (2, 1, _DAY), (3, 1, _DAY)], [(4, 1, _DAY), (2, 2, _DAY)]]),
    "tie on today": Story("date", [[(1, 1, Ago()), (2, 1, Ago())], [(3, 1, Ago()), (2, 2, Ago())]]),
    "tie on a date in digits": Story(
        "text(8)", [[(1, 1, "20250304"), (2, 1, "00000000")], [(3, 1, "20250304"), (2, 2, "00000000")]],
        watermark="20250304"),
    "tie on a time with no overlap": Story(
        "timestamp", [[(1, 1, Ago(5))], [], [(2, 1, Ago(5))]],
        {"incremental": {"fields": ["changed"], "overlap": "0s"}}),
    "value that returns within a tie": Story("date", [[(1, 5, _DAY)], [(1, 6, _DAY)], [(1, 5, _DAY)]]),
    "stamp behind the watermark": Story("instant", [[(1, 1, Ago(1))], [(2, 1, Ago(14))]]),
    "counter behind the watermark": Story("bigint", [[(1, 1, 10)], [(3, 1, 30)], [(2, 1, 20)]]),
    "microseconds": Story(
        "timestamp",
        [[(1, 1, _at("2025-03-04 08:00:00.123456"))], [(2, 1, _at("2025-03-04 08:00:00.999999"))]],
        watermark="2025-03-04 08:00:00.999999"),
    "tenths of a microsecond": Story(
        "timestamp(7)",
        [[(1, 1, "2025-03-04 08:00:00.1234567")],
         [(2, 1, "2025-03-04 08:00:00.1234569"), (3, 1, "2025-03-04 08:00:00.4")],
         [(4, 1, "2025-03-04 08:00:00.9999999")]],
        watermark="2025-03-04 08:00:00.9999999"),
    "counter beyond a float": Story(
        "bigint", [[(1, 1, 9007199254740995)], [(2, 1, 9007199254740996)], [(3, 1, 9007199254740997)]],
        {"incremental": {"fields": ["changed"], "overlap": 0}}, "9007199254740997"),
    "counter beyond 63 bits": Story(
        "unsigned bigint", [[(1, 1, 2**64 - 2)], [(2, 1, 2**64 - 1)]], watermark=str(2**64 - 1)),
    "decimal counter": Story(
        "decimal(15,2)", [[(1, 1, Decimal("9.99"))], [(2, 1, Decimal("10.01"))]], watermark="10.01"),
    "counter of no declared precision": Story(
        "number", [[(1, 1, Decimal(99))], [(2, 1, Decimal(100))], [(3, 1, Decimal("100.5"))]]),
    "counter that looks like a date": Story(
        "bigint", [[(1, 1, 20250130), (2, 1, 20250131)], [(3, 1, 20250132)], [(4, 1, 20250201)]]),
    "padded text counter": Story("text(4)", [[(1, 1, "0099")], [(2, 1, "0100")]], watermark="0100"),
    "padded text counter that outgrows its width": Story(
        "text", [[(1, 1, "01"), (2, 1, "99")], [], [(3, 1, "100")], [(4, 1, "101")]],
        {"incremental": {"fields": ["changed"], "overlap": 0}}),
    "text watermark without case": Story("caseless text", [[(1, 1, "a1"), (2, 1, "D4")], [(3, 1, "c3")]]),
    "NULL watermark": Story(
        "timestamp", [[(1, 1, None), (2, 1, Ago(days=1))], [(3, 1, None), (1, 2, None)], [(3, 1, Ago(1))]]),
    "watermark that is NULL throughout at first": Story(
        "bigint", [[(1, 1, None)], [(2, 1, None)], [(3, 1, 7)], [(4, 1, 8), (1, 2, None)]]),
    "table that is empty at first": Story("text(8)", [[], [(1, 1, "20250304")], [(2, 1, "20250304")]]),
    "created or changed": Story(_TWO_DATES, _CREATED_OR_CHANGED, _EITHER),
    "one field running ahead": Story(
        _TWO_DATES,
        [[(1, 1, _january(1), _january(2)), (2, 1, _january(30), None)], [(1, 2, _january(1), _january(5))]],
        _EITHER),
    "field that gets its first value": Story(
        {"created": "text(8)", "changed": "text(8)"},
        [[(1, 1, "20250101", "00000000"), (2, 1, "20250130", "00000000")], [(1, 2, "20250101", "20250105")],
         [(2, 2, "20250130", "20250131")]],
        _EITHER),
    "date and time as text": Story(
        {"day": "text(8)", "clock": "text(6)"},
        [[(1, 1, "20250610", "231500")],
         [(2, 1, "20250611", "000500"), (3, 1, "20250610", "240000"), (4, 1, "20250611", "")],
         [(5, 1, "20250611", "090500")]],
        _PAIR),
    "date and time as numbers": Story(
        {"day": "int", "clock": "int"},
        [[(1, 1, 20250610, 231500)], [(2, 1, 20250611, 500), (3, 1, 20250610, 240000)],
         [(4, 1, 20250611, 90500)], [(5, 1, 20250611, 100000), (6, 1, 20250611, None)]],
        _PAIR),
    "date and time as unpadded text": Story(
        {"day": "text(8)", "clock": "text(6)"},
        [[(1, 1, "20250611", "90500")], [(2, 1, "20250611", "100000")]], _PAIR),
    "date and time of day": Story(
        {"day": "date", "clock": "time"},
        [[(1, 1, _DAY, "23:15:00")], [(2, 1, date(2025, 3, 5), "00:05:00"), (3, 1, _DAY, "23:15:00")]], _PAIR),
    "overlap across midnight": Story(
        {"day": "text(8)", "clock": "text(6)"},
        [[(1, 1, "20250611", "000500")], [(2, 1, "20250610", "235500")]], _PAIR),
}
# fmt: on


def _play(trial: Trial, story: Story) -> None:
    fields = {"changed": story.fields} if isinstance(story.fields, str) else story.fields
    table = trial.table({"id": "int", "qty": "int", **fields}, **story.sync)
    for rows in story.rounds:
        table.put(*rows)
        result = table.sync()
    if story.watermark:
        assert _digits(story.watermark) in _digits(str(result.watermark))


def _digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))


@cases(STORIES, BOTH_MODES)
def every_change_arrives_once(trial: Trial, story: Story) -> None:
    _play(trial, story)


@cases()
def expression_as_watermark(trial: Trial) -> None:
    trial.need(trial.backend.speaks_sql, "SQL expressions")
    sync = {"incremental": {"type": "expression", "sql": "coalesce(changed, created)"}}
    _play(trial, Story(_TWO_DATES, _CREATED_OR_CHANGED, sync))


@cases({"times": ("timestamp", None), "dates in pages": ("date", 3)}, BOTH_MODES)
def random_history(trial: Trial, kind: str, page: int | None, seed: int = 0) -> None:
    """Ties, late stamps, NULLs, future values, returning values and deletes, mixed."""
    chance, minutes = random.Random(seed), 50_000
    deletes = trial.mode == "merge" and trial.backend.shows_deletes
    table = trial.table(
        ITEMS | {"changed": kind}, max_rows_per_run=page, deletes="always" if deletes else None
    )
    table.put((-1, 0, Ago(minutes)))
    for _ in range(6):
        minutes -= chance.choice((0, 5, 3000))
        stamps = (Ago(minutes), Ago(minutes + 10), Ago(days=-400), None)
        table.put(*((n, chance.randrange(2), chance.choice(stamps)) for n in chance.sample(range(7), 3)))
        if deletes:
            table.remove(chance.randrange(7))
        while table.run().more:
            pass
        table.check()


@cases(modes=["append"])
def equal_rows_without_a_key_are_counted(trial: Trial) -> None:
    table = trial.table(ITEMS, primary_key=())
    for copies in (2, 1, 2):
        table.add(*[(1, 1, Ago(5))] * copies)
        table.sync()


@cases({"time": "changed", "counter": "id"}, BOTH_MODES)
def late_commit(trial: Trial, watermark: str) -> None:
    table = trial.table(incremental=watermark)
    with table.uncommitted((1, 1, Ago(2))):
        table.put((2, 1, Ago(1)))
        table.sync()
    table.sync()


@cases(
    {
        "time": ("changed", None, False),
        "time past its overlap": ("changed", "0s", False),
        "counter": ("id", 0, False),
        "counter past its overlap": ("id", "0s", False),
        "role that can only read": ("changed", "0s", True),
    },
    BOTH_MODES,
)
def transaction_longer_than_the_overlap(trial: Trial, watermark: str, overlap: Any, limited: bool) -> None:
    trial.need(trial.backend.shows_transactions, "list of open transactions")
    table = trial.table(incremental={"fields": [watermark], "overlap": overlap})
    if limited:
        trial.backend.set_password("only-reads")
        trial.source = trial.backend.with_password("only-reads")
    table.put((1, 1, Ago(days=9)))
    table.sync()
    with table.uncommitted((2, 1, Ago(days=8))):
        for number in (3, 4):
            table.put((number, 1, Ago(days=9 - number)))
            table.sync()
    assert not table.sync().warnings


@cases(modes=BOTH_MODES)
def transaction_open_during_the_first_load(trial: Trial) -> None:
    trial.need(trial.backend.shows_transactions, "list of open transactions")
    table = trial.table()
    with table.uncommitted((1, 1, Ago(days=8))):
        table.put((2, 1, Ago(days=1)))
        table.sync()
    table.sync()


@cases()
def comparing_keys_repairs_what_came_later_than_the_overlap(trial: Trial) -> None:
    table = trial.table(deletes="always")
    table.put((1, 1, Ago(days=9)), (2, 1, Ago(1)))
    table.sync()
    table.put((1, 2, Ago(days=8)), (3, 1, Ago(days=8)))
    assert table.sync().warnings


@cases()
def unpadded_text_counter_is_flagged_or_counted(trial: Trial) -> None:
    table = trial.table(ITEMS | {"changed": "text"})
    for number in (99, 100):
        table.put((number, 1, str(number)))
        result = table.sync()
    assert result.watermark == "100" or any("changed" in text.lower() for text in result.warnings)


@contextmanager
def _client_in(zone: str) -> Iterator[None]:
    try:
        with patch.dict(os.environ, TZ=zone):
            time.tzset()
            yield
    finally:
        time.tzset()


@cases(
    {
        "in UTC": ("UTC", None),
        "in Tokyo": ("Asia/Tokyo", None),
        "via Denver": ("Asia/Tokyo", "America/Denver"),
    }
)
def clock_change(trial: Trial, client: str, connection: str | None) -> None:
    table = trial.table(ITEMS | {"planned": "timestamp"})
    if connection:
        trial.source = trial.backend.in_zone(connection)
    never_in_berlin = _at("2025-03-30 02:30")
    with _client_in(client):
        table.put((3, 1, never_in_berlin, None), (1, 1, _at("2025-10-26 02:50"), never_in_berlin))
        table.sync()
        table.put((2, 1, REPEATED_WALL_TIME, None))
        table.sync()


@cases({"in Tokyo": None, "via Denver": "America/Denver"})
def zoned_times_keep_their_instant(trial: Trial, connection: str | None) -> None:
    table = trial.table(ITEMS | {"changed": "instant"})
    if connection:
        trial.source = trial.backend.in_zone(connection)
    with _client_in("Asia/Tokyo"):
        for number, hour in enumerate((0, 1, 2)):
            table.put((number, 1, datetime(2025, 10, 26, hour, 30, tzinfo=UTC)))
            table.sync()


@cases(
    {
        "mistyped year": ("timestamp", _at("2205-05-01 09:00")),
        "end of time": ("timestamp", _at("9999-12-31 00:00")),
        "last date": ("date", date.max),
        "last date in digits": ("text(8)", "99991231"),
        "next week": ("instant", Ago(days=-7)),
    },
    BOTH_MODES,
)
def future_value(trial: Trial, kind: str, future: Any) -> None:
    table = trial.table(ITEMS | {"changed": kind})
    table.put((1, 1, Ago(days=3)), (2, 1, future))
    assert any("1 row" in text and "future" in text for text in table.sync().warnings)
    table.put((3, 1, Ago(days=2)))
    assert _digits(str(table.sync().watermark))[:8] <= f"{trial.backend.now():%Y%m%d}"


@cases(modes=BOTH_MODES)
def infinite_watermark(trial: Trial) -> None:
    table = trial.table()
    table.put((1, 1, Ago(days=3)), (2, 1, Odd("infinity")))
    table.refused("changed", "infinity")
    table.settings["bad_values"] = "nullify"
    table.run()
    table.put((3, 1, Ago(days=2)))
    table.run()
    table.expect([(1, 1, Ago(days=3)), (2, 1, None), (3, 1, Ago(days=2))])
