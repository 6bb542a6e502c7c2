"""Whatever the options, and whatever happens in whichever order, the lake agrees with its source.

A seed decides a project (`designs`) and some fifty `events`, between which the `checks` must hold.
`LAKEMARK_SEEDS=500` plays the first 500 seeds, and with `-k 'seed_137]'` one of them.
"""

import os
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest

from tests.proofs.histories import checks
from tests.proofs.histories.designs import choose_design
from tests.proofs.histories.events import choose_events
from tests.proofs.histories.history import History

#: Between them, these have every kind of table and of consumer.
QUICK_SEEDS = [0, 2, 5, 17, 18, 19, 23, 60, 467]
SEEDS = range(int(os.environ.get("LAKEMARK_SEEDS", "0"))) or QUICK_SEEDS


class Failure(NamedTuple):
    error: Exception
    steps: list

    @property
    def kind(self):
        return type(self.error), str(self.error).partition(":")[0]


def play(design, events):
    """The failure that these events lead to, if any."""
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        history = History(Path(folder), design)
        history.rig_engine(patch)
        try:
            for happen, seed in events:
                happen(history, Random(seed))
            checks.lake_is_sound(history)
        except Exception as error:
            return Failure(error, history.steps)
    return None


def shortened(failure, design, events):
    """The same kind of failure, without the events that it does not need."""
    for length in (8, 3, 1):
        for start in reversed(range(0, len(events), length)):
            fewer = events[:start] + events[start + length :]
            if (again := play(design, fewer)) and again.kind == failure.kind:
                failure, events = again, fewer
    return failure


@pytest.mark.parametrize("seed", SEEDS, ids="seed_{}".format)
def test_the_lake_agrees_with_its_source(seed):
    random = Random(seed)
    design = choose_design(random)
    events = choose_events(random, design)
    if failure := play(design, events):
        error, steps = shortened(failure, design, events)
        raise AssertionError("\n".join([f"Seed {seed} fails with {error!r} after:", *steps])) from error
