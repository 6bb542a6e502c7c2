"""What every increment is given, and what it answers."""

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any

import pyarrow as pa

from lakemark.config.incremental import Incremental
from lakemark.config.values import Scalar
from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.increments.gauge import Gauge, Readings
from lakemark.increments.scales import Scale, TimeScale
from lakemark.names import find_name
from lakemark.selection.relations import Column, Description
from lakemark.selection.tree import EVERYTHING, Predicate
from lakemark.sources.protocol import Clock, Session


@frozen
class Situation:
    incremental: Incremental
    session: Session
    description: Description
    clock: Clock
    #: What this increment saved last time. Empty on a first load and on a reload.
    position: Mapping[str, Any]
    #: The table's key, in the source's names.
    key: tuple[str, ...] = ()
    #: The bounds of an earlier attempt at the same window, which a resumed load keeps.
    bounds: Mapping[str, int | None] | None = None
    default_start: Scalar | None = None
    has_rows: bool = False
    #: The table's highest value of a source column.
    highest_stored: Callable[[Column], str | None] = lambda column: None

    def saved(self, field: str) -> dict[str, Any]:
        """A field's mark, also if the source has since changed the case of its name."""
        return dict(self.position.get(find_name(field, self.position) or "", {}))

    def refuse_future(self, scale: Scale, point: int) -> None:
        if isinstance(scale, TimeScale) and point > scale.bound(self.clock):
            raise ConfigError(
                f"`{scale.show(point)}` lies ahead of the source's clock, so changes until then would be lost.",
                "Give a value that has passed.",
            )


@frozen
class Advance:
    position: dict[str, Any] = field(default_factory=dict)
    watermark: str | None = None
    warnings: tuple[str, ...] = ()


@frozen
class Window:
    """The rows that one run has to read."""

    #: The position after all of them have been read.
    advance: Callable[[Readings], Advance] = lambda readings: Advance()
    #: Each selects other rows.
    selections: tuple[Predicate, ...] = (EVERYTHING,)
    #: Nothing is left out, except what lies before `start`.
    complete: bool = True
    #: The rows from `start` on.
    from_start: Predicate = EVERYTHING
    #: What every stored row has to pass, besides the sync's filter.
    required: Predicate = EVERYTHING
    gauge: Gauge | None = None
    #: The query selects by itself, so rows below the gauge's floor are wanted too.
    trusts_source: bool = False
    #: Values of some source columns. Every row with these values is read, so one that is not has been deleted.
    scopes: tuple[pa.Table, ...] = ()
    #: Rows come in whole groups by these columns, however old they are.
    grouped_by: tuple[Column, ...] = ()
    start: str | None = None
    #: For a query: the value of `%loadstartpoint%` for this run, at `start`, and with no lower limit.
    start_points: tuple[Scalar, Scalar, Scalar] | None = None
    bounds: Mapping[str, int | None] = field(default_factory=dict)
