"""Text as NumPy sees it, for work that Arrow has no kernel for."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def text_buffers(values: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """The bounds of the values, one more than there are values, and the bytes that they point into. No copy."""
    _, offsets, data = values.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(values) + 1, 4 * values.offset)
    return bounds, np.frombuffer(data or b"", np.uint8, bounds[-1])
