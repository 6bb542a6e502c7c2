"""The watermark of one field, and the rules by which the next run's starting point moves."""

from dataclasses import field, replace
from datetime import datetime, timedelta
from typing import Any

from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.increments.scales import Scale, TimeScale
from lakemark.sources.protocol import Clock

COUNTER_OVERLAP = timedelta(minutes=15)
#: On a counter's first load no earlier run says how far to go back, so go back this far, or by a hundredth.
FIRST_COUNTER_OVERLAP = 10_000
_LONGEST_TRAIL = 32


@frozen
class Mark:
    """All values are points on the field's scale. A floor of None reads everything."""

    high: int | None = None
    floor: int | None = None
    #: Where the floor would be if no transaction had been open.
    free_floor: int | None = None
    #: Marks that are younger than the overlap, with the time at which each was first seen.
    trail: tuple[tuple[datetime, int], ...] = ()
    #: For each transaction still open, the floor from before it began.
    holds: dict[str, int | None] = field(default_factory=dict)
    #: The high mark in the source's own spelling, where that is finer than a point.
    exact: str | None = None
    #: Where an override cut off the first load. It counts like `start`.
    start: int | None = None

    def shown(self, scale: Scale) -> str | None:
        return None if self.high is None else self.exact or scale.show(self.high)

    def saved(self, scale: Scale) -> dict[str, Any]:
        def show(point: int | None) -> str | None:
            return None if point is None else scale.show(point)

        return {
            "form": scale.form,
            "high": self.shown(scale),
            "floor": show(self.floor),
            "free_floor": show(self.free_floor),
            "start": show(self.start),
            "trail": [[seen.isoformat(), show(point)] for seen, point in self.trail],
            "holds": {name: show(point) for name, point in self.holds.items()},
        }

    @classmethod
    def restored(cls, saved: dict[str, Any], scale: Scale) -> "Mark":
        def read(text: str | None) -> int | None:
            return None if text is None else scale.read(text)

        return cls(
            high=read(saved["high"]),
            floor=read(saved["floor"]),
            free_floor=read(saved["free_floor"]),
            trail=tuple((datetime.fromisoformat(seen), scale.read(text)) for seen, text in saved["trail"]),
            holds={name: read(text) for name, text in saved["holds"].items()},
            exact=saved["high"],
            start=read(saved["start"]),
        )


@frozen
class Track:
    """One field during one run."""

    scale: Scale
    mark: Mark
    clock: Clock
    overlap: timedelta | int | None
    #: Values beyond this do not move the mark.
    bound: int | None

    def __post_init__(self) -> None:
        if isinstance(self.overlap, int) and self.overlap and isinstance(self.scale, TimeScale):
            raise ConfigError(
                f"`{self.scale.name}` is a time, so its `overlap` needs a unit.", "Write it like 15m."
            )

    @property
    def _lateness(self) -> timedelta:
        if isinstance(self.overlap, timedelta):
            return self.overlap
        if isinstance(self.scale, TimeScale):
            return self.scale.default_overlap() if self.overlap is None else timedelta(0)
        return COUNTER_OVERLAP

    def after(self, high: int | None, exact: str | None = None) -> Mark:
        """The mark once this run has read everything from the floor, and seen `high`."""
        mark, now = self.mark, self.clock.now
        if high is not None and (
            mark.high is None
            or high > mark.high
            or (high == mark.high and (exact or "") > (mark.exact or ""))
        ):
            trail = mark.trail if high == mark.high else (*mark.trail, (now, high))
            # Dropping a mark from the middle only makes the floor wait for the next one.
            mark = replace(mark, high=high, exact=exact, trail=trail[:8] + trail[8:][8 - _LONGEST_TRAIL :])
        if mark.high is None:
            return mark
        by_count = isinstance(self.overlap, int) and not isinstance(self.scale, TimeScale)
        # This run began an overlap after those marks were seen, so whatever lies below them has been read.
        settled = [] if by_count else [point for seen, point in mark.trail if now - seen >= self._lateness]
        candidates = [mark.free_floor, mark.floor, self._stepped_back(mark.high), *settled]
        free_floor = max((point for point in candidates if point is not None), default=None)
        holds = {name: mark.holds.get(name, mark.free_floor) for name in sorted(self.clock.open_transactions)}
        limits = [free_floor, *holds.values(), *([mark.floor] if self.clock.untraced_transaction else [])]
        floor = None if None in limits else min(point for point in limits if point is not None)
        trail = () if by_count else tuple(step for step in mark.trail if step[1] not in settled)
        # The floor never falls: rows below it were not hashed, and would come twice.
        if mark.floor is not None:
            floor = max(mark.floor, mark.floor if floor is None else floor)
        return replace(mark, floor=floor, free_floor=free_floor, trail=trail, holds=holds)

    def _stepped_back(self, high: int) -> int | None:
        if isinstance(self.scale, TimeScale):
            point = high - self._lateness // timedelta(microseconds=1)
            return point - point % self.scale.step
        if isinstance(self.overlap, int):
            return high - self.scale.read(str(self.overlap))
        if self.mark.high is None:
            return high - max(self.scale.read(str(FIRST_COUNTER_OVERLAP)), abs(high) // 100)
        return None
