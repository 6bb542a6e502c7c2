"""A column's values with their digits levelled: `-1.234,50` is `-9.999,99` and `00815` is `09999`.

A million numbers have a handful of shapes, so Python judges the shapes and Arrow does the rest.
"""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.buffers import text_buffers

_LEVELLED = bytes.maketrans(b"012345678", b"9" * 9)


class Shapes:
    def __init__(self, values: pa.Array) -> None:
        bounds, data = text_buffers(values)
        starts = bounds[:-1]
        levelled = np.frombuffer(bytearray(data).translate(_LEVELLED), np.uint8)
        if len(data):
            # A zero in first place stays, after a minus too.
            first = starts + (data.take(starts, mode="clip") == ord("-"))
            levelled[first[(data.take(first, mode="clip") == ord("0")) & (first < len(data))]] = ord("0")
        buffers = [*values.buffers()[:2], pa.py_buffer(levelled)]
        self._shapes = pa.Array.from_buffers(
            pa.string(), len(values), buffers, values.null_count, values.offset
        )
        found, counts = self._shapes.value_counts().flatten()
        #: How many values have each shape.
        self.counts: dict[str, int] = dict(zip(found.to_pylist(), counts.to_pylist(), strict=True))
        self.counts.pop(None, None)  # type: ignore[call-overload]

    def among(self, shapes: Collection[str]) -> pa.Array:
        """Whether each value has one of the shapes."""
        return pc.is_in(self._shapes, pa.array(list(shapes), pa.string()))
