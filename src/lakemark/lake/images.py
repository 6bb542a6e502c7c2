"""The sign of measures in a change log's images."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.own import BEFORE, MODE, REVERSE
from lakemark.columns.types import with_column
from lakemark.errors import DataError


def flip_signs(images: pa.Table, measures: Sequence[str]) -> pa.Table:
    """Negate the measures of before and reverse images. Doing it again gives back the true values."""
    withdrawn = pc.is_in(images[MODE], pa.array([BEFORE, REVERSE]))
    for name in set(measures) & set(images.schema.names):
        try:
            negated = pc.negate_checked(pc.if_else(withdrawn, images[name], None))
        except pa.ArrowInvalid:
            raise DataError(
                f"The measure `{name}` holds its type's lowest value, which has no negative.",
                "Widen it with `types`.",
            ) from None
        images = with_column(images, name, pc.if_else(withdrawn, negated, images[name]))
    return images
