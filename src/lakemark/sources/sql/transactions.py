"""Telling long transactions, which hold a watermark back, from those that are just about to end."""

import time
from collections.abc import Callable

#: Begins the name of a transaction that had another name, or none, when the last run looked.
UNTRACED = "untraced"
_PATIENCE = 0.25


def still_open(
    look: Callable[[], set[str]], *, patient: bool, pause: float = 0.01
) -> tuple[frozenset[str], bool]:
    """Of the transactions open now, those that outlast a short wait, and whether any of them is untraced."""
    deadline = time.monotonic() + _PATIENCE
    names = look()
    while patient and names and time.monotonic() < deadline:
        time.sleep(pause)
        # A transaction that is prepared meanwhile goes on under an untraced name.
        names = {name for name in look() if name in names or name.startswith(UNTRACED)}
    traced = frozenset(name for name in names if not name.startswith(UNTRACED))
    return traced, len(traced) < len(names)
