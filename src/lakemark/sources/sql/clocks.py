"""A server's zone, and telling long transactions, which hold a watermark back, from those about to end."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

#: Begins the name of a transaction that had another name, or none, when the last run looked.
UNTRACED = "untraced"
_PATIENCE = 0.25


def still_open(look: Callable[[], set[str]], pause: float | None) -> tuple[frozenset[str], bool]:
    """Of the transactions open now, those that outlast a short wait, and whether any of them is untraced.

    `pause` is the time between looks; None looks once.
    """
    deadline = time.monotonic() + _PATIENCE
    names = look()
    while pause and names and time.monotonic() + pause < deadline:
        time.sleep(pause)
        # A transaction that is prepared meanwhile goes on under an untraced name.
        names = {name for name in look() if name in names or name.startswith(UNTRACED)}
    traced = frozenset(name for name in names if not name.startswith(UNTRACED))
    return traced, len(traced) < len(names)


def server_zone(name: str, now: datetime, offset: timedelta) -> tzinfo:
    """The named zone if it is known and agrees with the server's clock, else the fixed offset."""
    try:
        zone = ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return timezone(offset)
    return zone if now.astimezone(zone).utcoffset() == offset else timezone(offset)
