"""Joins small batches, as from many small files, and keeps track of where each row came from."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.keys import Mask
from lakemark.frozen import frozen
from lakemark.sources.protocol import Reader

#: From here on, what a batch costs whatever its size no longer counts.
_ENOUGH_BYTES = 500_000


@frozen
class Feed:
    reader: Reader
    #: Where the rows come from, for messages.
    origin: str
    is_file: bool = False


@frozen
class Arrival:
    feed: Feed
    batch: pa.RecordBatch
    lines: pa.Array


@frozen
class Places:
    """For each row, its feed's origin and its line there."""

    origins: pa.DictionaryArray
    lines: pa.Array
    in_files: bool

    def filter(self, kept: Mask) -> "Places":
        return Places(self.origins.filter(kept), self.lines.filter(kept), self.in_files)

    def positions(self) -> pa.Array:
        return pc.binary_join_element_wise(self.origins.cast(pa.string()), self.lines.cast(pa.string()), ":")

    def describe(self, index: int, otherwise: str = "a row") -> str:
        return f"{f'line {self.lines[index]}' if self.in_files else otherwise} of {self.origins[index]}"


def gathered(arrivals: Iterable[Arrival]) -> Iterator[tuple[pa.RecordBatch, Places]]:
    held: list[Arrival] = []
    weight = 0
    for arrival in arrivals:
        if held and (arrival.batch.schema, arrival.feed.is_file) != (
            held[0].batch.schema,
            held[0].feed.is_file,
        ):
            yield _joined(held)
            held, weight = [], 0
        held.append(arrival)
        if (weight := weight + arrival.batch.nbytes) >= _ENOUGH_BYTES:
            yield _joined(held)
            held, weight = [], 0
    if held:
        yield _joined(held)


def _joined(held: Sequence[Arrival]) -> tuple[pa.RecordBatch, Places]:
    batch, lines = held[0].batch, held[0].lines
    if len(held) > 1:
        batch = pa.concat_batches([each.batch for each in held])
        lines = pa.concat_arrays([each.lines for each in held])
    numbers = pa.concat_arrays(
        [pa.repeat(pa.scalar(at, pa.int32()), len(each.batch)) for at, each in enumerate(held)]
    )
    origins = pa.DictionaryArray.from_arrays(numbers, [each.feed.origin for each in held], safe=False)
    return batch, Places(origins, lines, held[0].feed.is_file)
