"""BW works out top-n conditions, ranks and shares within one statement, so such a query cannot be paged."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from lakemark.errors import ConfigError, DataError, PassingFault, SourceError
from lakemark.sources.sap.rfc.connection import Raised
from lakemark.sources.sap.tables.table import Tables

#: The operators of conditions that look at one row alone. The others are top and bottom n, percent and sum.
_THRESHOLDS = {"", "EQ", "NE", "LT", "LE", "GT", "GE", "BT", "NB", "CP", "NP"}
_UNPAGED = "Set `bex: {paging: false}`"

#: The MDX set of each characteristic.
Sets = Sequence[str]


def refuse_rankings(tables: Tables, query: str) -> None:
    """By the query's definition, since pages that each hold fewer than n rows do not show a top n."""

    def active(name: str, field: str, by: str, values: set[str], **equal: str) -> set[str]:
        table = tables[name]
        batches = table.among([by], list(zip(sorted(values))))
        return {
            value
            for batch in batches
            for (value,) in table.look_up(field, batch, limit=None, OBJVERS="A", **equal)
        }

    try:
        elements = found = active("RSZCOMPDIR", "COMPUID", "COMPID", {query.rpartition("/")[2]})
        while found := active("RSZELTXREF", "TELTUID", "SELTUID", found) - elements:
            elements = elements | found
        operators = active("RSZRANGE", "OPT", "ELTUID", elements, IOBJNM="1CONDITION")
    except Raised as error:
        raise SourceError(
            f"Paging needs the definition of {query}. {error.problem}",
            f"{_UNPAGED}, or let the user read RSZCOMPDIR, RSZELTXREF and RSZRANGE.",
        ) from None
    if operators - _THRESHOLDS:
        raise ConfigError(
            f"{query} has a top-n or bottom-n condition, which BW would apply to each page.",
            f"{_UNPAGED}, or remove the condition.",
        )


class PageCheck:
    """A rank or a share of the total changes when two pages are asked for as one."""

    def __init__(self, query: str, page: Callable[[Sets], pa.Table]) -> None:
        self._query, self._page = query, page
        self._by_size: list[tuple[Sets, pa.Table]] = []

    def add(self, sets: Sets, rows: pa.Table) -> None:
        if len(rows) and not any(each.startswith("EXCEPT") for each in sets):
            self._by_size = sorted([*self._by_size, (sets, rows)], key=lambda pair: len(pair[1]))
            del self._by_size[2:-2]

    def run(self) -> None:
        if len(self._by_size) < 2:
            return
        try:
            adds_up = self._add_up(dict(self._by_size[-2:]))
        except PassingFault:
            raise
        except SourceError:
            # The two largest tell most, but together they may be more than BW delivers.
            adds_up = self._add_up(dict(self._by_size[:2]))
        if not adds_up:
            raise DataError(
                f"The pages of {self._query} do not add up: it has a rank or a share of a total, "
                "or its data changed during the run.",
                f"{_UNPAGED}, or run again.",
            )

    def _add_up(self, pages: dict[Sets, pa.Table]) -> bool:
        both = [a if a == b else f"{a[:-2]},{b[1:]}" for a, b in zip(*pages, strict=True)]
        together = _row_set(self._page(both))
        return all(_row_set(rows) <= together for rows in pages.values())


def _row_set(rows: pa.Table) -> set[tuple[str | None, ...]]:
    return set(zip(*rows.to_pydict().values(), strict=True))
